#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "ir/remarks.h"
#include "transform/device_kernel.h"
#include "transform/lane_choice.h"
#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

// A CPU finds the row in its cache anyway, so only arithmetic is worth saving. A device has it in registers.
constexpr int kWorthKeepingOnCpu = 12;

class RowReuser : public Rewriter {
 public:
  RowReuser(const Function& function, const Target& target) : Rewriter(function), target_(target) {}

 private:
  struct Value {
    int number;  // Equal for values that are the same function of their loops' indices.
    int cost;
    bool reads;
  };

  Op* rewrite(Op* old) override {
    if (const auto earlier = taken_from_.find(old); earlier != taken_from_.end()) {
      return b.load(rows_.at(earlier->second), {map(old->parent->args[0])});
    }
    if (old->is(Kind::Launch)) in_launch_ = true;
    if (is_parallel_loop(old) && !in_launch_) plan(old);
    Op* value = kept_by_.contains(old) ? keep(old) : copy(old);
    if (old->is(Kind::Launch)) in_launch_ = false;
    return value;
  }

  Op* keep(const Op* loop) {
    remark(b, Verdict::Temporary, loop, "keeps one row of values, so that later loops need not find them again");
    Op* extent = map(loop->operands[0]);
    for (const Op* value : kept_by_.at(loop))
      rows_[value] = b.alloc(value->dtype(), {upper_bound(*this, loop->operands[0], 0)});
    b.loop(extent, loop->attrs.mode, [&](Op* i) {
      inline_block(loop->body(), {i});
      for (Op* value : kept_by_.at(loop)) b.store(rows_.at(value), map(value), {i});
    });
    return nullptr;
  }

  void plan(const Op* outer) {
    const Ops loops = row_loops(old_function, outer);
    if (loops.size() < 2 || wants_lanes(outer, kSmallExtent)) return;
    const int64_t longest = target_.is_device() ? kRowElementsPerThread * target_.max_group : target_.l2_bytes / 16;
    Op* extent = loops[0]->operands[0];
    Op* length = extent->invariant() || !target_.is_device() ? upper_bound(*this, extent, 0) : nullptr;
    if (!length || !holds(b, b.le(length, b.index(longest)))) return;
    written_.clear();
    walk(outer->body(), [&](Op* op) {
      if (op->has(kWrites)) written_.push_back(array_of(op));
    });
    numbers_.clear();
    std::unordered_map<int, Op*> first_with_number;
    for (const Op* loop : loops) {
      number(loop->body());
      std::unordered_set<const Op*> seen;
      for (const Op* op : loop->body().ops) {
        if (!is_light(op) || op->has(kFails)) take_operands(op, first_with_number, seen);
      }
      for (Op* op : loop->body().ops) {
        if (values_.contains(op) && seen.contains(op) && !taken_from_.contains(op))
          first_with_number.emplace(values_.at(op).number, op);
      }
    }
  }

  void number(const Block& body) {
    values_[body.args[0]] = {0, 0, false};
    for (const Op* op : body.ops) {
      const auto is_written = [&](const Op* array) { return may_alias(array, array_of(op)); };
      const bool reads = op->is(Kind::Load) && is_memory_access(op) && std::ranges::none_of(written_, is_written);
      if (!reads && !op->has(kLanewise)) continue;
      Value value{0, info(op->kind).cost, reads};
      std::vector<int64_t> key{static_cast<int64_t>(op->kind), static_cast<int64_t>(op->dtype()), op->attrs.flags};
      for (const Op* operand : op->operands) {
        const auto known = operand->parent == &body ? values_.find(operand) : values_.end();
        key.push_back(known != values_.end() ? known->second.number : -1 - operand->id);
        if (known == values_.end() || operand->dtype() == DType::Index) continue;
        value.cost = std::min(kWorthKeepingOnCpu, value.cost + known->second.cost);
        value.reads |= known->second.reads;
      }
      if (op->has(kCommutes)) std::sort(key.end() - 2, key.end());
      value.number = numbers_.emplace(key, numbers_.size() + 1).first->second;
      values_[op] = value;
    }
  }

  // Finds the largest expressions under `user` that an earlier loop computes.
  void take_operands(const Op* user, const std::unordered_map<int, Op*>& earlier, std::unordered_set<const Op*>& seen) {
    for (const Op* operand : user->operands) {
      if (operand->parent != user->parent || operand->is(Kind::None) || !seen.insert(operand).second) continue;
      const auto value = values_.find(operand);
      const auto source = value == values_.end() ? earlier.end() : earlier.find(value->second.number);
      if (source == earlier.end() ||
          !(target_.is_device() ? value->second.reads : value->second.cost >= kWorthKeepingOnCpu)) {
        take_operands(operand, earlier, seen);
        continue;
      }
      taken_from_[operand] = source->second;
      Ops& kept = kept_by_[source->second->parent->owner];
      if (std::ranges::count(kept, source->second) == 0) kept.push_back(source->second);
    }
  }

  const Target& target_;
  bool in_launch_ = false;
  Ops written_;
  std::map<std::vector<int64_t>, int> numbers_;
  std::unordered_map<const Op*, Value> values_;
  std::unordered_map<const Op*, const Op*> taken_from_;  // A value, and the equal one of an earlier loop.
  std::unordered_map<const Op*, Ops> kept_by_;           // A loop, and the values that it keeps.
  std::unordered_map<const Op*, Op*> rows_;              // A kept value, and the new array that holds it.
};

}  // namespace

Function reuse_rows(const Function& function, const Target& target) { return RowReuser(function, target).run(); }

}  // namespace tilery::transform
