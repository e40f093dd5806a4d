#include "driver/brevity.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace tilery::driver {
namespace {

using ir::Kind;
using ir::Op;

constexpr double kUnbounded = std::numeric_limits<double>::infinity();
constexpr double kBriefWork = 1 << 17;  // In the units of ops.def's costs: some tens of microseconds.
constexpr int64_t kLargestLimit = 1 << 16;

// An upper bound on a function's work, given one on the magnitude of its inputs.
class WorkBound {
 public:
  WorkBound(const ir::Function& function, double limit) : limit_(limit), magnitudes_(function.op_count(), -1) {}

  double work(const ir::Block& block) {
    double total = 0;
    for (const Op* op : block.ops) {
      total += ir::info(op->kind).cost;
      for (const ir::Block* region : op->regions) total += repeats(op) * (1 + work(*region));
    }
    return total;
  }

  std::vector<Brevity::Input> inputs;

 private:
  double repeats(const Op* op) {
    if (op->is(Kind::While)) return kUnbounded;
    if (op->is(Kind::If)) return 1;
    double count = 1;
    for (const Op* extent : op->operands) count *= magnitude(extent);
    // A tile is counted as large as its whole extent, which more than makes up for counting too few.
    return op->is(Kind::Tile) && count < kUnbounded ? std::max(1.0, count / 8) : count;
  }

  // At least 1, so that products of bounds are bounds even beside infinity.
  double magnitude(const Op* value) {
    double& known = magnitudes_[value->id];
    if (known < 0) {
      const double by_range =
          std::max(std::abs(static_cast<double>(value->range.low)), std::abs(static_cast<double>(value->range.high)));
      known = std::max(1.0, std::min(value->dtype() == DType::Index ? by_range : kUnbounded, derive(value)));
    }
    return known;
  }

  double derive(const Op* value) {
    if (!is_integer(value->dtype())) return kUnbounded;
    const auto operand = [&](size_t i) { return magnitude(value->operands[i]); };
    switch (value->kind) {
      case Kind::None:  // A loop's index, or a tile's start or size.
        return largest(value->parent->owner->operands);
      case Kind::Const: return std::abs(static_cast<double>(value->attrs.bits));
      case Kind::Size: return input({value->attrs.param, value->attrs.axis});
      case Kind::Scalar: return bytes_of(value->dtype()) == 8 ? input({value->attrs.param, -1}) : kUnbounded;
      case Kind::Add:
      case Kind::Sub: return is_signed(value->dtype()) ? operand(0) + operand(1) : kUnbounded;
      case Kind::Mul: return operand(0) * operand(1);
      case Kind::Cast: return bytes_of(value->dtype()) == 8 && is_signed(value->dtype()) ? operand(0) : kUnbounded;
      case Kind::Assume:
      case Kind::FloorDiv: return operand(0);
      case Kind::Min:
      case Kind::Max:
      case Kind::Mod: return largest(value->operands);
      case Kind::Select: return std::max(operand(1), operand(2));
      default: return kUnbounded;
    }
  }

  double largest(const ir::Ops& values) {
    double most = 1;
    for (const Op* value : values) most = std::max(most, magnitude(value));
    return most;
  }

  double input(Brevity::Input which) {
    if (std::ranges::find(inputs, which) == inputs.end()) inputs.push_back(which);
    return limit_;
  }

  double limit_;
  std::vector<double> magnitudes_;  // By id; negative until known.
};

}  // namespace

Brevity::Brevity(const ir::Function& tensor_stage) {
  for (int64_t limit = 1; limit <= kLargestLimit; limit *= 2) {
    WorkBound bound(tensor_stage, static_cast<double>(limit));
    if (bound.work(tensor_stage.body()) > kBriefWork) break;
    inputs_ = std::move(bound.inputs);
    limit_ = limit;
  }
}

}  // namespace tilery::driver
