#include "codegen/host/long_loops.h"

#include <algorithm>

#include "transform/loops.h"

namespace tilery::codegen {

using namespace ir;

namespace {

bool has_many_trips(const Op* op) {
  constexpr int64_t kFewTrips = 1024;
  return op->is(Kind::For) && op->operands[0]->range.high > kFewTrips;
}

}  // namespace

bool may_run_long(const Op& loop, bool is_outermost) {
  if (!has_many_trips(&loop)) return false;
  const auto holds = [&](const auto& predicate) { return any_op(loop.body(), predicate); };
  const auto is_much_work = [&](const Op* op) {
    return op->is(Kind::Tasks) || op->is(Kind::Launch) ||
           (has_many_trips(op) && (is_outermost || any_op(op->body(), has_many_trips)));
  };
  const Op* index = loop.body().args[0];
  const bool is_innermost = !holds(transform::is_loop);
  const auto walks = [&](const Op* op) {
    if (!op->has(kReads | kWrites) || array_of(op)->is(Kind::Var)) return false;
    // The end of the array ends the loop.
    if (is_innermost && is_access(op) && op->parent == &loop.body() &&
        linear_form(transform::offset_of(op)).factor_of(index) != 0)
      return true;
    const auto moves = [&](const Op* operand) {
      return operand->dtype() == DType::Index && transform::depends_on(operand, index);
    };
    const bool streams = op->is(Kind::LoadLanes) || op->is(Kind::StoreLanes);
    return (streams || !is_outermost) && std::ranges::any_of(op->operands, moves);
  };
  return holds(is_much_work) || !holds(walks);
}

}  // namespace tilery::codegen
