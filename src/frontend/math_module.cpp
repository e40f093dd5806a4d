#include "frontend/math_module.h"

#include "frontend/dtypes.h"
#include "frontend/formula.h"
#include "frontend/python_numbers.h"

namespace tilery::frontend {
namespace {

Formula integer_of(Emitter& e, const Value& value) {
  as_index(e, value, "this argument");
  return {e, python_int(e, value, "trunc")};
}

Value within_range(Emitter& e, const Formula& argument, const Formula& result) {
  e.check((result.apply("isfinite") | !argument.apply("isfinite")).scalar, ErrorKind::OverflowError,
          Message("math range error"));
  return python_float(e, result);
}

}  // namespace

Value math_divisor(Emitter& e, std::string_view name, const Values& integers) {
  Formula result(e, e.b.index(name == "gcd" ? 0 : 1));
  for (const Value& given : integers) {
    const Value size = apply_operator(e, "absolute", {integer_of(e, given)});
    const Formula divisor(e, python_item(e, result.apply("gcd", size)));
    result = name == "gcd" ? divisor : Formula(e, python_item(e, result.apply("floor_divide", divisor))) * size;
  }
  return result;
}

// The root in float64 is at most one too large, and never too small.
Value math_isqrt(Emitter& e, const Value& integer) {
  ir::Builder& b = e.b;
  Op* number = integer_of(e, integer).scalar;
  e.check(b.le(b.index(0), number), ErrorKind::ValueError, Message("isqrt() argument must be nonnegative"));
  Op* root = b.cast(b.apply(Kind::Sqrt, {b.cast(number, DType::F64)}), DType::I64);
  Op* too_large = b.lt(b.cast(number, DType::I64), b.mul(root, root));
  return python_number(b.cast(b.sub(root, b.cast(too_large, DType::I64)), DType::Index));
}

Value math_isclose(Emitter& e, const Value& a, const Value& b, const Value& relative, const Value& absolute) {
  const auto real = [&](const Value& value) { return Formula(e, python_float(e, value)); };
  e.check((!((real(relative) < 0) | (real(absolute) < 0))).scalar, ErrorKind::ValueError,
          Message("tolerances must be non-negative"));
  const Formula larger = real(a).apply("absolute").apply("maximum", real(b).apply("absolute"));
  const Formula gap = (real(a) - real(b)).apply("absolute");
  const Formula near = (gap <= larger * real(relative)) | (gap <= real(absolute));
  return python_bool(e, real(a).equals(real(b)) | (near & larger.apply("isfinite")));
}

Value math_gamma(Emitter& e, std::string_view name, const Value& x) {
  const Formula number(e, python_float(e, x));
  Formula is_pole = (number <= 0) & number.apply("floor").equals(number);
  if (name == "lgamma") is_pole = is_pole & number.apply("isfinite");
  e.check((!is_pole).scalar, ErrorKind::ValueError, Message("math domain error"));
  return within_range(e, number, number.apply(name));
}

Value math_ldexp(Emitter& e, const Value& x, const Value& exponent) {
  const Formula number(e, python_float(e, x));
  return within_range(e, number, number.apply("ldexp", integer_of(e, exponent)));
}

}  // namespace tilery::frontend
