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

// Where a function is inline. In the rest of vector code it is SLEEF's, and in scalar code the C library's.
enum class Scope : uint8_t { Everywhere, WithFma, VectorsWithFma };

struct InlineForm {
  Kind kind;
  Op* (*expand)(Builder&, const Target&, Kind, const Ops&);
  Scope scope = Scope::VectorsWithFma;
  // The largest arguments that it serves.
  double single_limit = INFINITY;
  double double_limit = INFINITY;
};

constexpr InlineForm kInlineForms[] = {
    {Kind::Exp, expand_exponential, Scope::Everywhere},
    {Kind::Log, expand_exponential, Scope::Everywhere},
    {Kind::Tanh, expand_exponential, Scope::Everywhere},
    {Kind::Expm1, expand_exponential},
    {Kind::Log2, expand_exponential},
    {Kind::Log1p, expand_exponential},
    {Kind::Atanh, expand_exponential},
    {Kind::Cbrt, expand_exponential},
    {Kind::Pow, expand_exponential},
    {Kind::Asin, expand_circular},
    {Kind::Acos, expand_circular},
    {Kind::Atan, expand_circular},
    // Past these, an exponential, a square or a sum overflows on the way.
    {Kind::Sinh, expand_exponential, Scope::VectorsWithFma, 88, 709},
    {Kind::Cosh, expand_exponential, Scope::VectorsWithFma, 88, 709},
    {Kind::Asinh, expand_exponential, Scope::VectorsWithFma, 0x1p63, 0x1p511},
    {Kind::Acosh, expand_exponential, Scope::VectorsWithFma, 0x1p63, 0x1p511},
    {Kind::Atan2, expand_circular, Scope::VectorsWithFma, 0x1p126, 0x1p1022},
    // Past these, three parts of pi are too few.
    {Kind::Sin, expand_circular, Scope::WithFma, 0x1p17, 0x1p40},
    {Kind::Cos, expand_circular, Scope::WithFma, 0x1p17, 0x1p40},
    {Kind::Tan, expand_circular, Scope::WithFma, 0x1p17, 0x1p40},
};

const InlineForm* inline_form_of(const Op* call, const Target& target) {
  const InlineForm* form = std::ranges::find(kInlineForms, call->kind, &InlineForm::kind);
  if (form == std::end(kInlineForms) || (call->is(Kind::Pow) && call->dtype() == DType::F64)) return nullptr;
  if (form->scope == Scope::Everywhere) return form;
  return target.has_fma && !call->invariant() && (form->scope == Scope::WithFma || call->type.lanes > 1) ? form
                                                                                                         : nullptr;
}

// SLEEF's forms of these give infinity for large arguments whose results are finite.
bool overflows_early(const Op* call) {
  return call->type.lanes > 1 && (call->is(Kind::Pow) || call->is(Kind::Log1p) || call->is(Kind::Sinh) ||
                                  call->is(Kind::Cosh) || call->is(Kind::Asinh) || call->is(Kind::Acosh));
}

// One step of Newton's from the hardware's estimate. That is exact for zeros and infinity, where the step gives NaN.
Op* reciprocal_root(Builder& b, const Target& target, Op* x) {
  if (target.vector_bytes < 64 || x->type.lanes == 1 || x->dtype() != DType::F32 || !b.context().reorder)
    return b.apply(Kind::Rsqrt, {x});
  Op* estimate = b.apply(Kind::Rsqrt, {x}, {.flags = kApproximate});
  Op* excess = b.apply(Kind::Fma, {b.mul(x, estimate), estimate, b.real(x->type, -1)});
  Op* refined = b.apply(Kind::Fma, {b.mul(estimate, b.real(x->type, -0.5)), excess, estimate});
  return b.select(b.eq(excess, excess), refined, estimate);
}

}  // namespace

bool rounds_alike_in_lanes(const Op* statement, const Target& target) {
  return !any_op(statement, [&](const Op* op) {
    return op->flag(kApproximate) || (op->has(kCallsLibrary) && !inline_form_of(op, target));
  });
}

Op* expand_library_call(Builder& b, const Target& target, const Op* old, const Ops& operands) {
  const Kind kind = old->kind;
  if (kind == Kind::Rsqrt) return reciprocal_root(b, target, operands[0]);
  const InlineForm* form = inline_form_of(old, target);
  if (target.is_device() || (!form && !overflows_early(old))) return b.apply(kind, operands, old->attrs);

  const Builder::Outside outside(b, depth_of(b, old, operands));
  const auto size = [&](Op* x) { return b.apply(Kind::Abs, {x}); };
  if (!form) {
    Op* result = b.apply(kind, operands, old->attrs);
    return unless(b, b.eq(size(result), b.real(old->type, INFINITY)), result, kind, operands);
  }
  Op* result = form->expand(b, target, kind, operands);
  const double limit = old->dtype() == DType::F32 ? form->single_limit : form->double_limit;
  if (std::isinf(limit)) return result;
  Op* is_huge = b.boolean(false);
  for (Op* x : operands) is_huge = b.either(is_huge, b.lt(b.real(x->type, limit), size(x)));
  return unless(b, is_huge, result, kind, operands);
}

}  // namespace tilery::transform
