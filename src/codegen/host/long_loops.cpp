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

// The Var that an index was loaded from, if any.
const Op* variable_of(const Op* index) {
  while (index->is(Kind::Assume)) index = index->operands[0];
  return index->is(Kind::Load) && array_of(index)->is(Kind::Var) ? array_of(index) : nullptr;
}

// Whether each round of a While moves the Var by one constant.
bool counts_rounds(const Op* var, const Op& loop) {
  int steps = 0;
  const bool jumps = any_op(&loop, [&](const Op* op) {
    if (!op->has(kWrites) || array_of(op) != var) return false;
    const Linear next = linear_form(stored_value(op));
    return ++steps > 1 || op->parent->owner != &loop || next.constant == 0 || next.terms.size() != 1 ||
           next.terms[0].factor != 1 || variable_of(next.terms[0].atom) != var ||
           next.terms[0].atom->parent->owner != &loop;
  });
  return !jumps && steps == 1 && var->parent->depth <= loop.parent->depth;
}

// Whether an offset moves ever further as a loop goes on, rather than wrapping round or stopping at a limit.
bool advances_with(Op* offset, const Op* index, int depth = 0) {
  constexpr int kDeepest = 6;
  return std::ranges::any_of(linear_form(offset).terms, [&](const Linear::Term& term) {
    const Op* atom = term.atom;
    if (atom == index || depth == kDeepest) return atom == index;
    const auto advances = [&](Op* operand) { return advances_with(operand, index, depth + 1); };
    switch (atom->kind) {
      case Kind::Add:
      case Kind::Sub:
      case Kind::Mul: return std::ranges::any_of(atom->operands, advances);
      case Kind::Select: return advances(atom->operands[1]) && advances(atom->operands[2]);
      case Kind::Assume:
      case Kind::Splat:
      case Kind::Shr:
      case Kind::FloorDiv: return advances(atom->operands[0]);
      default: return false;
    }
  });
}

}  // namespace

bool ends_with_its_array(const Op& loop) {
  const auto walks = [&](const Op* op) {
    if (!transform::is_memory_access(op)) return false;
    Linear offset = linear_form(transform::offset_of(op));
    std::erase_if(offset.terms,
                  [&](const Linear::Term& term) { return term.atom->parent->depth <= loop.parent->depth; });
    const Op* var = offset.terms.size() == 1 ? variable_of(offset.terms[0].atom) : nullptr;
    return var && counts_rounds(var, loop);
  };
  return !any_op(&loop, [&](const Op* op) {
    return op != &loop && (transform::is_loop(op) || op->has(kEffect) || op->is(Kind::Tasks) || op->is(Kind::Launch));
  }) && std::ranges::any_of(loop.regions, [&](const Block* region) { return std::ranges::any_of(region->ops, walks); });
}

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
    const auto moves = [&](Op* operand) { return operand->dtype() == DType::Index && advances_with(operand, index); };
    const bool streams = op->is(Kind::LoadLanes) || op->is(Kind::StoreLanes);
    return (streams || !is_outermost) && std::ranges::any_of(op->operands, moves);
  };
  return holds(is_much_work) || !holds(walks);
}

}  // namespace tilery::codegen
