#include "frontend/ufuncs.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "frontend/arrays.h"
#include "frontend/assignment.h"
#include "frontend/complex.h"
#include "frontend/composite_ufuncs.h"
#include "frontend/dtypes.h"
#include "frontend/python_numbers.h"
#include "frontend/views.h"

namespace tilery::frontend {
namespace {

using ir::Builder;

// Which type a function computes in, given the type that its operands promote to.
enum class Typing : uint8_t {
  Any,
  NotBool,
  BoolAsInt,
  Float,     // Integers become the narrowest float that holds them.
  Quotient,  // Integers become float64.
  Bits,      // Floats are refused.
  Shift,     // The same, with bool as int8.
  Test,      // Any, giving bool.
  Logical,   // The operands' truth.
};

using Build = Op* (*)(Builder&, const Ops&);

struct Ufunc {
  std::string_view name;
  size_t arity;
  Typing typing;
  Build build;
};

Op* number(Builder& b, const Op* like, double value) { return b.real(like->type, value); }
bool is_bool(const Op* op) { return op->dtype() == DType::Bool; }
Op* is_nan(Builder& b, Op* x) { return b.ne(x, x); }

template <Kind kind>
Op* plain(Builder& b, const Ops& x) {
  return b.apply(kind, x);
}

template <Kind kind, Kind on_bools>
Op* or_logical(Builder& b, const Ops& x) {
  return b.apply(is_bool(x[0]) ? on_bools : kind, x);
}

template <Kind kind>
Op* on_floats(Builder& b, const Ops& x) {
  return is_float(x[0]->dtype()) ? b.apply(kind, x) : x[0];
}

template <Kind kind, bool mirrored>
Op* order(Builder& b, const Ops& x) {
  const DType dtype = is_bool(x[0]) ? DType::U8 : x[0]->dtype();
  return b.apply(kind, {b.cast(x[mirrored ? 1 : 0], dtype), b.cast(x[mirrored ? 0 : 1], dtype)});
}

template <Kind on_reals, Kind kind, Kind on_bools>
Op* python_extreme(Builder& b, const Ops& x) {
  return is_float(x[0]->dtype()) ? b.apply(on_reals, x) : or_logical<kind, on_bools>(b, x);
}

template <Kind kind, Kind on_bools>
Op* ignoring_nan(Builder& b, const Ops& x) {
  return b.select(is_nan(b, x[0]), x[1], b.select(is_nan(b, x[1]), x[0], or_logical<kind, on_bools>(b, x)));
}

template <Kind kind>
Op* shift(Builder& b, const Ops& x) {
  const DType dtype = x[0]->dtype();
  Op* last = b.integer(x[0]->type, bits_of(dtype) - 1);
  const DType count_type = unsigned_of_size(bytes_of(dtype));
  Op* in_range = b.le(b.cast(x[1], count_type), b.cast(last, count_type));
  Op* shifted = b.apply(kind, {x[0], b.select(in_range, x[1], last)});
  return kind == Kind::Shr && is_signed(dtype) ? shifted : b.select(in_range, shifted, number(b, x[0], 0));
}

Op* absolute(Builder& b, const Ops& x) {
  return is_bool(x[0]) || is_unsigned(x[0]->dtype()) ? x[0] : b.apply(Kind::Abs, x);
}

Op* sign(Builder& b, const Ops& x) {
  Op* zero = number(b, x[0], 0);
  Op* rest = b.select(is_nan(b, x[0]), x[0], zero);
  return b.select(b.lt(zero, x[0]), number(b, zero, 1), b.select(b.lt(x[0], zero), b.integer(zero->type, -1), rest));
}

Op* reciprocal(Builder& b, const Ops& x) {
  if (is_float(x[0]->dtype())) return b.apply(Kind::Div, {number(b, x[0], 1), x[0]});
  return b.select(b.eq(absolute(b, x), number(b, x[0], 1)), x[0], number(b, x[0], 0));
}

Op* truncated_remainder(Builder& b, const Ops& x) {
  if (is_float(x[0]->dtype())) return b.apply(Kind::Rem, x);
  Op* zero = number(b, x[0], 0);
  Op* floored = b.mod(x[0], x[1]);
  return b.select(b.both(b.ne(floored, zero), b.ne(b.lt(x[0], zero), b.lt(x[1], zero))), b.sub(floored, x[1]), floored);
}

// Null for an exponent that is not one of the common odd halves.
Op* half_power(Builder& b, Op* x, double exponent) {
  if (is_complex(x->dtype()) || (exponent != -1.5 && exponent != -0.5 && exponent != 1.5 && exponent != 2.5))
    return nullptr;
  // To pow, -0 and -infinity are as good as their opposites.
  x = b.select(b.eq(x, number(b, x, -INFINITY)), number(b, x, INFINITY), b.add(x, number(b, x, 0)));
  Op* root = b.apply(Kind::Sqrt, {x});
  if (exponent < 0) return b.apply(Kind::Div, {exponent == -0.5 ? number(b, x, 1) : reciprocal(b, {x}), root});
  return b.mul(exponent == 1.5 ? x : b.mul(x, x), root);
}

Op* power(Builder& b, const Ops& x) {
  const auto multiply = [&](Op* p, Op* q, Op*) { return b.mul(p, q); };
  if (!is_float(x[0]->dtype())) return integer_power(b, x[0], x[1], multiply);
  if (x[1]->is(Kind::Const)) {
    // Up to the fourth power, products stay within the error allowed to pow.
    const double exponent = ir::Constant{x[1]->dtype(), x[1]->attrs.bits}.real();
    if (exponent == 0.5) return b.apply(Kind::Sqrt, {x[0]});
    if (exponent == -1) return reciprocal(b, {x[0]});
    if (exponent == -2 && !is_complex(x[0]->dtype())) return b.mul(reciprocal(b, {x[0]}), reciprocal(b, {x[0]}));
    if (Op* product = half_power(b, x[0], exponent)) return product;
    if (exponent >= 0 && exponent <= 4 && exponent == std::trunc(exponent)) {
      return integer_power(b, x[0], b.index(static_cast<int64_t>(exponent)), multiply);
    }
  }
  return b.apply(Kind::Pow, x);
}

Op* log_add_exp(Builder& b, const Ops& x) {
  Op* gap = b.select(b.eq(x[0], x[1]), number(b, x[0], 0), b.apply(Kind::Abs, {b.sub(x[0], x[1])}));
  return b.add(b.max(x[0], x[1]), b.apply(Kind::Log1p, {b.apply(Kind::Exp, {b.apply(Kind::Neg, {gap})})}));
}

template <Kind kind, bool for_integers>
Op* against_infinity(Builder& b, const Ops& x) {
  if (!is_float(x[0]->dtype())) return b.boolean(for_integers);
  return b.apply(kind, {b.apply(Kind::Abs, x), number(b, x[0], INFINITY)});
}

Op* sign_bit(Builder& b, const Ops& x) {
  Op* zero = number(b, x[0], 0);
  if (!is_float(x[0]->dtype())) return order<Kind::Lt, false>(b, {x[0], zero});
  return b.lt(b.apply(Kind::CopySign, {number(b, zero, 1), x[0]}), zero);
}

Op* reciprocal_root(Builder& b, const Ops& x) {
  return is_complex(x[0]->dtype()) ? reciprocal(b, {b.apply(Kind::Sqrt, x)}) : b.apply(Kind::Rsqrt, x);
}

Op* to_radians(Builder& b, const Ops& x) { return b.mul(x[0], number(b, x[0], std::numbers::pi / 180)); }
Op* to_degrees(Builder& b, const Ops& x) { return b.mul(x[0], number(b, x[0], 180 / std::numbers::pi)); }

using enum Typing;
constexpr Ufunc kUfuncs[] = {
    {"add", 2, Any, or_logical<Kind::Add, Kind::Or>},
    {"subtract", 2, NotBool, plain<Kind::Sub>},
    {"multiply", 2, Any, or_logical<Kind::Mul, Kind::And>},
    {"divide", 2, Quotient, plain<Kind::Div>},
    {"floor_divide", 2, BoolAsInt, plain<Kind::FloorDiv>},
    {"remainder", 2, BoolAsInt, plain<Kind::Mod>},
    {"fmod", 2, BoolAsInt, truncated_remainder},
    {"power", 2, BoolAsInt, power},
    {"negative", 1, NotBool, plain<Kind::Neg>},
    {"positive", 1, NotBool, [](Builder&, const Ops& x) { return x[0]; }},
    {"absolute", 1, Any, absolute},
    {"fabs", 1, Float, plain<Kind::Abs>},
    {"sign", 1, NotBool, sign},
    {"square", 1, BoolAsInt, [](Builder& b, const Ops& x) { return b.mul(x[0], x[0]); }},
    {"reciprocal", 1, BoolAsInt, reciprocal},
    {"minimum", 2, Any, or_logical<Kind::Min, Kind::And>},
    {"maximum", 2, Any, or_logical<Kind::Max, Kind::Or>},
    {"fmin", 2, Any, ignoring_nan<Kind::Min, Kind::And>},
    {"fmax", 2, Any, ignoring_nan<Kind::Max, Kind::Or>},
    {"python_min", 2, Any, python_extreme<Kind::Lesser, Kind::Min, Kind::And>},
    {"python_max", 2, Any, python_extreme<Kind::Greater, Kind::Max, Kind::Or>},
    {"floor", 1, Any, on_floats<Kind::Floor>},
    {"ceil", 1, Any, on_floats<Kind::Ceil>},
    {"trunc", 1, Any, on_floats<Kind::Trunc>},
    {"rint", 1, Float, plain<Kind::Rint>},
    {"copysign", 2, Float, plain<Kind::CopySign>},
    {"sqrt", 1, Float, plain<Kind::Sqrt>},
    {"rsqrt", 1, Float, reciprocal_root},
    {"cbrt", 1, Float, plain<Kind::Cbrt>},
    {"exp", 1, Float, plain<Kind::Exp>},
    {"exp2", 1, Float, plain<Kind::Exp2>},
    {"expm1", 1, Float, plain<Kind::Expm1>},
    {"log", 1, Float, plain<Kind::Log>},
    {"log2", 1, Float, plain<Kind::Log2>},
    {"log10", 1, Float, plain<Kind::Log10>},
    {"log1p", 1, Float, plain<Kind::Log1p>},
    {"logaddexp", 2, Float, log_add_exp},
    {"sin", 1, Float, plain<Kind::Sin>},
    {"cos", 1, Float, plain<Kind::Cos>},
    {"tan", 1, Float, plain<Kind::Tan>},
    {"arcsin", 1, Float, plain<Kind::Asin>},
    {"arccos", 1, Float, plain<Kind::Acos>},
    {"arctan", 1, Float, plain<Kind::Atan>},
    {"arctan2", 2, Float, plain<Kind::Atan2>},
    {"hypot", 2, Float, plain<Kind::Hypot>},
    {"sinh", 1, Float, plain<Kind::Sinh>},
    {"cosh", 1, Float, plain<Kind::Cosh>},
    {"tanh", 1, Float, plain<Kind::Tanh>},
    {"arcsinh", 1, Float, plain<Kind::Asinh>},
    {"arccosh", 1, Float, plain<Kind::Acosh>},
    {"arctanh", 1, Float, plain<Kind::Atanh>},
    {"erf", 1, Float, plain<Kind::Erf>},
    {"erfc", 1, Float, plain<Kind::Erfc>},
    {"gamma", 1, Float, plain<Kind::Gamma>},
    {"lgamma", 1, Float, plain<Kind::LogGamma>},
    {"deg2rad", 1, Float, to_radians},
    {"radians", 1, Float, to_radians},
    {"rad2deg", 1, Float, to_degrees},
    {"degrees", 1, Float, to_degrees},
    {"bitwise_and", 2, Bits, plain<Kind::And>},
    {"bitwise_or", 2, Bits, plain<Kind::Or>},
    {"bitwise_xor", 2, Bits, plain<Kind::Xor>},
    {"invert", 1, Bits, plain<Kind::Not>},
    {"left_shift", 2, Shift, shift<Kind::Shl>},
    {"right_shift", 2, Shift, shift<Kind::Shr>},
    {"equal", 2, Test, plain<Kind::Eq>},
    {"not_equal", 2, Test, plain<Kind::Ne>},
    {"less", 2, Test, order<Kind::Lt, false>},
    {"less_equal", 2, Test, order<Kind::Le, false>},
    {"greater", 2, Test, order<Kind::Lt, true>},
    {"greater_equal", 2, Test, order<Kind::Le, true>},
    {"isnan", 1, Test, [](Builder& b, const Ops& x) { return is_nan(b, x[0]); }},
    {"isinf", 1, Test, against_infinity<Kind::Eq, false>},
    {"isfinite", 1, Test, against_infinity<Kind::Lt, true>},
    {"signbit", 1, Test, sign_bit},
    {"logical_and", 2, Logical, plain<Kind::And>},
    {"logical_or", 2, Logical, plain<Kind::Or>},
    {"logical_xor", 2, Logical, plain<Kind::Xor>},
    {"logical_not", 1, Logical, plain<Kind::Not>},
};

const Ufunc& find_ufunc(const Emitter& e, std::string_view name, size_t arity) {
  const Ufunc* found = std::ranges::find(kUfuncs, name, &Ufunc::name);
  expect(found != std::end(kUfuncs), "unknown ufunc");
  require_operands(e, name, found->arity, arity);
  return *found;
}

DType working_type(const Emitter& e, const Ufunc& function, const Values& operands) {
  const DType common = result_type(operands);
  const bool bitwise = function.typing == Bits || function.typing == Shift;
  if ((bitwise && is_float(common)) || (function.typing == NotBool && common == DType::Bool)) {
    e.refuse(fmt::format(
                 "{} is not defined for {}; {}convert the operands with astype", function.name, info(common).name,
                 bitwise ? "write a power with **, put comparisons in parentheses as in (a > 0) & (b < 1), or " : ""),
             ErrorKind::TypeError);
  }
  switch (function.typing) {
    case BoolAsInt:
    case Shift: return common == DType::Bool ? DType::I8 : common;
    case Quotient: return is_float(common) ? common : DType::F64;
    case Float: return real_type_for(operands);
    case Logical: return DType::Bool;
    default: return common;
  }
}

// NumPy compares integers by value, whatever their types.
Op* compare_integers(Builder& b, Build compare, Ops x) {
  for (size_t k = 0; k < 2; ++k) {
    Op* other = x[1 - k];
    const bool fits = x[k]->is(Kind::Const) && x[k]->dtype() == DType::Index && !is_bool(other) &&
                      ir::Constant::of_integer(other->dtype(), x[k]->attrs.bits).bits == x[k]->attrs.bits &&
                      (x[k]->attrs.bits >= 0 || is_signed(other->dtype()));
    if (fits) x[k] = b.cast(x[k], other->dtype());
  }
  if (x[0]->dtype() == x[1]->dtype()) return compare(b, x);
  const auto both_as = [&](DType dtype) { return compare(b, {b.cast(x[0], dtype), b.cast(x[1], dtype)}); };
  for (size_t k = 0; k < 2; ++k) {
    if (x[k]->dtype() != DType::U64) continue;
    Op* other = b.cast(x[1 - k], DType::I64);
    Op* if_negative = compare(b, {b.index(k == 0 ? 1 : 0), b.index(k == 0 ? 0 : 1)});
    return b.select(b.lt(other, number(b, other, 0)), if_negative, both_as(DType::U64));
  }
  if (x[0]->dtype() == DType::Index || x[1]->dtype() == DType::Index) return both_as(DType::Index);
  return both_as(promote(x[0]->dtype(), x[1]->dtype()));
}

}  // namespace

std::vector<std::string_view> ufunc_names() {
  std::vector<std::string_view> names = composite_ufunc_names();
  for (const Ufunc& function : kUfuncs) names.push_back(function.name);
  return names;
}

void require_operands(const Emitter& e, std::string_view name, size_t arity, size_t given) {
  if (arity != given) e.refuse(fmt::format("{} takes {} operand(s), not {}", name, arity, given), ErrorKind::TypeError);
}

DType real_type_for(Values operands) {
  const DType common = result_type(operands);
  if (is_float(common) || std::ranges::any_of(operands, &Value::weak)) return float_for(common);
  for (Value& operand : operands) operand.dtype = float_for(operand.dtype);
  return result_type(operands);
}

void require_number_for_builtin(const Emitter& e, std::string_view name, const Value& operand) {
  if (!name.starts_with("python_") || operand.rank() == 0) return;
  e.refuse("the builtins min and max compare numbers, not arrays; use np.minimum or np.maximum", ErrorKind::ValueError);
}

Op* integer_power(Builder& b, Op* base, Op* exponent, const std::function<Op*(Op*, Op*, Op*)>& multiply) {
  const auto constant = ir::constant_of(exponent);
  const int bits =
      constant ? static_cast<int>(std::bit_width(static_cast<uint64_t>(*constant))) : bits_of(exponent->dtype());
  Op* one = b.integer(exponent->type, 1);
  Op* result = nullptr;
  for (int bit = 0; bit < bits; ++bit) {
    if (bit > 0) base = multiply(base, base, truth(b, exponent));
    Op* is_set = truth(b, b.both(exponent, one));
    if (!ir::is_constant(is_set, 0)) {
      result = result ? b.select(is_set, multiply(result, base, is_set), result)
                      : b.select(is_set, base, number(b, base, 1));
    }
    exponent = b.apply(Kind::Shr, {exponent, one});
  }
  return result ? result : number(b, base, 1);
}

Value ufunc(Emitter& e, std::string_view name, Values operands) {
  Builder& b = e.b;
  if (const std::optional<Value> result = composite_ufunc(e, name, operands)) return *result;
  const Ufunc& function = find_ufunc(e, name, operands.size());
  for (const Value& operand : operands) require_number_for_builtin(e, name, operand);
  if (any_complex(operands)) {
    if (const std::optional<Value> result = complex_ufunc(e, name, operands)) return *result;
  }
  const bool integers = std::ranges::none_of(operands, [](const Value& operand) { return is_float(operand.dtype); });
  if (function.typing == Test && function.arity == 2 && integers) {
    return map_elements(e, std::move(operands), DType::Bool,
                        [&](const Ops& x) { return compare_integers(b, function.build, x); });
  }
  const DType dtype = working_type(e, function, operands);
  for (const Value& operand : operands) check_fits(e, operand, dtype);
  return map_elements(e, std::move(operands), function.typing == Test ? DType::Bool : dtype, [&](Ops x) {
    for (Op*& element : x) element = widen(b, element, dtype);
    if (function.build == power && is_signed(dtype)) {
      e.check(b.le(number(b, x[1], 0), x[1]), ErrorKind::ValueError,
              Message("Integers to negative integer powers are not allowed; make the base a float"));
    }
    return function.build(b, x);
  });
}

Value apply_operator(Emitter& e, std::string_view name, const Values& operands) {
  if (std::ranges::all_of(operands, &Value::weak)) return python_operator(e, name, operands);
  // An array's ** 2 is np.square, which shows only in the type that bools get.
  const bool squares = name == "power" && operands[1].dtype == DType::Index && ir::is_constant(operands[1].scalar, 2);
  return squares && operands[0].is_array() ? ufunc(e, "square", {operands[0]}) : ufunc(e, name, operands);
}

Value where(Emitter& e, const Value& condition, const Value& a, const Value& b) {
  const DType dtype = result_type({a, b});
  check_fits(e, a, dtype);
  check_fits(e, b, dtype);
  return map_elements(e, {condition, a, b}, dtype, [&](const Ops& x) {
    return e.b.select(truth(e.b, x[0]), widen(e.b, x[1], dtype), widen(e.b, x[2], dtype));
  });
}

void write_out_where(Emitter& e, const Value& out, const Value& result, const Value& mask) {
  if (mask.dtype != DType::Bool) e.refuse("`where` must be boolean; compare it with zero", ErrorKind::TypeError);
  // A result of another kind is left for write_out to refuse.
  write_out(e, out,
            where(e, mask, casts_within_kind(result.dtype, out.dtype) ? astype(e, result, out.dtype) : result, out));
}

Value clip(Emitter& e, const Value& value, const std::optional<Value>& low, const std::optional<Value>& high) {
  Value result = value;
  for (const bool is_low : {true, false}) {
    std::optional<Value> bound = is_low ? low : high;
    if (!bound) continue;
    // A Python int past the type's range bounds nothing.
    if (bound->dtype == DType::Index && is_integer(value.dtype) && bytes_of(value.dtype) < 8) {
      const int64_t end = int64_t{1} << (bits_of(value.dtype) - (is_signed(value.dtype) ? 1 : 0));
      bound->scalar = is_low ? e.b.max(bound->scalar, e.b.index(is_signed(value.dtype) ? -end : 0))
                             : e.b.min(bound->scalar, e.b.index(end - 1));
    }
    result = ufunc(e, is_low ? "maximum" : "minimum", {result, *bound});
  }
  return low || high ? result : astype(e, value, result_type({value}));
}

Value round_to(Emitter& e, const Value& value, int decimals) {
  if (is_integer(value.dtype) && decimals >= 0) return astype(e, value, result_type({value}));
  if (decimals == 0) return ufunc(e, "rint", {value});
  const Value scale = python_number(e.b.real(ir::value_type(DType::F64), std::pow(10.0, std::abs(decimals))));
  const Value whole = ufunc(e, "rint", {ufunc(e, decimals > 0 ? "multiply" : "divide", {value, scale})});
  const Value rounded = ufunc(e, decimals > 0 ? "divide" : "multiply", {whole, scale});
  return is_integer(value.dtype) ? astype(e, rounded, result_type({value})) : rounded;
}

}  // namespace tilery::frontend
