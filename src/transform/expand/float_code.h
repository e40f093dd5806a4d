// Shorthand for the inline maths functions, on floats of one type and any number of lanes.
#pragma once

#include <cfloat>
#include <cmath>

#include "ir/builder.h"

namespace tilery::transform {

class FloatCode {
 protected:
  using Op = ir::Op;
  using Kind = ir::Kind;

  FloatCode(ir::Builder& builder, ir::Type type) : b(builder), type_(type) {}

  bool is_single() const { return type_.dtype == DType::F32; }
  int fraction_bits() const { return (is_single() ? FLT_MANT_DIG : DBL_MANT_DIG) - 1; }

  Op* abs(Op* x) { return b.apply(Kind::Abs, {x}); }
  Op* sqrt(Op* x) { return b.apply(Kind::Sqrt, {x}); }
  Op* div(Op* x, Op* y) { return b.apply(Kind::Div, {x, y}); }
  Op* with_sign(Op* x, Op* of) { return b.apply(Kind::CopySign, {x, of}); }
  Op* real(double value) { return b.real(type_, value); }
  Op* bits(Op* x) { return b.bitcast(x, unsigned_of_size(bytes_of(type_.dtype))); }
  Op* from_bits(Op* x) { return b.bitcast(x, type_.dtype); }
  Op* fma(Op* x, Op* y, Op* z) { return b.apply(Kind::Fma, {x, y, z}); }
  Op* shift(Kind kind, Op* x, int count) { return b.apply(kind, {x, b.integer(x->type, count)}); }
  Op* power_of_two(Op* biased) { return from_bits(shift(Kind::Shl, biased, fraction_bits())); }

  Op* polynomial(Op* x, std::span<const double> terms) {
    Op* sum = real(terms.back());
    for (size_t power = terms.size() - 1; power-- > 0;) sum = fma(sum, x, real(terms[power]));
    return sum;
  }

  // The whole number nearest to x * factor, as a float, and plus `bias` in the low bits of an integer. Adding a number
  // whose last place is one does the rounding.
  std::pair<Op*, Op*> nearest_multiple(Op* x, double factor, int bias) {
    Op* rounder = real(std::ldexp(1.5, fraction_bits()) + bias);
    Op* rounded = fma(x, real(factor), rounder);
    return {b.sub(rounded, rounder), bits(rounded)};
  }

  ir::Builder& b;
  ir::Type type_;
};

}  // namespace tilery::transform
