#include "transform/complex/arithmetic.h"

#include <numbers>

#include "ir/complex.h"
#include "ir/fold.h"
#include "transform/complex/pairs.h"

namespace tilery::transform {
namespace {

using namespace pairs;
using ir::Op;

constexpr double kLargestWholeExponent = 99;  // NumPy multiplies up to here.

// Smith's method: dividing through by the divisor's larger part keeps the steps in range.
Pair divide(Pair z, Pair w) {
  const Real flat = abs(w.im) <= abs(w.re);
  const Real major = select(flat, w.re, w.im);
  const Real minor = select(flat, w.im, w.re);
  const Real ratio = minor / major;
  const Real scale = 1 / (major + minor * ratio);
  const Real first = select(flat, z.re, z.im);
  const Real second = select(flat, z.im, z.re);
  const Pair quotient{(first + second * ratio) * scale,
                      select(flat, second - first * ratio, first * ratio - second) * scale};
  return select(is_zero(w), z * INFINITY, quotient);
}

Real precedes(Kind kind, Pair z, Pair w) {
  return ((z.re < w.re) & !(is_nan(z.im) | is_nan(w.im))) | (equal(z.re, w.re) & z.im.apply(kind, w.im));
}

Real is_nan(Pair z) { return pairs::is_nan(z.re) | pairs::is_nan(z.im); }

// A test's outcome if it is the same throughout the call, by a guard.
Real settled(Real test) {
  return ir::hint(test.b->context(), test.op) ? Real{test.b, test.b->boolean(test.b->decide(test.op))} : test;
}

Pair whole_power(Pair z, Real exponent) {
  Pair result = constant(z, 1, 0);
  Real started{z.re.b, z.re.b->boolean(false)};
  Real rest = abs(exponent);
  for (int bit = 1; bit <= kLargestWholeExponent; bit *= 2) {
    const Real half = (rest * 0.5).apply(Kind::Floor);
    const Real is_set = half + half < rest;
    result = select(is_set, select(started, result * z, z), result);
    started = started | is_set;
    z = z * z;
    rest = half;
  }
  return select(settled(exponent < 0), divide(constant(z, 1, 0), result), result);
}

Pair power(Pair z, Pair w) {
  if (ir::is_constant((equal(w.re, 0.5) & equal(w.im, 0)).op, 1)) return sqrt(z);
  const Real whole =
      settled(equal(w.im, 0) & equal(w.re, w.re.apply(Kind::Floor)) & (abs(w.re) < kLargestWholeExponent + 1));
  const Pair result = select(whole, whole_power(z, w.re), exp(w * log(z)));
  const Pair of_zero = select(w.re > 0, constant(z, 0, 0), constant(z, NAN, NAN));
  return select(is_zero(z) & !is_zero(w), of_zero, result);
}

// f(z) = -i g(i z), which relates the circular functions to the hyperbolic ones.
Pair turned(Pair (*function)(Pair), Pair z) {
  const Pair w = function({-z.im, z.re});
  return {w.im, -w.re};
}

std::optional<Pair> function_of(Kind kind, Pair z, Pair w) {
  switch (kind) {
    case Kind::Add:
    case Kind::Sub: return Pair{z.re.apply(kind, w.re), z.im.apply(kind, w.im)};
    case Kind::Neg:
    case Kind::Rint: return Pair{z.re.apply(kind), z.im.apply(kind)};
    case Kind::Mul: return z * w;
    case Kind::Div: return divide(z, w);
    case Kind::Abs: return Pair{modulus(z), z.re.constant(0)};
    case Kind::Min: return select(is_nan(z) | precedes(Kind::Le, z, w), z, w);
    case Kind::Max: return select(is_nan(z) | precedes(Kind::Le, w, z), z, w);
    case Kind::Lesser: return select(precedes(Kind::Lt, w, z), w, z);
    case Kind::Greater: return select(precedes(Kind::Lt, z, w), w, z);
    case Kind::Pow: return power(z, w);
    case Kind::Sqrt: return sqrt(z);
    case Kind::Exp: return exp(z);
    case Kind::Exp2: return exp(z * std::numbers::ln2);
    case Kind::Expm1: return expm1(z);
    case Kind::Log: return log(z);
    case Kind::Log2: return log(z) * std::numbers::log2e;
    case Kind::Log10: return log(z) * std::numbers::log10e;
    case Kind::Log1p: return log({z.re + 1, z.im});
    case Kind::Sin: return turned(sinh, z);
    case Kind::Cos: return cosh({-z.im, z.re});
    case Kind::Tan: return turned(tanh, z);
    case Kind::Sinh: return sinh(z);
    case Kind::Cosh: return cosh(z);
    case Kind::Tanh: return tanh(z);
    case Kind::Asin: return asin(z);
    case Kind::Acos: return acos(z);
    case Kind::Atan: return turned(atanh, z);
    case Kind::Asinh: return turned(asin, z);
    case Kind::Acosh: return acosh(z);
    case Kind::Atanh: return atanh(z);
    default: return std::nullopt;
  }
}

}  // namespace

Op* expand_complex(ir::Builder& b, Kind kind, const ir::Ops& operands) {
  const auto pair = [&](Op* z) { return Pair{{&b, real_part(b, z)}, {&b, imaginary_part(b, z)}}; };
  const auto join = [&](Pair z) { return make_complex(b, z.re.op, z.im.op); };
  const Pair z = pair(operands[kind == Kind::Select ? 1 : 0]);
  const Pair w = pair(operands.back());
  switch (kind) {
    case Kind::Select: return join(select({&b, operands[0]}, z, w));
    case Kind::Fma: return join(z * pair(operands[1]) + w);
    case Kind::Eq: return (equal(z.re, w.re) & equal(z.im, w.im)).op;
    case Kind::Ne: return (z.re.apply(kind, w.re) | z.im.apply(kind, w.im)).op;
    case Kind::Lt:
    case Kind::Le: return precedes(kind, z, w).op;
    default: break;
  }
  const std::optional<Pair> result = function_of(kind, z, w);
  return result ? join(*result) : nullptr;
}

}  // namespace tilery::transform
