#include "frontend/composite_ufuncs.h"

#include <fmt/core.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numbers>
#include <ranges>

#include "frontend/arrays.h"
#include "frontend/complex.h"
#include "frontend/dtypes.h"
#include "frontend/formula.h"
#include "frontend/python_numbers.h"
#include "frontend/reductions.h"
#include "frontend/reshaping.h"
#include "frontend/views.h"
#include "ir/complex.h"

namespace tilery::frontend {
namespace {

using ir::Builder;

// The layout of a float that is computed with.
struct Format {
  explicit Format(DType dtype)
      : bits(dtype == DType::F32 ? DType::I32 : DType::I64),
        fraction(dtype == DType::F32 ? FLT_MANT_DIG - 1 : DBL_MANT_DIG - 1),
        bias(dtype == DType::F32 ? FLT_MAX_EXP - 1 : DBL_MAX_EXP - 1) {}

  DType bits;
  int fraction;
  int bias;
};

double largest_finite(DType dtype) {
  return dtype == DType::F16 ? 65504 : dtype == DType::BF16 ? 0x1.fep127 : dtype == DType::F32 ? FLT_MAX : DBL_MAX;
}

void require_kind(const Emitter& e, bool holds, std::string_view name, DType dtype) {
  if (holds) return;
  e.refuse(fmt::format("{} is not defined for {}; convert the operands with astype", name, info(dtype).name),
           ErrorKind::TypeError);
}

// A function of elements that are all of one type, which the result has too.
Value map_as(Emitter& e, const Values& operands, DType dtype, const std::function<Op*(const Ops&)>& function) {
  for (const Value& operand : operands) check_fits(e, operand, dtype);
  return map_elements(e, operands, dtype, [&](Ops x) {
    for (Op*& element : x) element = widen(e.b, element, dtype);
    return function(x);
  });
}

Value heaviside(Emitter& e, const Values& operands) {
  Builder& b = e.b;
  return map_as(e, operands, real_type_for(operands), [&](const Ops& x) {
    Op* zero = b.real(x[0]->type, 0);
    Op* rest = b.select(b.eq(x[0], zero), x[1], x[0]);
    return b.select(b.lt(x[0], zero), zero, b.select(b.lt(zero, x[0]), b.real(zero->type, 1), rest));
  });
}

Value log_add_exp2(Emitter& e, const Values& operands) {
  Builder& b = e.b;
  return map_as(e, operands, real_type_for(operands), [&](const Ops& x) {
    const ir::Type type = x[0]->type;
    Op* gap = b.select(b.eq(x[0], x[1]), b.real(type, 0), b.sub(b.min(x[0], x[1]), b.max(x[0], x[1])));
    return b.add(b.max(x[0], x[1]),
                 b.mul(b.apply(Kind::Log1p, {b.apply(Kind::Exp2, {gap})}), b.real(type, std::numbers::log2e)));
  });
}

Value float_power(Emitter& e, const Values& operands) {
  const DType dtype = is_complex(result_type(operands)) ? DType::C128 : DType::F64;
  return ufunc(e, "power", {astype(e, operands[0], dtype), astype(e, operands[1], dtype)});
}

// The neighbour of x in a type, on the side of `toward`.
Op* neighbour(Builder& b, Op* x, Op* toward, DType dtype) {
  const DType word = unsigned_of_size(bytes_of(dtype));
  Op* zero = b.real(x->type, 0);
  Op* bits = reinterpret_element(b, x, dtype, word);
  Op* outward = b.eq(b.lt(x, toward), b.lt(zero, x));
  Op* moved = reinterpret_element(
      b, b.add(bits, b.select(outward, b.integer(bits->type, 1), b.integer(bits->type, -1))), word, dtype);
  Op* least = b.apply(Kind::CopySign, {reinterpret_element(b, b.integer(bits->type, 1), word, dtype), toward});
  Op* differ = b.either(b.lt(x, toward), b.lt(toward, x));
  // NumPy's float16 keeps x among equals, where C takes the other.
  Op* rest = b.select(b.eq(x, toward), dtype == DType::F16 ? x : toward, b.add(x, toward));
  return b.select(differ, b.select(b.eq(x, zero), least, moved), rest);
}

Value next_after(Emitter& e, const Values& operands) {
  const DType dtype = real_type_for(operands);
  const auto rounded = [&](Op* x) { return widen(e.b, narrow(e.b, x, dtype), dtype); };
  return map_as(e, operands, dtype, [&](const Ops& x) { return neighbour(e.b, rounded(x[0]), rounded(x[1]), dtype); });
}

Value spacing(Emitter& e, const Values& operands) {
  Builder& b = e.b;
  const DType dtype = real_type_for(operands);
  return map_as(e, operands, dtype, [&](const Ops& given) {
    Op* x = widen(b, narrow(b, given[0], dtype), dtype);
    // NumPy's float16 looks upwards, and its other types away from zero.
    Op* down = dtype == DType::F16 ? b.boolean(false) : b.lt(x, b.real(x->type, 0));
    Op* gap = b.sub(neighbour(b, x, b.select(down, b.real(x->type, -INFINITY), b.real(x->type, INFINITY)), dtype), x);
    return b.add(gap, b.sub(x, x));
  });
}

// Three factors reach every exponent. Downwards, each stops short of the subnormals so that only the last rounds.
Op* scaled(Builder& b, Op* x, Op* exponent) {
  const Format format(x->dtype());
  const auto whole = [&](int64_t number) { return b.integer(exponent->type, number); };
  const auto times_power = [&](Op* power) {
    Op* biased = b.cast(b.add(power, format.bias), format.bits);
    x = b.mul(x, b.bitcast(b.apply(Kind::Shl, {biased, b.integer(biased->type, format.fraction)}), x->dtype()));
  };
  Op* highest = whole(format.bias);
  Op* lowest = whole(1 - format.bias);
  for (int step = 0; step < 2; ++step) {
    Op* part = b.select(b.lt(highest, exponent), highest,
                        b.select(b.lt(exponent, lowest), b.add(lowest, format.fraction + 1), whole(0)));
    times_power(part);
    exponent = b.sub(exponent, part);
  }
  times_power(b.min(b.max(exponent, lowest), highest));
  return x;
}

Value ldexp(Emitter& e, const Values& operands) {
  const DType power = operands[1].dtype;
  require_kind(e, !is_float(power) && power != DType::U64, "the exponent of ldexp", power);
  const DType dtype = real_type_for({operands[0]});
  return map_elements(e, operands, dtype, [&](const Ops& x) {
    return scaled(e.b, widen(e.b, x[0], dtype), e.b.cast(x[1], promote(result_type({operands[1]}), DType::I32)));
  });
}

Op* magnitude(Builder& b, Op* x) {
  return b.cast(is_signed(x->dtype()) ? b.apply(Kind::Abs, {x}) : x, unsigned_of_size(bytes_of(x->dtype())));
}

// Euclid's, on unsigned numbers.
Op* common_divisor(Builder& b, Op* x, Op* y) {
  Op* larger = b.var_holding(x);
  Op* smaller = b.var_holding(y);
  b.begin(Kind::While, {}, {});
  b.yield({truth(b, b.load(smaller))});
  b.enter(1);
  Op* divisor = b.load(smaller);
  b.store(smaller, b.mod(b.load(larger), divisor));
  b.store(larger, divisor);
  b.end();
  return b.load(larger);
}

template <bool multiple>
Value divisor_or_multiple(Emitter& e, const Values& operands) {
  Builder& b = e.b;
  const DType dtype = result_type(operands);
  require_kind(e, is_integer(dtype), multiple ? "lcm" : "gcd", dtype);
  return map_as(e, operands, dtype, [&](const Ops& x) {
    Op* first = magnitude(b, x[0]);
    Op* second = magnitude(b, x[1]);
    Op* divisor = common_divisor(b, first, second);
    return b.cast(multiple ? b.mul(b.floor_div(first, divisor), second) : divisor, dtype);
  });
}

Value bitwise_count(Emitter& e, const Values& operands) {
  Builder& b = e.b;
  const DType own = result_type(operands);
  require_kind(e, !is_float(own), "bitwise_count", own);
  return map_elements(e, operands, DType::U8, [&](const Ops& given) {
    return b.cast(b.apply(Kind::CountBits, {magnitude(b, given[0])}), DType::U8);
  });
}

struct Composite {
  std::string_view name;
  size_t arity;
  Value (*build)(Emitter&, const Values&);
  bool takes_complex = false;
};

constexpr Composite kComposites[] = {
    {"heaviside", 2, heaviside},
    {"logaddexp2", 2, log_add_exp2},
    {"float_power", 2, float_power, true},
    {"nextafter", 2, next_after},
    {"spacing", 1, spacing},
    {"ldexp", 2, ldexp},
    {"gcd", 2, divisor_or_multiple<false>},
    {"lcm", 2, divisor_or_multiple<true>},
    {"bitwise_count", 1, bitwise_count},
};

// A fraction in [0.5, 1) and a power of two. Zero, infinity and NaN are their own fractions.
std::pair<Op*, Op*> fraction_and_exponent(Builder& b, Op* x) {
  const Format format(x->dtype());
  const auto whole = [&](int64_t number) { return b.integer(ir::value_type(format.bits), number); };
  Op* size = b.apply(Kind::Abs, {x});
  Op* is_subnormal = b.lt(size, b.real(x->type, std::ldexp(1, 1 - format.bias)));
  Op* bits = b.bitcast(b.select(is_subnormal, b.mul(size, b.real(x->type, std::ldexp(1, format.fraction))), size),
                       format.bits);
  Op* exponent = b.sub(b.apply(Kind::Shr, {bits, whole(format.fraction)}),
                       b.select(is_subnormal, whole(format.bias - 1 + format.fraction), whole(format.bias - 1)));
  Op* digits =
      b.either(b.both(bits, whole((int64_t{1} << format.fraction) - 1)), b.bitcast(b.real(x->type, 0.5), format.bits));
  Op* ordinary = b.both(truth(b, x), b.lt(size, b.real(x->type, INFINITY)));
  return {b.select(ordinary, b.apply(Kind::CopySign, {b.bitcast(digits, x->dtype()), x}), x),
          b.cast(b.select(ordinary, exponent, whole(0)), DType::I32)};
}

}  // namespace

std::vector<std::string_view> composite_ufunc_names() {
  std::vector<std::string_view> names;
  for (const Composite& function : kComposites) names.push_back(function.name);
  return names;
}

std::optional<Value> composite_ufunc(Emitter& e, std::string_view name, const Values& operands) {
  const Composite* found = std::ranges::find(kComposites, name, &Composite::name);
  if (found == std::end(kComposites)) return std::nullopt;
  require_operands(e, name, found->arity, operands.size());
  require_kind(e, found->takes_complex || !any_complex(operands), name, result_type(operands));
  return found->build(e, operands);
}

Values modf(Emitter& e, const Value& value) {
  require_kind(e, !is_complex(value.dtype), "modf", value.dtype);
  const Formula x(e, astype(e, value, real_type_for({value})));
  const Formula whole = x.apply("trunc");
  return {x.apply("isinf").choose(0, x - whole).apply("copysign", x), whole};
}

Values frexp(Emitter& e, const Value& value) {
  require_kind(e, !is_complex(value.dtype), "frexp", value.dtype);
  const DType dtype = real_type_for({value});
  const auto parts = [&](const Ops& x) { return fraction_and_exponent(e.b, widen(e.b, x[0], dtype)); };
  return {map_elements(e, {value}, dtype, [&](const Ops& x) { return parts(x).first; }),
          map_elements(e, {value}, DType::I32, [&](const Ops& x) { return parts(x).second; })};
}

Value ufunc_as(Emitter& e, std::string_view name, Values operands, DType dtype) {
  // For a test or a count, the type is that of the result alone, and ldexp's exponent keeps its own.
  const size_t converted = dtype == DType::Bool || name == "bitwise_count" ? 0 : name == "ldexp" ? 1 : operands.size();
  for (Value& operand : operands | std::views::take(converted)) {
    const DType own = operand.weak ? result_type({operand, numpy_scalar(nullptr, dtype)}) : operand.dtype;
    if (!casts_within_kind(own, dtype)) {
      e.refuse(fmt::format("cannot cast an operand from {} to {} with casting rule 'same_kind'; convert with astype",
                           info(own).name, info(dtype).name),
               ErrorKind::TypeError);
    }
    if (operand.weak || own != dtype) operand = astype(e, operand, dtype);
  }
  const Value result = ufunc(e, name, operands);
  if (result.dtype != dtype) {
    e.refuse(fmt::format("{} has no form that gives {}; convert its result with astype", name, info(dtype).name),
             ErrorKind::TypeError);
  }
  return result;
}

Value sinc(Emitter& e, const Value& value) {
  const Formula angle = Formula(e, astype(e, value, result_type({value}))) * std::numbers::pi;
  return angle.equals(0).choose(1, angle.apply("sin") / angle);
}

Value is_close(Emitter& e, const Value& a, const Value& b, const Value& relative, const Value& absolute,
               bool equal_nan) {
  const Formula x(e, a);
  const Formula y = Formula(e, b) * 1.0;
  const Formula near = (x - y).apply("absolute") <= y.apply("absolute") * relative + absolute;
  const Formula close = (near & y.apply("isfinite")) | x.equals(y);
  return equal_nan ? close | (x.apply("isnan") & y.apply("isnan")) : close;
}

Value are_equal(Emitter& e, const Value& a, const Value& b, bool equal_nan) {
  if (a.rank() != b.rank()) return python_number(e.b.boolean(false));
  // Where the shapes differ, the part that they share is compared in vain.
  Formula x(e, a);
  Formula y(e, b);
  Op* alike = e.b.boolean(true);
  for (int k = 0; k < a.rank(); ++k) {
    Op* equal = e.b.eq(a.axes[k].extent, b.axes[k].extent);
    if (e.known(equal)) continue;
    alike = e.b.both(alike, equal);
    x.axes[k].extent = y.axes[k].extent = e.b.select(equal, a.axes[k].extent, e.b.index(0));
  }
  const Formula same = equal_nan ? x.equals(y) | (x.apply("isnan") & y.apply("isnan")) : x.equals(y);
  return python_number(e.b.both(alike, reduce(e, "all", same, {}).scalar));
}

Value nan_to_num(Emitter& e, const Value& value, const Value& nan, const std::optional<Value>& high,
                 const std::optional<Value>& low) {
  Builder& b = e.b;
  const DType dtype = result_type({value});
  if (!is_float(dtype)) return astype(e, value, dtype);
  const DType real = part_type(dtype);
  const auto number = [&](const std::optional<Value>& given, double otherwise) {
    return widen(b, only_element(e, given.value_or(python_real(e, otherwise))).scalar, real);
  };
  const Ops instead = {number(nan, 0), number(high, largest_finite(real)), number(low, -largest_finite(real))};
  const auto finite = [&](Op* x) {
    Op* bounded = b.select(b.eq(x, b.real(x->type, INFINITY)), instead[1],
                           b.select(b.eq(x, b.real(x->type, -INFINITY)), instead[2], x));
    return b.select(b.ne(x, x), instead[0], bounded);
  };
  return map_as(e, {value}, dtype, [&](const Ops& x) {
    return is_complex(dtype) ? ir::make_complex(b, finite(ir::real_part(b, x[0])), finite(ir::imaginary_part(b, x[0])))
                             : finite(x[0]);
  });
}

Value select_first(Emitter& e, const Values& conditions, const Values& choices, const Value& otherwise) {
  if (conditions.size() != choices.size() || conditions.empty())
    e.refuse("np.select needs one choice for each condition, and at least one", ErrorKind::ValueError);
  Values all = choices;
  all.push_back(otherwise);
  const DType dtype = result_type(all);
  Value result = astype(e, otherwise, dtype);
  for (size_t k = conditions.size(); k-- > 0;) {
    require_kind(e, conditions[k].dtype == DType::Bool, "a condition of np.select", conditions[k].dtype);
    result = where(e, conditions[k], choices[k], result);
  }
  return as_array(e, result);
}

}  // namespace tilery::frontend
