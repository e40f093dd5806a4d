// Real values with operators, so that formulas read as formulas, and pairs of them.
#pragma once

#include <cmath>

#include "ir/builder.h"

namespace tilery::transform::pairs {

using ir::Kind;

// A float or a bool.
struct Real {
  ir::Builder* b;
  ir::Op* op;

  Real constant(double value) const { return {b, b->real(op->type, value)}; }
  Real apply(Kind kind) const { return {b, b->apply(kind, {op})}; }
  Real apply(Kind kind, Real other) const { return {b, b->apply(kind, {op, other.op})}; }
  // One constant for float32, and another for float64.
  double by_width(double narrow, double wide) const { return op->dtype() == DType::F32 ? narrow : wide; }
};

inline Real operator-(Real x) { return x.apply(Kind::Neg); }
inline Real operator+(Real x, Real y) { return x.apply(Kind::Add, y); }
inline Real operator-(Real x, Real y) { return x.apply(Kind::Sub, y); }
inline Real operator*(Real x, Real y) { return x.apply(Kind::Mul, y); }
inline Real operator/(Real x, Real y) { return x.apply(Kind::Div, y); }
inline Real operator+(Real x, double y) { return x + x.constant(y); }
inline Real operator-(Real x, double y) { return x - x.constant(y); }
inline Real operator*(Real x, double y) { return x * x.constant(y); }
inline Real operator-(double x, Real y) { return y.constant(x) - y; }
inline Real operator/(double x, Real y) { return y.constant(x) / y; }

inline Real operator<(Real x, Real y) { return x.apply(Kind::Lt, y); }
inline Real operator<=(Real x, Real y) { return x.apply(Kind::Le, y); }
inline Real operator<(Real x, double y) { return x < x.constant(y); }
inline Real operator>(Real x, double y) { return x.constant(y) < x; }
inline Real equal(Real x, Real y) { return x.apply(Kind::Eq, y); }
inline Real equal(Real x, double y) { return equal(x, x.constant(y)); }
inline Real operator&(Real x, Real y) { return x.apply(Kind::And, y); }
inline Real operator|(Real x, Real y) { return x.apply(Kind::Or, y); }
inline Real operator!(Real x) { return x.apply(Kind::Not); }

inline Real select(Real test, Real x, Real y) { return {x.b, x.b->select(test.op, x.op, y.op)}; }
inline Real select(Real test, double x, Real y) { return select(test, y.constant(x), y); }
inline Real abs(Real x) { return x.apply(Kind::Abs); }
inline Real sqrt(Real x) { return x.apply(Kind::Sqrt); }
inline Real with_sign(Real size, Real sign) { return size.apply(Kind::CopySign, sign); }
inline Real is_nan(Real x) { return x.apply(Kind::Ne, x); }
inline Real is_infinite(Real x) { return equal(abs(x), INFINITY); }
inline Real is_finite(Real x) { return abs(x) < INFINITY; }

struct Pair {
  Real re, im;
};

inline Pair operator+(Pair z, Pair w) { return {z.re + w.re, z.im + w.im}; }
inline Pair operator*(Pair z, Pair w) { return {z.re * w.re - z.im * w.im, z.re * w.im + z.im * w.re}; }
inline Pair operator*(Pair z, double x) { return {z.re * x, z.im * x}; }
inline Pair select(Real test, Pair z, Pair w) { return {select(test, z.re, w.re), select(test, z.im, w.im)}; }
inline Pair constant(Pair like, double re, double im) { return {like.re.constant(re), like.re.constant(im)}; }
inline Real is_zero(Pair z) { return equal(z.re, 0) & equal(z.im, 0); }
inline Real is_infinite(Pair z) { return is_infinite(z.re) | is_infinite(z.im); }

// In functions.cpp.
Real modulus(Pair z);
Pair sqrt(Pair z);
Pair exp(Pair z);
Pair expm1(Pair z);
Pair log(Pair z);
Pair sinh(Pair z);
Pair cosh(Pair z);
Pair tanh(Pair z);
Pair asin(Pair z);
Pair acos(Pair z);
Pair acosh(Pair z);
Pair atanh(Pair z);

}  // namespace tilery::transform::pairs
