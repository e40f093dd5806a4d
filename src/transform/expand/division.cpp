// NumPy's // and %, which round towards minus infinity, from C's, which truncate.
#include <bit>

#include "transform/expand/expansions.h"
#include "transform/loops.h"

namespace tilery::transform {
namespace {

using namespace ir;

constexpr int64_t kWithSpareBits = int64_t{1} << 50;

// `usual` is right unless a lane `strays`. Then `rare` is given x again.
Op* unless_any(Builder& b, Op* strays, Op* usual, Op* x, const std::function<Op*(Op*)>& rare) {
  Op* held = b.var_holding(x);
  Op* result = b.var_holding(usual);
  b.begin(Kind::If, {},
          {b.invert(strays->type.lanes > 1 ? b.make(Kind::Any, value_type(DType::Bool), {strays}) : strays)},
          {.flags = kLikely});
  b.enter(1);
  // Through a variable, so that none of the division is hoisted out of the branch.
  Op* again = b.load(held);
  b.store(result, rare(x->dtype() == DType::Index ? b.assume(again, x->range) : again));
  b.end();
  return b.load(result);
}

// Truncates, with a divisor that is safe. CPUs divide vectors of floats but not of integers. With bits to spare,
// rounding never reaches the next integer. Null if that does not apply.
Op* through_floats(Builder& b, const Target& target, Op* x, Op* y, Op* safe) {
  if (target.is_device() || x->type.lanes == 1 || y->is(Kind::Const)) return nullptr;
  const auto lacks_bits = [&](Op* value) {
    if (bytes_of(value->dtype()) <= 4 || (-kWithSpareBits < value->range.low && value->range.high < kWithSpareBits))
      return b.boolean(false);
    Op* raised = b.add(b.cast(value, DType::U64), is_signed(value->dtype()) ? kWithSpareBits : 0);
    return b.lt(b.integer(raised->type, 2 * kWithSpareBits), raised);
  };
  Op* strays = b.either(lacks_bits(x), lacks_bits(y));
  if (!is_constant(strays, 0) && target.vector_bytes < 64) return nullptr;  // Only AVX-512 converts 64-bit lanes.
  const Builder::Outside outside(b, std::max({1, x->parent->depth, y->parent->depth}));
  const DType real = bytes_of(x->dtype()) >= 4 ? DType::F64 : DType::F32;
  Op* quotient = expand_cast(b, target, b.apply(Kind::Div, {b.cast(x, real), b.cast(safe, real)}), x->dtype());
  if (is_constant(strays, 0)) return quotient;
  return unless_any(b, b.splat(strays, x->type.lanes), quotient, x,
                    [&](Op* again) { return b.apply(Kind::Div, {again, safe}); });
}

Op* divide_integers(Builder& b, const Target& target, bool wants_quotient, Op* x, Op* y) {
  const Type type = x->type;
  const auto number = [&](int64_t value) { return b.integer(type, value); };
  if (y->is(Kind::Const) && y->attrs.bits > 0 && std::has_single_bit(static_cast<uint64_t>(y->attrs.bits))) {
    return wants_quotient ? b.apply(Kind::Shr, {x, number(std::countr_zero(static_cast<uint64_t>(y->attrs.bits)))})
                          : b.both(x, number(y->attrs.bits - 1));
  }
  const bool x_may_be_negative = is_signed(type.dtype) && x->range.low < 0;
  const bool y_may_be_negative = is_signed(type.dtype) && (y->is(Kind::Const) ? y->attrs.bits : y->range.low) < 0;
  const bool y_is_positive = type.dtype == DType::Index && y->range.low > 0;

  // Dividing by zero traps, as does dividing the least integer by minus one.
  Op* by_zero = y_is_positive ? b.boolean(false) : b.eq(y, number(0));
  Op* by_minus_one = y_may_be_negative ? b.eq(y, number(-1)) : b.boolean(false);
  Op* safe = y_may_be_negative || is_unsigned(type.dtype) ? b.select(b.either(by_zero, by_minus_one), number(1), y)
                                                          : b.max(y, number(1));
  Op* quotient = through_floats(b, target, x, y, safe);
  Op* rest = quotient ? b.sub(x, b.mul(quotient, safe)) : b.apply(Kind::Rem, {x, safe});
  if (!quotient) quotient = b.apply(Kind::Div, {x, safe});
  if (x_may_be_negative || y_may_be_negative) {
    Op* signs_differ = y_may_be_negative ? b.both(b.ne(rest, number(0)), b.lt(b.apply(Kind::Xor, {rest, y}), number(0)))
                                         : b.lt(rest, number(0));
    quotient = b.select(signs_differ, b.add(quotient, -1), quotient);
    rest = b.select(signs_differ, b.add(rest, y), rest);
  }
  if (!wants_quotient) return rest;
  return b.select(by_zero, number(0), b.select(by_minus_one, b.apply(Kind::Neg, {x}), quotient));
}

// An index that wraps round a periodic axis is at most one period out, and needs no division.
Op* wrap_or_divide(Builder& b, const Target& target, Op* x, Op* y) {
  const Builder::Outside outside(b, std::max(x->parent->depth, y->parent->depth));
  Op* zero = b.integer(x->type, 0);
  Op* wrapped = b.select(b.lt(x, zero), b.add(x, y), b.select(b.lt(x, y), x, b.sub(x, y)));
  Op* strays = b.either(b.lt(wrapped, zero), b.le(y, wrapped));
  return unless_any(b, strays, wrapped, x, [&](Op* again) { return divide_integers(b, target, false, again, y); });
}

// Whether a scalar index steps with a loop, past a divisor that does not. A branch on it is then easy to predict.
bool counts_round(Op* x, const Op* y) {
  return x->type == value_type(DType::Index) && !y->is(Kind::Const) && y->parent->depth < x->parent->depth &&
         is_counted(x);
}

// The remainder is exact, so the quotient is derived from it, and then moved to the nearest whole number.
Op* divide_floats(Builder& b, bool wants_quotient, Op* x, Op* y) {
  Op* zero = b.real(x->type, 0);
  Op* one = b.real(x->type, 1);
  Op* rest = b.apply(Kind::Rem, {x, y});
  Op* is_exact = b.eq(rest, zero);
  Op* signs_differ = b.both(b.invert(is_exact), b.apply(Kind::Xor, {b.lt(y, zero), b.lt(rest, zero)}));
  if (!wants_quotient) {
    return b.select(is_exact, b.apply(Kind::CopySign, {zero, y}), b.select(signs_differ, b.add(rest, y), rest));
  }
  Op* truncated = b.apply(Kind::Div, {b.sub(x, rest), y});
  Op* quotient = b.select(signs_differ, b.sub(truncated, one), truncated);
  Op* below = b.apply(Kind::Floor, {quotient});
  Op* whole = b.select(b.lt(b.real(x->type, 0.5), b.sub(quotient, below)), b.add(below, one), below);
  Op* plain = b.apply(Kind::Div, {x, y});
  return b.select(b.eq(y, zero), plain, b.select(b.eq(quotient, zero), b.apply(Kind::CopySign, {zero, plain}), whole));
}

}  // namespace

Op* expand_division(Builder& b, const Target& target, Kind kind, Op* x, Op* y) {
  const bool wants_quotient = kind == Kind::FloorDiv;
  if (!wants_quotient && !target.is_device() && (y->is(Kind::Splat) || counts_round(x, y)) && is_signed(x->dtype()) &&
      bytes_of(x->dtype()) == 8)
    return wrap_or_divide(b, target, x, y);
  return is_float(x->dtype()) ? divide_floats(b, wants_quotient, x, y)
                              : divide_integers(b, target, wants_quotient, x, y);
}

}  // namespace tilery::transform
