#include "analysis/intervals.h"

#include <algorithm>

#include "ir/fold.h"

namespace tilery::analysis {

using ir::Kind;
using ir::Op;

Op* extent_of(const Op* index) {
  if (index->is(Kind::Assume)) return index->operands.size() > 1 ? index->operands[1] : nullptr;
  const Op* loop = index->parent->owner;
  if (!index->is(Kind::None) || loop->is(Kind::Tile)) return nullptr;
  return loop->operands[std::ranges::find(index->parent->args, index) - index->parent->args.begin()];
}

// Inner indices give way to their last values first, so that those of a triangle cancel against the outer ones.
Op* Intervals::bound(Op* index, bool upper) {
  auto& known = known_[upper ? 1 : 0];
  if (const auto found = known.find(index); found != known.end()) return found->second;
  ir::Linear sum = linear_form(index);
  Op* total = b.index(0);
  while (!sum.terms.empty()) {
    const auto [atom, factor] = sum.terms.back();
    sum.terms.pop_back();
    const bool highest = upper == (factor > 0);
    if (Op* extent = extent_of(atom)) {
      // A loop that runs at all has a positive extent.
      if (extent->is(Kind::Max) && is_constant(extent->operands[1], 0)) extent = extent->operands[0];
      if (highest) sum.add(linear_form(extent).add({.constant = -1}), factor);
      continue;
    }
    Op* term = bound_of_atom(atom, highest);
    if (!term) return known[index] = nullptr;
    total = b.add(total, b.mul(term, factor));
  }
  return known[index] = b.add(total, sum.constant);
}

Op* Intervals::bound_of_atom(Op* atom, bool upper) {
  if (atom->invariant()) return ir::hint(b.context(), atom) ? rewriter_.map(atom) : nullptr;
  const ir::Ops& operands = atom->operands;
  const auto join = [&](Kind kind, Op* x, Op* y) { return x && y ? b.apply(kind, {x, y}) : nullptr; };
  switch (atom->kind) {
    case Kind::Assume: return bound(operands[0], upper);
    case Kind::Min:
    case Kind::Max: return join(atom->kind, bound(operands[0], upper), bound(operands[1], upper));
    case Kind::Select: return join(upper ? Kind::Max : Kind::Min, bound(operands[1], upper), bound(operands[2], upper));
    case Kind::Mul: return at_corners(atom, upper);
    case Kind::FloorDiv: return operands[1]->invariant() ? at_corners(atom, upper) : nullptr;
    case Kind::Mod:
    case Kind::Subscript: {
      Op* period = bound(operands[1], upper);
      return period ? join(upper ? Kind::Max : Kind::Min, b.add(period, upper ? -1 : 1), b.index(0)) : nullptr;
    }
    default: return nullptr;
  }
}

// For an operation that is monotonic in each operand.
Op* Intervals::at_corners(Op* op, bool upper) {
  Op* extreme = nullptr;
  for (Op* x : {lowest(op->operands[0]), highest(op->operands[0])}) {
    for (Op* y : {lowest(op->operands[1]), highest(op->operands[1])}) {
      if (!x || !y) return nullptr;
      Op* corner = b.apply(op->kind, {x, y});
      extreme = extreme ? b.apply(upper ? Kind::Max : Kind::Min, {extreme, corner}) : corner;
    }
  }
  return extreme;
}

}  // namespace tilery::analysis
