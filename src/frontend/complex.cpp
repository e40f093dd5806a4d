#include "frontend/complex.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "frontend/arrays.h"
#include "frontend/dtypes.h"
#include "frontend/ufuncs.h"
#include "frontend/views.h"
#include "ir/complex.h"

namespace tilery::frontend {
namespace {

bool among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

bool is_as_for_reals(std::string_view name) {
  return name.starts_with("logical_") || name.starts_with("python_") ||
         among(name,
               {"add",     "subtract",      "multiply", "divide",  "power",  "float_power", "negative", "positive",
                "square",  "reciprocal",    "minimum",  "maximum", "fmin",   "fmax",        "rint",     "sqrt",
                "rsqrt",   "exp",           "exp2",     "expm1",   "log",    "log2",        "log10",    "log1p",
                "sin",     "cos",           "tan",      "arcsin",  "arccos", "arctan",      "sinh",     "cosh",
                "tanh",    "arcsinh",       "arccosh",  "arctanh", "equal",  "not_equal",   "less",     "less_equal",
                "greater", "greater_equal", "isnan"});
}

Op* modulus(ir::Builder& b, Op* z) { return real_part(b, b.apply(Kind::Abs, {z})); }

// Compares each part's size with infinity.
Op* against_infinity(ir::Builder& b, Kind comparison, Kind join, Op* z) {
  const auto test = [&](Op* x) { return b.apply(comparison, {b.apply(Kind::Abs, {x}), b.real(x->type, INFINITY)}); };
  return b.apply(join, {test(real_part(b, z)), test(imaginary_part(b, z))});
}

Op* is_infinite(ir::Builder& b, Op* z) { return against_infinity(b, Kind::Eq, Kind::Or, z); }
Op* is_finite(ir::Builder& b, Op* z) { return against_infinity(b, Kind::Lt, Kind::And, z); }

// z / |z|. One infinite part gives the direction of its axis, and two give none.
Op* direction(ir::Builder& b, Op* z) {
  Op* size = modulus(b, z);
  const auto number = [&](double value) { return b.real(size->type, value); };
  const auto unit = [&](Op* x) {
    Op* on_axis = b.select(b.eq(b.apply(Kind::Abs, {x}), size), b.apply(Kind::CopySign, {number(1), x}), number(0));
    Op* usual = b.select(is_infinite(b, z), on_axis, b.apply(Kind::Div, {x, size}));
    Op* signed_or_not = b.select(against_infinity(b, Kind::Eq, Kind::And, z), number(NAN), usual);
    return b.select(b.eq(size, number(0)), number(0), signed_or_not);
  };
  return make_complex(b, unit(real_part(b, z)), unit(imaginary_part(b, z)));
}

Value map_one(Emitter& e, const Value& value, DType dtype, Op* (*function)(ir::Builder&, Op*)) {
  return map_elements(e, {value}, dtype, [&](const Ops& x) { return function(e.b, x[0]); });
}

Value part_of(Emitter& e, Value value, Part part) {
  value.dtype = part_type(value.dtype);
  if (value.is_array()) {
    value.part = part;
  } else {
    value.scalar = part == Part::Real ? real_part(e.b, value.scalar) : imaginary_part(e.b, value.scalar);
  }
  return value;
}

}  // namespace

bool any_complex(const Values& values) { return std::ranges::any_of(values, is_complex, &Value::dtype); }

Value real_of(Emitter& e, const Value& value) {
  if (value.weak && value.dtype == DType::Bool) return python_number(e.b.cast(value.scalar, DType::Index));
  return is_complex(value.dtype) ? part_of(e, value, Part::Real) : value;
}

Value imaginary_of(Emitter& e, const Value& value) {
  if (is_complex(value.dtype)) return part_of(e, value, Part::Imaginary);
  if (!value.is_array()) return part_of(e, real_of(e, value), Part::Imaginary);
  Value zeros = full(e, value.shape(), python_number(e.b.boolean(false)), value.dtype);
  zeros.read_only = true;
  return zeros;
}

Value conjugate(Emitter& e, const Value& value) {
  const DType dtype = result_type({value});
  if (is_complex(dtype)) return map_one(e, value, dtype, ir::conjugate);
  return astype(e, value, dtype == DType::Bool ? DType::I8 : dtype);
}

Value angle(Emitter& e, const Value& value) {
  const Value imaginary = is_complex(value.dtype) ? imaginary_of(e, value) : python_number(e.b.index(0));
  return ufunc(e, "arctan2", {imaginary, real_of(e, value)});
}

Value squared_size(Emitter& e, const Value& value) {
  if (!is_complex(value.dtype)) return ufunc(e, "square", {value});
  return map_one(e, value, part_type(value.dtype), [](ir::Builder& b, Op* z) {
    Op* x = real_part(b, z);
    Op* y = imaginary_part(b, z);
    return b.add(b.mul(x, x), b.mul(y, y));
  });
}

Value join_parts(Emitter& e, const Value& real, const Value& imaginary) {
  Op* z = make_complex(e.b, real.scalar, imaginary.scalar);
  return {.dtype = z->dtype(), .weak = real.weak, .scalar = z};
}

std::optional<Value> complex_ufunc(Emitter& e, std::string_view name, const Values& operands) {
  const Value& z = operands[0];
  if (is_as_for_reals(name)) return std::nullopt;
  if (name == "absolute") return map_one(e, z, part_type(z.dtype), modulus);
  if (name == "conjugate") return conjugate(e, z);
  if (name == "sign") return map_one(e, z, z.dtype, direction);
  if (name == "isinf") return map_one(e, z, DType::Bool, is_infinite);
  if (name == "isfinite") return map_one(e, z, DType::Bool, is_finite);
  e.refuse(fmt::format("{} is not defined for complex numbers; apply it to .real, .imag or abs()", name),
           ErrorKind::TypeError);
}

Value python_complex(Emitter& e, const Value& real, const std::optional<Value>& imaginary) {
  ir::Builder& b = e.b;
  const auto number = [&](const Value& value) { return b.cast(only_element(e, value).scalar, DType::C128); };
  Op* first = number(real);
  if (!imaginary) return python_number(first);
  // first + second * 1j, in which the imaginary part of a real number counts for nothing, not even a zero.
  Op* second = number(*imaginary);
  Op* x = b.sub(real_part(b, first), imaginary_part(b, second));
  Op* y = is_complex(real.dtype) ? b.add(imaginary_part(b, first), real_part(b, second)) : real_part(b, second);
  return python_number(make_complex(b, x, y));
}

Value python_complex_operator(Emitter& e, std::string_view name, const Values& operands) {
  ir::Builder& b = e.b;
  if (!among(name, {"add", "subtract", "multiply", "divide", "power", "negative", "positive", "absolute", "equal",
                    "not_equal", "logical_not"})) {
    e.refuse(fmt::format("{} is not defined for Python's complex numbers; apply it to .real, .imag or abs()", name),
             ErrorKind::TypeError);
  }
  Op* z = b.cast(operands[0].scalar, DType::C128);
  Op* w = b.cast(operands.back().scalar, DType::C128);
  Op* result = ufunc(e, name, operands).scalar;
  if (name == "divide") e.check(truth(b, w), ErrorKind::ZeroDivisionError, Message("complex division by zero"));
  if (name == "power") {
    Op* zero = b.real(ir::value_type(DType::F64), 0);
    Op* is_pole = b.either(b.lt(real_part(b, w), zero), truth(b, imaginary_part(b, w)));
    e.check(b.either(truth(b, z), b.invert(is_pole)), ErrorKind::ZeroDivisionError,
            Message("zero cannot be raised to a negative or complex power"));
    e.check(b.invert(is_infinite(b, result)), ErrorKind::OverflowError,
            Message("the result of ** is too large for a complex number"));
  }
  if (name == "absolute") {
    e.check(b.invert(b.both(is_finite(b, z), is_infinite(b, result))), ErrorKind::OverflowError,
            Message("absolute value too large"));
  }
  return python_number(result);
}

Value cmath_function(Emitter& e, std::string_view name, const Value& operand) {
  ir::Builder& b = e.b;
  const Value z = python_complex(e, operand, std::nullopt);
  Op* result = ufunc(e, name, {z}).scalar;
  const bool has_pole = among(name, {"log", "log10", "arctan", "arctanh"});
  if (has_pole || among(name, {"exp", "sin", "cos", "sinh", "cosh"})) {
    e.check(b.invert(b.both(is_finite(b, z.scalar), is_infinite(b, result))),
            has_pole ? ErrorKind::ValueError : ErrorKind::OverflowError,
            Message(has_pole ? "math domain error" : "math range error"));
  }
  if (among(name, {"exp", "sin", "cos", "tan", "sinh", "cosh", "tanh"})) {
    e.check(b.either(b.ne(z.scalar, z.scalar), b.eq(result, result)), ErrorKind::ValueError,
            Message("math domain error"));
  }
  return python_number(result);
}

}  // namespace tilery::frontend
