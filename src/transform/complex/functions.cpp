// The inverse functions follow Kahan's "Branch Cuts for Complex Elementary Functions".
#include <algorithm>
#include <numbers>

#include "transform/complex/pairs.h"

namespace tilery::transform::pairs {
namespace {

constexpr double kLn2 = std::numbers::ln2;

Real larger_part(Pair z) { return abs(z.re).apply(Kind::Greater, abs(z.im)); }

// A number scaled by an even power of two, so that its squares neither overflow nor underflow.
class Scaled {
 public:
  explicit Scaled(Pair z)
      : large_(larger_part(z) > z.re.by_width(0x1p50, 0x1p500)),
        small_(larger_part(z) < z.re.by_width(0x1p-50, 0x1p-500)),
        value_(z) {
    const Real factor = of_exponent([](double exponent) { return std::exp2(-exponent); });
    value_ = {z.re * factor, z.im * factor};
  }

  Real re() const { return value_.re; }
  Real squared() const { return value_.re * value_.re + value_.im * value_.im; }
  // A function of the exponent that the number has lost.
  Real of_exponent(double (*function)(double)) const {
    const Real& x = value_.re;
    return select(large_, function(x.by_width(70, 600)),
                  select(small_, function(x.by_width(-90, -600)), x.constant(function(0))));
  }

 private:
  Real large_, small_;
  Pair value_;
};

// As the real part of 1j * x is.
bool is_zero_or_nan(const ir::Op* op) {
  if (op->is(Kind::Const)) return ir::Constant{op->dtype(), op->attrs.bits}.real() == 0;
  if (op->is(Kind::Mul)) return std::ranges::any_of(op->operands, is_zero_or_nan);
  const bool keeps = op->is(Kind::Add) || op->is(Kind::Sub) || op->is(Kind::Neg) || op->is(Kind::Cast);
  return keeps && std::ranges::all_of(op->operands, is_zero_or_nan);
}

// exp(x) = exp(rest) * factor, since exp(x) may overflow where its product with a sine does not.
struct Exponent {
  explicit Exponent(Real x)
      : large(x > limit(x)),
        rest(select(large, x - limit(x), x)),
        factor(select(large, std::exp(limit(x)), x.constant(1))) {}

  static double limit(Real x) { return x.by_width(80, 700); }

  Real large, rest, factor;
};

// sinh(x) and cosh(x), both to be multiplied by `factor`.
struct Hyperbolic {
  Real sinh, cosh, factor;
};

Hyperbolic hyperbolic(Real x) {
  const Exponent exponent(abs(x));
  const Real excess = exponent.rest.apply(Kind::Expm1);
  const Real up = excess + 1;
  const Real down = 1 / up;
  return {with_sign(select(exponent.large, up, excess + excess * down) * 0.5, x),
          select(exponent.large, up, up + down) * 0.5, exponent.factor};
}

// What log(1 + x) loses by the rounding of the sum.
Real lost_in_sum(Real x) { return (x - ((x + 1) - 1)) / (x + 1); }

Real log1p(Real x) { return select(is_infinite(x), x, (x + 1).apply(Kind::Log) + lost_in_sum(x)); }

// For the inverse sine and cosine: a number whose square roots can be multiplied, and what that takes off its log.
struct Tamed {
  explicit Tamed(Pair z) : value(z), infinite(is_infinite(z)), huge(larger_part(z) > z.re.by_width(0x1p100, 0x1p1000)) {
    const auto tame = [&](Real x) {
      const Real bounded = with_sign(select(is_infinite(x), 0x1p60, x * 0), x);
      return select(infinite, bounded, select(huge, x * 0x1p-8, x));
    };
    value = {tame(z.re), tame(z.im)};
  }

  Real restored_asinh(Real x) const {
    const Real size = abs(x);
    const Real far = size > 0x1p30;
    const Real near = size + size * size / (sqrt(size * size + 1) + 1);
    const Real result = log1p(select(far, size - 1, near)) + select(far, kLn2, x.constant(0));
    return select(infinite, INFINITY, result + select(huge, 8 * kLn2, x.constant(0)));
  }

  Pair value;
  Real infinite, huge;
};

}  // namespace

Real modulus(Pair z) {
  const Scaled scaled(z);
  const Real restore = scaled.of_exponent([](double exponent) { return std::exp2(exponent); });
  return select(is_infinite(z), INFINITY, sqrt(scaled.squared()) * restore);
}

Pair sqrt(Pair z) {
  const Scaled scaled(z);
  const Real restore = scaled.of_exponent([](double exponent) { return std::exp2(exponent / 2); });
  const Real major =
      select(is_infinite(z), INFINITY, sqrt((abs(scaled.re()) + sqrt(scaled.squared())) * 0.5) * restore);
  const Real minor = select(is_infinite(z.im) | equal(major, 0), major, abs(z.im) / (major + major));
  const Real left = z.re < 0;
  return {select(left, minor, major), with_sign(select(left, major, minor), z.im)};
}

Pair exp(Pair z) {
  const Real cos = z.im.apply(Kind::Cos);
  const Real sin = z.im.apply(Kind::Sin);
  const Real on_axis = equal(z.im, 0);
  if (is_zero_or_nan(z.re.op)) return {cos + z.re, select(on_axis, z.im, sin + z.re)};
  const Exponent exponent(z.re);
  const Real size = exponent.rest.apply(Kind::Exp);
  const Real aimless = is_infinite(z.re) & !is_finite(z.im);
  return {select(aimless, size, size * (cos * exponent.factor)),
          select(on_axis, z.im, select(aimless, size * 0, size * (sin * exponent.factor)))};
}

Pair expm1(Pair z) {
  const Real half = (z.im * 0.5).apply(Kind::Sin);
  return {z.re.apply(Kind::Expm1) * z.im.apply(Kind::Cos) - half * half * 2,
          z.re.apply(Kind::Exp) * z.im.apply(Kind::Sin)};
}

Pair log(Pair z) {
  const Scaled scaled(z);
  // Near the unit circle, |z|^2 - 1 is computed without forming |z|^2.
  const Real major = larger_part(z);
  const Real minor = select(abs(z.re) < abs(z.im), z.re, z.im);
  const Real near = (major > 0.5) & (major < 2);
  const Real excess = (major - 1) * (major + 1) + minor * minor;
  const Real twice = select(near, excess + 1, scaled.squared()).apply(Kind::Log) +
                     select(near, lost_in_sum(excess), scaled.of_exponent([](double n) { return 2 * n * kLn2; }));
  const Real undefined = is_nan(z.re) | is_nan(z.im);
  return {select(is_infinite(z), INFINITY, select(undefined, NAN, twice * 0.5)), z.im.apply(Kind::Atan2, z.re)};
}

Pair sinh(Pair z) {
  const Hyperbolic h = hyperbolic(z.re);
  const Real aimless = (is_infinite(z.re) | equal(z.re, 0)) & !is_finite(z.im);
  return {select(aimless, abs(z.re), h.sinh * (z.im.apply(Kind::Cos) * h.factor)),
          select(equal(z.im, 0), z.im, h.cosh * (z.im.apply(Kind::Sin) * h.factor))};
}

Pair cosh(Pair z) {
  const Hyperbolic h = hyperbolic(z.re);
  const Real aimless = !is_finite(z.im);
  const Real imaginary = select(aimless & equal(z.re, 0), 0, h.sinh * (z.im.apply(Kind::Sin) * h.factor));
  return {select(aimless & is_infinite(z.re), INFINITY, h.cosh * (z.im.apply(Kind::Cos) * h.factor)),
          select(equal(z.im, 0), z.im * with_sign(z.re.constant(1), z.re), imaginary)};
}

Pair tanh(Pair z) {
  const Hyperbolic h = hyperbolic(z.re);
  const Real cos = z.im.apply(Kind::Cos);
  const Real turn = z.im.apply(Kind::Sin) * cos;
  const Real scale = 1 / (h.sinh * h.sinh + cos * cos);
  // Far out the square would overflow, and the real part is 1 in size.
  const Real far = (abs(z.re) > z.re.by_width(20, 40)) & (is_finite(z.im) | is_infinite(z.re));
  const Real fading = 1 / (h.cosh * h.factor);
  const Real real = select(equal(z.re, 0), z.re, h.sinh * h.cosh * scale);
  const Real imaginary = select(far, select(is_finite(z.im), turn * fading * fading, z.re.constant(0)), turn * scale);
  return {select(far, with_sign(z.re.constant(1), z.re), real), select(equal(z.im, 0), z.im, imaginary)};
}

Pair asin(Pair z) {
  const Tamed tamed(z);
  const auto [x, y] = tamed.value;
  const Pair p = sqrt(Pair{1 - x, -y});
  const Pair q = sqrt(Pair{x + 1, y});
  return {select(equal(z.re, 0), z.re, x.apply(Kind::Atan2, p.re * q.re - p.im * q.im)),
          with_sign(tamed.restored_asinh(p.re * q.im - p.im * q.re), z.im)};
}

Pair acos(Pair z) {
  const Tamed tamed(z);
  const auto [x, y] = tamed.value;
  const Pair p = sqrt(Pair{1 - x, -y});
  const Pair q = sqrt(Pair{x + 1, y});
  return {select(equal(z.re, 0), std::numbers::pi / 2, p.re.apply(Kind::Atan2, q.re) * 2),
          with_sign(tamed.restored_asinh(p.re * q.im - p.im * q.re), -z.im)};
}

Pair acosh(Pair z) {
  const Pair turned = acos(z);
  return {abs(turned.im), with_sign(turned.re, z.im)};
}

Pair atanh(Pair z) {
  const Real x = abs(z.re);
  const Real y = z.im;
  const Real size = modulus(z);
  const Real far = size > x.by_width(0x1p60, 0x1p500);
  // At the pole, the square of y may underflow.
  const Real at_pole = equal(x, 1) & (abs(y) < x.by_width(0x1p-60, 0x1p-500));
  const Real logarithm = log1p(x * 4 / ((1 - x) * (1 - x) + y * y));
  const Real near = select(at_pole, (kLn2 - abs(y).apply(Kind::Log)) * 0.5, logarithm * 0.25);
  const Real real = select(is_infinite(size) | equal(x, 0), 0, select(far, x / size / size, near));
  const Real quarter_turn = select(is_nan(y), y, with_sign(x.constant(std::numbers::pi / 2), y));
  return {with_sign(real, z.re),
          select(far, quarter_turn, (y + y).apply(Kind::Atan2, (1 - x) * (x + 1) - y * y) * 0.5)};
}

}  // namespace tilery::transform::pairs
