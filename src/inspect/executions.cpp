#include "inspect/executions.h"

#include <algorithm>
#include <cmath>

#include "ir/fold.h"

namespace tilery::inspect {
namespace {

using ir::Constant;
using ir::Kind;
using ir::Op;

constexpr double kMostVisits = 200'000;
constexpr int64_t kFewestSamples = 4;

// Multiplies by the extent of most loops, and goes through those whose index decides an extent or a branch.
class Counter {
 public:
  explicit Counter(const ir::Function& function)
      : context_(*function.context), steers_(function.op_count()), values_(function.op_count()) {
    walk(function.body(), [&](const Op* op) {
      for (size_t at = 0;
           !op->regions.empty() && at < std::max<size_t>(op->body().args.size(), op->is(Kind::If) ? 1 : 0); ++at) {
        mark(op->operands[at]);
      }
    });
    const double levels = std::max(steering_depth(function.body()), 1);
    samples_ = std::max(kFewestSamples, static_cast<int64_t>(std::pow(kMostVisits, 1 / levels)));
    visit(function.body(), 1);
  }

  Executions result;

 private:
  struct Known {
    int64_t epoch = 0;
    std::optional<Constant> value;
  };

  void mark(const Op* value) {
    if (value->invariant() || steers_[value->id]) return;
    steers_[value->id] = true;
    if (!value->has(ir::kPure | ir::kFails)) return;
    for (const Op* operand : value->operands) mark(operand);
  }

  int steering_depth(const ir::Block& block) const {
    int deepest = 0;
    for (const Op* op : block.ops) {
      for (const ir::Block* region : op->regions) deepest = std::max(deepest, steering_depth(*region));
    }
    return deepest +
           static_cast<int>(std::ranges::count_if(block.args, [&](const Op* index) { return steers_[index->id]; }));
  }

  std::optional<Constant> evaluate(const Op* op) {
    if (op->invariant()) return ir::hint(context_, op);
    Known& known = values_[op->id];
    if (op->is(Kind::None) || known.epoch == epoch_) return known.value;
    known = {epoch_, std::nullopt};
    if (!op->has(ir::kPure | ir::kFails)) return std::nullopt;
    std::vector<Constant> operands;
    for (const Op* operand : op->operands) {
      const std::optional<Constant> value = evaluate(operand);
      if (!value) return std::nullopt;
      operands.push_back(*value);
    }
    if (op->is(Kind::Subscript) && operands[0].bits < 0) operands[0].bits += operands[1].bits;
    return known.value = op->has(ir::kLanewise) ? fold(op->kind, op->dtype(), operands) : operands[0];
  }

  void visit(const ir::Block& block, double times) {
    result.counts[&block] += times;
    for (const Op* op : block.ops) {
      if (op->regions.empty()) continue;
      if (!op->is(Kind::If) && !op->is(Kind::While)) {
        repeat(op, 0, times);
        continue;
      }
      const std::optional<Constant> condition = op->is(Kind::If) ? evaluate(op->operands[0]) : std::nullopt;
      result.guessed |= !condition;
      for (const ir::Block* region : op->regions) {
        if (!condition || (condition->bits != 0) == (region == &op->body())) visit(*region, times);
      }
    }
  }

  void repeat(const Op* loop, size_t axis, double times) {
    if (axis == loop->body().args.size()) return visit(loop->body(), times);
    const Op* index = loop->body().args[axis];
    const std::optional<Constant> known = evaluate(loop->operands[axis]);
    result.guessed |= !known;
    const int64_t extent = known ? known->bits : 1;
    const int64_t visits = std::min(extent, steers_[index->id] ? samples_ : 1);
    result.sampled |= steers_[index->id] && visits < extent;
    for (int64_t sample = 0; sample < visits; ++sample) {
      // The middle of its share of the iterations.
      const auto at = static_cast<int64_t>((2 * __int128{sample} + 1) * extent / (2 * __int128{visits}));
      values_[index->id].value = Constant{DType::Index, at};
      ++epoch_;
      repeat(loop, axis + 1, times * static_cast<double>(extent) / static_cast<double>(visits));
    }
  }

  const ir::Context& context_;
  std::vector<bool> steers_;
  std::vector<Known> values_;
  int64_t epoch_ = 1;
  int64_t samples_ = 0;
};

}  // namespace

double Executions::of(const Op* op) const {
  const auto found = counts.find(op->parent);
  return found == counts.end() ? 0 : found->second;
}

Executions executions_of(const ir::Function& function) { return std::move(Counter(function).result); }

}  // namespace tilery::inspect
