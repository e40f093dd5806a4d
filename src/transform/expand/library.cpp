// Which maths functions a CPU computes inline, and the rare arguments for which the quick form hands over.
#include <algorithm>
#include <cmath>

#include "transform/expand/expansions.h"

namespace tilery::transform {
namespace {

using namespace ir;

// `usual`, but where `rare` holds the C library's result, which it computes one lane at a time.
Op* unless(Builder& b, Op* rare, Op* usual, Kind kind, const Ops& operands) {
  const int lanes = usual->type.lanes;
  const auto lane_of = [&](Op* value, Op* lane) {
    return lanes == 1 ? value : b.make(Kind::Lane, value_type(value->dtype()), {value, lane});
  };
  Op* result = b.var_holding(usual);
  b.begin(Kind::If, {}, {b.invert(lanes == 1 ? rare : b.make(Kind::Any, value_type(DType::Bool), {rare}))},
          {.flags = kLikely});
  b.enter(1);
  b.loop(b.index(lanes), Mode::Serial, [&](Op* lane) {
    Ops scalars;
    for (Op* operand : operands) scalars.push_back(lane_of(operand, lane));
    Op* here = lanes == 1 ? rare : b.both(rare, b.eq(b.make(Kind::Iota, value_type(DType::Index, lanes), {}), lane));
    b.store(result, b.select(here, b.apply(kind, scalars), b.load(result)));
  });
  b.end();
  return b.load(result);
}

// SLEEF's float64 forms of these give infinity for large arguments whose results are finite.
bool overflows_early(Kind kind) {
  return kind == Kind::Pow || kind == Kind::Log1p || kind == Kind::Sinh || kind == Kind::Cosh || kind == Kind::Asinh ||
         kind == Kind::Acosh;
}

}  // namespace

Op* expand_library_call(Builder& b, const Target& target, const Op* old, const Ops& operands) {
  const Kind kind = old->kind;
  Op* x = operands[0];
  if (target.is_device()) return b.apply(kind, operands, old->attrs);
  if (kind == Kind::Exp || kind == Kind::Log || kind == Kind::Tanh) return expand_function(b, target, kind, x);
  const bool is_circular = (kind == Kind::Sin || kind == Kind::Cos) && target.has_fma;
  const bool may_overflow = overflows_early(kind) && x->type.lanes > 1 && x->dtype() == DType::F64;
  if (!(is_circular || may_overflow) || old->invariant()) return b.apply(kind, operands, old->attrs);

  // A branch is not hoisted as arithmetic is, so it is built where the call stood.
  int depth = old->parent->depth;
  for (const Op* operand : operands) depth = std::max(depth, operand->parent->depth);
  const Builder::Outside outside(b, depth);
  if (is_circular) {
    Op* is_huge = b.lt(b.real(x->type, largest_inline_angle(x->dtype())), b.apply(Kind::Abs, {x}));
    return unless(b, is_huge, expand_function(b, target, kind, x), kind, operands);
  }
  Op* result = b.apply(kind, operands, old->attrs);
  return unless(b, b.eq(b.apply(Kind::Abs, {result}), b.real(x->type, INFINITY)), result, kind, operands);
}

}  // namespace tilery::transform
