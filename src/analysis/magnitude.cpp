#include "analysis/magnitude.h"

#include <algorithm>

#include "analysis/intervals.h"
#include "ir/fold.h"

namespace tilery::analysis {

using ir::Kind;
using ir::Op;

Op* Magnitudes::real(double value) { return rewriter_.builder().real(ir::value_type(DType::F64), value); }

Op* Magnitudes::of(Op* index) {
  if (const auto known = bounds_.find(index); known != bounds_.end()) return known->second;
  Op* bound = by_structure(index);
  const double by_range = std::max(-static_cast<double>(index->range.low), static_cast<double>(index->range.high));
  if (!bound && by_range < 0x1p62) bound = real(by_range);
  return bounds_[index] = bound;
}

Op* Magnitudes::of(Kind arithmetic, Op* x, Op* y) {
  Op* a = of(x);
  Op* b = of(y);
  if (!a || !b) return nullptr;
  return rewriter_.builder().apply(arithmetic == Kind::Sub ? Kind::Add : arithmetic, {a, b});
}

Op* Magnitudes::by_structure(Op* index) {
  ir::Builder& b = rewriter_.builder();
  const ir::Ops& operands = index->operands;
  if (index->invariant()) {
    if (!ir::hint(b.context(), index)) return nullptr;
    Op* value = b.cast(rewriter_.map(index), DType::F64);
    return index->range.low >= 0 ? value : b.apply(Kind::Abs, {value});
  }
  if (Op* extent = extent_of(index)) {
    Op* count = of(extent);
    return count ? b.max(b.sub(count, real(1)), real(0)) : nullptr;
  }
  switch (index->kind) {
    case Kind::None: return of(index->parent->owner->operands[0]);
    case Kind::Add:
    case Kind::Sub:
    case Kind::Mul: return of(index->kind, operands[0], operands[1]);
    case Kind::Min:
    case Kind::Max:
    case Kind::Select: return of(Kind::Max, operands[operands.size() - 2], operands.back());
    case Kind::Abs:
    case Kind::Assume:
    case Kind::FloorDiv: return of(operands[0]);
    case Kind::Mod:
    case Kind::Subscript: return of(operands[1]);
    default: return nullptr;
  }
}

}  // namespace tilery::analysis
