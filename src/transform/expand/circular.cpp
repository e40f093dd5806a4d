// Inline circular functions and their inverses for float32 and float64. They need FMA.
#include <array>
#include <numbers>

#include "transform/expand/expansions.h"
#include "transform/expand/float_code.h"

namespace tilery::transform {
namespace {

using namespace ir;

// From tools/fit_polynomials.py, lowest power first, with the relative error that each leaves.
constexpr std::array kSin32{-0.16666653861859554, 0.008332112927788432, -0.00019508725885533884};  // 4.1e-09
constexpr std::array kCos32{0.04166664436549701, -0.0013887251373129223, 2.44256687236482e-05};    // 1.3e-10
constexpr std::array kSin64{-0.16666666666666624,   0.008333333333320939,    -0.0001984126982861788,
                            2.7557313275698054e-06, -2.5050692423721642e-08, 1.58929586723343e-10};  // 4.2e-18
constexpr std::array kCos64{0.04166666666666658,    -0.0013888888888871375, 2.4801587287781844e-05,
                            -2.755731386520672e-07, 2.087565752409461e-09,  -1.1356264039681647e-11};  // 6.5e-20
constexpr std::array kAtan32{-0.33333315019736526, 0.19998460345208097, -0.14243308506485997, 0.10592058687194712,
                             -0.06073558375180449};  // 6.8e-10
constexpr std::array kAtan64{-0.3333333333333319,   0.19999999999952386, -0.14285714280075354, 0.11111110777407546,
                             -0.0909089758394323,   0.07692057126957284, -0.06663068960854664, 0.058476338819279675,
                             -0.050381525480045444, 0.03803524165304604, -0.017875039454990162};  // 1.3e-18
constexpr std::array kAsin32{0.16666752492380332, 0.07495297172513232, 0.04547044104124477, 0.02417916544403708,
                             0.042166946470140076};  // 4.8e-09
constexpr std::array kAsin64{0.16666666666665408,  0.07500000000337026,  0.04464285682831775,
                             0.030381959137438172, 0.022371758038500507, 0.017359704950524555,
                             0.013885233565364094, 0.012169224384083644, 0.006527919047407542,
                             0.01952842243259817,  -0.01622450542203704, 0.03191244736707714};  // 1.5e-17

// The polynomials are in powers of r^2.
struct Format {
  std::array<double, 3> quarter;  // pi / 2, as a sum.
  std::span<const double> sin;    // (sin(r) - r) / r^3
  std::span<const double> cos;    // (cos(r) - 1 + r^2 / 2) / r^4
  std::span<const double> atan;   // (atan(r) - r) / r^3
  std::span<const double> asin;   // (asin(r) - r) / r^3
};

constexpr Format kSingle{{0x1.921fb6p+0, -0x1.777a5cp-25, -0x1.ee59dap-50}, kSin32, kCos32, kAtan32, kAsin32};
constexpr Format kDouble{
    {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110}, kSin64, kCos64, kAtan64, kAsin64};

class Circular : FloatCode {
 public:
  Circular(Builder& builder, Type type) : FloatCode(builder, type), format_(is_single() ? kSingle : kDouble) {}

  // With |x| = n pi / 2 + r, each is made of the sine and the cosine of r, as n says. They share all but that.
  Op* of_angle(Kind kind, Op* x) {
    const auto [n, quadrant] = nearest_multiple(abs(x), 2 * std::numbers::inv_pi, 0);
    Op* r = abs(x);
    for (const double part : format_.quarter) r = fma(n, real(-part), r);
    Op* z = b.mul(r, r);
    Op* sine = odd_series(r, z, format_.sin);
    Op* cosine = fma(fma(polynomial(z, format_.cos), z, real(-0.5)), z, real(1));

    Op* is_even = b.eq(b.both(quadrant, b.integer(quadrant->type, 1)), b.integer(quadrant->type, 0));
    Op* rise = b.select(is_even, sine, cosine);
    Op* run = b.select(is_even, cosine, sine);
    const int top = bits_of(type_.dtype) - 1;
    if (kind == Kind::Cos) return flipped(run, shift(Kind::Shl, b.add(quadrant, 1), top - 1));
    Op* sign = b.apply(Kind::Xor, {bits(x), shift(Kind::Shl, quadrant, kind == Kind::Sin ? top - 1 : top)});
    return flipped(kind == Kind::Sin ? rise : div(rise, run), sign);
  }

  // The angle is measured from the nearest multiple of pi / 4.
  Op* atan2(Op* y, Op* x) {
    Op* is_steep = b.lt(abs(x), abs(y));
    Op* low = b.select(is_steep, abs(x), abs(y));
    Op* high = b.select(is_steep, abs(y), abs(x));
    Op* is_diagonal = b.lt(high, b.mul(low, real(1 + std::numbers::sqrt2)));
    Op* below = b.select(is_diagonal, b.add(low, high), b.select(b.eq(high, real(0)), real(1), high));
    Op* r = div(b.select(is_diagonal, b.sub(low, high), low), below);
    Op* angle = odd_series(r, b.mul(r, r), format_.atan);
    Op* quarters = b.select(is_diagonal, real(0.5), b.select(is_steep, real(1), real(0)));
    Op* is_behind = b.lt(with_sign(real(1), x), real(0));
    angle = b.select(b.ne(is_steep, is_behind), b.apply(Kind::Neg, {angle}), angle);
    return with_sign(turned(b.select(is_behind, b.sub(real(2), quarters), quarters), angle), y);
  }

  Op* atan(Op* x) { return atan2(x, real(1)); }

  // Past one half, acos(x) = 2 asin(sqrt((1 - x) / 2)).
  Op* asin_or_acos(Kind kind, Op* x) {
    Op* is_small = b.le(abs(x), real(0.5));
    Op* z = b.select(is_small, b.mul(x, x), fma(abs(x), real(-0.5), real(0.5)));
    Op* angle = odd_series(b.select(is_small, abs(x), sqrt(z)), z, format_.asin);
    if (kind == Kind::Asin) return with_sign(b.select(is_small, angle, turned(real(1), b.mul(angle, real(-2)))), x);
    Op* quarters = b.select(is_small, real(1), b.select(b.lt(x, real(0)), real(2), real(0)));
    return turned(quarters, b.mul(with_sign(angle, x), b.select(is_small, real(-1), real(2))));
  }

 private:
  Op* odd_series(Op* r, Op* square, std::span<const double> terms) {
    return fma(b.mul(r, square), polynomial(square, terms), r);
  }
  // Negated where the top bit of `sign` is set.
  Op* flipped(Op* x, Op* sign) { return from_bits(b.apply(Kind::Xor, {bits(x), b.both(sign, bits(real(-0.0)))})); }
  Op* turned(Op* quarters, Op* angle) {
    return fma(quarters, real(format_.quarter[0]), fma(quarters, real(format_.quarter[1]), angle));
  }

  const Format& format_;
};

}  // namespace

Op* expand_circular(Builder& b, const Target& /*target*/, Kind kind, const Ops& operands) {
  Circular functions(b, operands[0]->type);
  switch (kind) {
    case Kind::Atan2: return functions.atan2(operands[0], operands[1]);
    case Kind::Atan: return functions.atan(operands[0]);
    case Kind::Asin:
    case Kind::Acos: return functions.asin_or_acos(kind, operands[0]);
    default: return functions.of_angle(kind, operands[0]);
  }
}

}  // namespace tilery::transform
