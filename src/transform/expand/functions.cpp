// Inline exponentials and logarithms, and the functions that are made of them, for float32 and float64.
#include <array>
#include <cmath>
#include <numbers>

#include "transform/expand/expansions.h"
#include "transform/expand/float_code.h"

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
                            0.1818356980976884, 0.1531390135408866,  0.1479752764322964};  // 1.2e-18

struct Format {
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

constexpr Format kSingle{127, 0x1.62e4p-1, 1.4286068203094173e-06, -105, 89, 10, kExp32, kExpm1_32, kLog32};
constexpr Format kDouble{1023, 0x1.62e42feep-1, 1.9082149292705877e-10, -746, 710, 20, kExp64, kExpm1_64, kLog64};

class Functions : FloatCode {
 public:
  Functions(Builder& builder, const Target& target, Type type)
      : FloatCode(builder, type), target_(target), format_(type.dtype == DType::F32 ? kSingle : kDouble) {}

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

  Op* expm1(Op* x) {
    Op* bounded =
        b.apply(Kind::Lesser, {b.apply(Kind::Greater, {x, real(-2 * format_.tanh_limit)}), real(format_.exp_overflow)});
    const auto [n, biased] = nearest_multiple(bounded, std::numbers::log2e, format_.bias - 1);
    Op* r = fma(n, real(-format_.ln2_low), fma(n, real(-format_.ln2_high), bounded));
    Op* q = fma(polynomial(r, format_.expm1), b.mul(r, r), r);
    // 2^n itself may be out of range, but half of it is not.
    Op* half_scale = power_of_two(biased);
    Op* half = fma(q, half_scale, b.sub(half_scale, real(0.5)));
    return with_sign(b.select(b.eq(n, real(0)), q, b.add(half, half)), x);
  }

  Op* sinh(Op* x) {
    Op* q = expm1(abs(x));
    return with_sign(b.mul(b.add(q, div(q, b.add(q, real(1)))), real(0.5)), x);
  }

  Op* cosh(Op* x) {
    Op* grown = b.add(expm1(abs(x)), real(1));
    return fma(grown, real(0.5), div(real(0.5), grown));
  }

  Op* log(Op* x, Op* extra = nullptr) {
    const auto [n, f, s, rest] = logarithm(x);
    Op* low = extra ? fma(n, real(format_.ln2_low), extra) : b.mul(n, real(format_.ln2_low));
    return where_defined(x, fma(n, real(format_.ln2_high), b.add(f, fma(s, rest, low))));
  }

  Op* log2(Op* x) {
    const auto [n, f, s, rest] = logarithm(x);
    return where_defined(x, fma(fma(s, rest, f), real(std::numbers::log2e), n));
  }

  // What rounding takes from 1 + x is given back to first order.
  Op* log1p(Op* x) {
    Op* sum = b.add(x, real(1));
    return b.select(b.eq(sum, real(1)), x, log(sum, div(b.sub(x, b.sub(sum, real(1))), sum)));
  }

  Op* asinh(Op* x) {
    Op* square = b.mul(x, x);
    return with_sign(log1p(b.add(abs(x), div(square, b.add(sqrt(fma(x, x, real(1))), real(1))))), x);
  }

  Op* acosh(Op* x) {
    Op* excess = b.select(b.lt(x, real(1)), real(NAN), b.sub(x, real(1)));
    return log1p(b.add(excess, sqrt(fma(excess, excess, b.add(excess, excess)))));
  }

  Op* atanh(Op* x) {
    Op* size = abs(x);
    Op* ratio = b.select(b.le(size, real(1)), div(b.add(size, size), b.sub(real(1), size)), real(NAN));
    return with_sign(b.mul(log1p(ratio), real(0.5)), x);
  }

  // One step of Newton's method mends what the logarithm loses.
  Op* cbrt(Op* x) {
    Op* size = abs(x);
    Op* rough = exp(b.mul(log(size), real(1.0 / 3)));
    Op* root = fma(b.sub(div(size, b.mul(rough, rough)), rough), real(1.0 / 3), rough);
    return b.select(b.eq(root, root), with_sign(root, x), x);
  }

  // Of float32. The logarithm's error grows with the result's exponent, so that part is in float64, to 34 bits.
  Op* pow(Op* x, Op* y) {
    Op* size = abs(x);
    Op* is_one = b.either(b.eq(y, real(0)), b.eq(size, real(1)));
    Functions wide(b, target_, value_type(DType::F64, type_.lanes));
    wide.format_.log = wide.format_.log.first(5);
    wide.format_.exp = wide.format_.exp.first(8);
    wide.has_subnormals_ = false;
    Op* exponent = b.mul(b.cast(y, DType::F64), wide.log(b.cast(size, DType::F64)));
    Op* power = b.select(is_one, real(1), b.cast(wide.exp(exponent), DType::F32));
    const auto is_whole = [&](Op* number) { return b.eq(b.apply(Kind::Rint, {number}), number); };
    Op* is_odd = b.both(is_whole(y), b.invert(is_whole(b.mul(y, real(0.5)))));
    Op* is_undefined = b.both(b.invert(is_whole(y)), b.both(b.lt(x, real(0)), b.lt(size, real(INFINITY))));
    return b.select(is_undefined, real(NAN), b.select(is_odd, with_sign(power, x), power));
  }

 private:
  // n ln 2 + f + s * rest.
  struct Logarithm {
    Op *n, *f, *s, *rest;
  };

  // log(x) = n ln 2 + 2 atanh(s), where x = 2^n (1 + f), 1 + f lies within a factor sqrt(2) of one, and s = f / (2 +
  // f).
  Logarithm logarithm(Op* x) {
    const double unit = std::ldexp(1, fraction_bits());
    Op* is_subnormal = has_subnormals_ ? b.lt(x, real(std::ldexp(1, 1 - format_.bias))) : b.boolean(false);
    Op* normal = b.select(is_subnormal, b.mul(x, real(unit)), x);
    Op* least = bits(real(std::numbers::sqrt2 / 2));
    Op* shifted = b.add(bits(normal), b.sub(bits(real(1)), least));
    Op* fraction = b.both(shifted, b.integer(shifted->type, (int64_t{1} << fraction_bits()) - 1));
    Op* f = b.sub(from_bits(b.add(fraction, least)), real(1));
    Op* exponent = from_bits(b.either(shift(Kind::Shr, shifted, fraction_bits()), bits(real(unit))));
    Op* n =
        b.sub(exponent, b.select(is_subnormal, real(unit + format_.bias + fraction_bits()), real(unit + format_.bias)));

    // Since 2 s = f - s f, the rounding of s touches only a small term.
    Op* s = b.apply(Kind::Div, {f, b.add(f, real(2))});
    Op* z = b.mul(s, s);
    return {n, f, s, fma(z, polynomial(z, format_.log), b.apply(Kind::Neg, {f}))};
  }

  Op* where_defined(Op* x, Op* logarithm) {
    Op* undefined = b.select(b.eq(x, real(0)), real(-INFINITY), real(NAN));
    return b.select(b.lt(real(0), x), b.select(b.lt(x, real(INFINITY)), logarithm, x), undefined);
  }

  const Target& target_;
  Format format_;
  bool has_subnormals_ = true;
};

}  // namespace

Op* expand_exponential(Builder& b, const Target& target, Kind kind, const Ops& operands) {
  Op* x = operands[0];
  Functions functions(b, target, x->type);
  switch (kind) {
    case Kind::Exp: return functions.exp(x);
    case Kind::Expm1: return functions.expm1(x);
    case Kind::Log: return functions.log(x);
    case Kind::Log2: return functions.log2(x);
    case Kind::Log1p: return functions.log1p(x);
    case Kind::Sinh: return functions.sinh(x);
    case Kind::Cosh: return functions.cosh(x);
    case Kind::Tanh: return functions.tanh(x);
    case Kind::Asinh: return functions.asinh(x);
    case Kind::Acosh: return functions.acosh(x);
    case Kind::Atanh: return functions.atanh(x);
    case Kind::Cbrt: return functions.cbrt(x);
    default: break;
  }
  expect(kind == Kind::Pow && x->dtype() == DType::F32, "a function has no inline form");
  return functions.pow(x, operands[1]);
}

}  // namespace tilery::transform
