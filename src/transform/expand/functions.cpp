// Inline exp, log, tanh, sin and cos for float32 and float64.
#include <array>
#include <cmath>
#include <numbers>

#include "transform/expand/expansions.h"

namespace tilery::transform {
namespace {

using namespace ir;

// From tools/fit_polynomials.py, lowest power first, with the relative error that each leaves.
constexpr std::array kExp32{0.9999997053740516, 0.49999145994492783, 0.16667640140602413, 0.041898411304743276,
                            0.008290234522253616};  // 9.2e-08
constexpr std::array kExp64{1.0,
                            0.5000000000000012,
                            0.1666666666666621,
                            0.041666666666516625,
                            0.008333333333551438,
                            0.0013888888946700755,
                            0.00019841269434355178,
                            2.4801490246271054e-05,
                            2.7557627927198337e-06,
                            2.763118280795376e-07,
                            2.499131487164324e-08};  // 3.4e-18
constexpr std::array kExpm1_32{0.49999998143682395, 0.16666543155843663, 0.04166720181555334, 0.008366583358138968,
                               0.0013882515106456222};  // 1.3e-08
constexpr std::array kExpm1_64{0.5000000000000006,     0.16666666666666588,    0.0416666666665761,
                               0.00833333333338996,    0.001388888893179841,   0.00019841269718343766,
                               2.4801504974497217e-05, 2.7557407857943007e-06, 2.762616326371426e-07,
                               2.5053780695336983e-08};                                    // 1.8e-17
constexpr std::array kLog32{0.666667767255554, 0.39977494418625004, 0.29873107293223244};  // 8.1e-10
constexpr std::array kLog64{0.6666666666666734, 0.39999999999411046, 0.28571428743274224, 0.22222198474719596,
                            0.1818356980976884, 0.1531390135408866,  0.1479752764322964};          // 1.2e-18
constexpr std::array kSin32{-0.16666653861859554, 0.008332112927788432, -0.00019508725885533884};  // 4.1e-09
constexpr std::array kCos32{0.04166664436549701, -0.0013887251373129223, 2.44256687236482e-05};    // 1.3e-10
constexpr std::array kSin64{-0.16666666666666624,   0.008333333333320939,    -0.0001984126982861788,
                            2.7557313275698054e-06, -2.5050692423721642e-08, 1.58929586723343e-10};  // 4.2e-18
constexpr std::array kCos64{0.04166666666666658,    -0.0013888888888871375, 2.4801587287781844e-05,
                            -2.755731386520672e-07, 2.087565752409461e-09,  -1.1356264039681647e-11};  // 6.5e-20

struct Circle {
  std::array<double, 3> quarter;  // pi / 2, as a sum.
  double largest_angle;           // Up to here, that sum leaves every remainder accurate.
  std::span<const double> sin;    // (sin(r) - r) / r^3, in powers of r^2
  std::span<const double> cos;    // (cos(r) - 1 + r^2 / 2) / r^4, likewise
};

constexpr Circle kSingleCircle{{0x1.921fb6p+0, -0x1.777a5cp-25, -0x1.ee59dap-50}, 0x1p17, kSin32, kCos32};
constexpr Circle kDoubleCircle{
    {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110}, 0x1p40, kSin64, kCos64};

const Circle& circle_for(DType dtype) { return dtype == DType::F32 ? kSingleCircle : kDoubleCircle; }

struct Format {
  DType bits;
  int fraction;  // Bits.
  int bias;
  double ln2_high;  // Short enough that its product with any exponent is exact.
  double ln2_low;
  double exp_underflow;  // Beyond these, exp is zero and infinity, and tanh is one.
  double exp_overflow;
  double tanh_limit;
  std::span<const double> exp;    // (exp(r) - 1) / r
  std::span<const double> expm1;  // (exp(r) - 1 - r) / r^2
  std::span<const double> log;    // (2 atanh(s) - 2 s) / s^3, in powers of s^2
};

constexpr Format kSingle{DType::U32, 23,     127,       0x1.62e4p-1, 1.4286068203094173e-06, -105, 89,
                         10,         kExp32, kExpm1_32, kLog32};
constexpr Format kDouble{DType::U64, 52,     1023,      0x1.62e42feep-1, 1.9082149292705877e-10, -746, 710,
                         20,         kExp64, kExpm1_64, kLog64};

class Functions {
 public:
  Functions(Builder& builder, const Target& target, Type type)
      : b(builder), target_(target), type_(type), format_(type.dtype == DType::F32 ? kSingle : kDouble) {}

  // exp(x) = 2^n exp(r), where x = n ln 2 + r.
  Op* exp(Op* x) {
    x = b.apply(Kind::Lesser, {b.apply(Kind::Greater, {x, real(format_.exp_underflow)}), real(format_.exp_overflow)});
    const auto [n, biased] = nearest_multiple(x, std::numbers::log2e, 2 * format_.bias);
    Op* r = fma(n, real(-format_.ln2_low), fma(n, real(-format_.ln2_high), x));
    Op* near_one = fma(polynomial(r, format_.exp), r, real(1));
    if (target_.vector_bytes == 64 && type_.lanes > 1) return b.apply(Kind::Ldexp, {near_one, n});
    // 2^n itself may be out of range, but its two halves are not.
    Op* half = shift(Kind::Shr, biased, 1);
    return b.mul(b.mul(near_one, power_of_two(half)), power_of_two(b.sub(biased, half)));
  }

  // tanh(x) = q / (q + 2), where q = exp(2 x) - 1 is computed without cancellation.
  Op* tanh(Op* x) {
    Op* size = b.apply(Kind::Lesser, {b.apply(Kind::Abs, {x}), real(format_.tanh_limit)});
    Op* twice = b.add(size, size);
    const auto [n, biased] = nearest_multiple(twice, std::numbers::log2e, format_.bias);
    // One part of ln 2 is enough: its error grows with n more slowly than tanh flattens.
    Op* r = fma(n, real(-std::numbers::ln2), twice);
    Op* scale = power_of_two(biased);
    Op* q = fma(fma(polynomial(r, format_.expm1), b.mul(r, r), r), scale, b.sub(scale, real(1)));
    return b.apply(Kind::CopySign, {b.apply(Kind::Div, {q, b.add(q, real(2))}), x});
  }

  // log(x) = n ln 2 + 2 atanh(s), where x = 2^n (1 + f), 1 + f lies within a factor sqrt(2) of one, and s = f / (2 +
  // f).
  Op* log(Op* x) {
    const double unit = std::ldexp(1, format_.fraction);
    Op* is_subnormal = b.lt(x, real(std::ldexp(1, 1 - format_.bias)));
    Op* normal = b.select(is_subnormal, b.mul(x, real(unit)), x);
    Op* least = bits(real(std::numbers::sqrt2 / 2));
    Op* shifted = b.add(bits(normal), b.sub(bits(real(1)), least));
    Op* fraction = b.both(shifted, b.integer(shifted->type, (int64_t{1} << format_.fraction) - 1));
    Op* f = b.sub(from_bits(b.add(fraction, least)), real(1));
    Op* exponent = from_bits(b.either(shift(Kind::Shr, shifted, format_.fraction), bits(real(unit))));
    Op* n = b.sub(exponent,
                  b.select(is_subnormal, real(unit + format_.bias + format_.fraction), real(unit + format_.bias)));

    // Since 2 s = f - s f, the rounding of s touches only a small term.
    Op* s = b.apply(Kind::Div, {f, b.add(f, real(2))});
    Op* z = b.mul(s, s);
    Op* small = fma(s, fma(z, polynomial(z, format_.log), b.apply(Kind::Neg, {f})), b.mul(n, real(format_.ln2_low)));
    Op* result = fma(n, real(format_.ln2_high), b.add(f, small));

    Op* infinity = real(std::numeric_limits<double>::infinity());
    Op* undefined = b.select(b.eq(x, real(0)), b.apply(Kind::Neg, {infinity}), real(std::nan("")));
    return b.select(b.lt(real(0), x), b.select(b.lt(x, infinity), result, x), undefined);
  }

  // With |x| = n pi / 2 + r, each is plus or minus the sine or the cosine of r, as n says. The two share all but that.
  Op* sin_or_cos(Op* x, bool is_cos) {
    const Circle& circle = circle_for(type_.dtype);
    Op* size = b.apply(Kind::Abs, {x});
    const auto [n, quadrant] = nearest_multiple(size, 2 * std::numbers::inv_pi, 0);
    Op* r = size;
    for (const double part : circle.quarter) r = fma(n, real(-part), r);
    Op* z = b.mul(r, r);
    Op* sine = fma(b.mul(r, z), polynomial(z, circle.sin), r);
    Op* cosine = fma(fma(polynomial(z, circle.cos), z, real(-0.5)), z, real(1));

    Op* turned = is_cos ? b.add(quadrant, 1) : quadrant;
    Op* is_even = b.eq(b.both(quadrant, b.integer(quadrant->type, 1)), b.integer(quadrant->type, 0));
    Op* value = is_cos ? b.select(is_even, cosine, sine) : b.select(is_even, sine, cosine);
    Op* sign = shift(Kind::Shl, turned, bits_of(type_.dtype) - 2);
    if (!is_cos) sign = b.apply(Kind::Xor, {sign, bits(x)});
    return from_bits(b.apply(Kind::Xor, {bits(value), b.both(sign, bits(real(-0.0)))}));
  }

 private:
  Op* real(double value) { return b.real(type_, value); }
  Op* bits(Op* x) { return b.bitcast(x, format_.bits); }
  Op* from_bits(Op* x) { return b.bitcast(x, type_.dtype); }
  Op* fma(Op* x, Op* y, Op* z) { return b.apply(Kind::Fma, {x, y, z}); }
  Op* shift(Kind kind, Op* x, int count) { return b.apply(kind, {x, b.integer(x->type, count)}); }
  Op* power_of_two(Op* biased) { return from_bits(shift(Kind::Shl, biased, format_.fraction)); }

  Op* polynomial(Op* x, std::span<const double> terms) {
    Op* sum = real(terms.back());
    for (size_t power = terms.size() - 1; power-- > 0;) sum = fma(sum, x, real(terms[power]));
    return sum;
  }

  // The whole number nearest to x * factor, as a float, and plus `bias` in the low bits of an integer. Adding a number
  // whose last place is one does the rounding.
  std::pair<Op*, Op*> nearest_multiple(Op* x, double factor, int bias) {
    Op* rounder = real(std::ldexp(1.5, format_.fraction) + bias);
    Op* rounded = fma(x, real(factor), rounder);
    return {b.sub(rounded, rounder), bits(rounded)};
  }

  Builder& b;
  const Target& target_;
  Type type_;
  const Format& format_;
};

}  // namespace

double largest_inline_angle(DType dtype) { return circle_for(dtype).largest_angle; }

Op* expand_function(Builder& b, const Target& target, Kind kind, Op* x) {
  Functions functions(b, target, x->type);
  if (kind == Kind::Sin || kind == Kind::Cos) return functions.sin_or_cos(x, kind == Kind::Cos);
  return kind == Kind::Exp ? functions.exp(x) : kind == Kind::Log ? functions.log(x) : functions.tanh(x);
}

}  // namespace tilery::transform
