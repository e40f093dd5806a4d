#include "transform/loop_body.h"

#include <algorithm>

#include "transform/loops.h"

namespace tilery::transform {

using namespace ir;

namespace {

Ops aliasing(const Ops& accesses, const Op* array) {
  Ops found;
  std::ranges::copy_if(accesses, std::back_inserter(found),
                       [&](const Op* op) { return may_alias(array_of(op), array); });
  return found;
}

}  // namespace

bool is_long_serial_loop(const Op* op) {
  return op->is(Kind::For) && op->attrs.mode == Mode::Serial && !op->flag(kScheduled) && !is_small(op->operands[0]);
}

LoopBody::LoopBody(const Op* loop) : body_(loop->body()) {
  walk(body_, [&](Op* op) {
    if (op->has(kReads | kWrites)) accesses_.push_back(op);
    if (!op->has(kWrites)) return;
    writes_.push_back(op);
    Op* array = array_of(op);
    if (array->is(Kind::Var) && !inside(array, body_) && std::ranges::count(carried_, array) == 0)
      carried_.push_back(array);
  });
  const auto check = std::ranges::find_if(body_.ops, [](const Op* op) { return can_fail(op); });
  if (check != body_.ops.end()) first_check_ = *check;
}

Ops LoopBody::accesses_to(const Op* array) const { return aliasing(accesses_, array); }
Ops LoopBody::writes_to(const Op* array) const { return aliasing(writes_, array); }

bool LoopBody::always_runs(const Op* op) const {
  if (op->parent != &body_) return false;
  return !first_check_ || std::ranges::find(body_.ops, op) < std::ranges::find(body_.ops, first_check_);
}

bool LoopBody::is_recomputable(const Op* value) {
  if (!inside(value, body_) || value == body_.args[0]) return true;
  if (const auto known = recomputable_.find(value); known != recomputable_.end()) return known->second;
  // A check before a load may be what keeps it in range.
  const auto is_steady = [&] {
    return always_runs(value) && writes_to(array_of(value)).empty() && !array_of(value)->is(Kind::Tensor);
  };
  const bool found = value->parent == &body_ && (value->has(kPure) || (value->is(Kind::Load) && is_steady())) &&
                     std::ranges::all_of(value->operands, [&](const Op* operand) { return is_recomputable(operand); });
  return recomputable_[value] = found;
}

}  // namespace tilery::transform
