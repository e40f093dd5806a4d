// NumPy's functions, for a kernel's function to call.
#pragma once

#include "tilery/value.h"

namespace ty {

using Values = std::vector<Value>;

// Any ufunc that kernels support, by NumPy's name.
TILERY_API Value ufunc(std::string_view name, const Values& operands);

#define TILERY_UNARY(function, name) \
  inline Value function(const Value& x) { return ufunc(name, {x}); }
#define TILERY_BINARY(function, name) \
  inline Value function(const Value& x, const Value& y) { return ufunc(name, {x, y}); }
// clang-format off
TILERY_UNARY(operator-, "negative") TILERY_UNARY(operator~, "invert") TILERY_UNARY(operator!, "logical_not")
TILERY_UNARY(abs, "absolute") TILERY_UNARY(floor, "floor") TILERY_UNARY(ceil, "ceil")
TILERY_UNARY(sqrt, "sqrt") TILERY_UNARY(rsqrt, "rsqrt") TILERY_UNARY(exp, "exp") TILERY_UNARY(log, "log")
TILERY_UNARY(sin, "sin") TILERY_UNARY(cos, "cos") TILERY_UNARY(tanh, "tanh") TILERY_UNARY(erf, "erf")
TILERY_BINARY(operator+, "add") TILERY_BINARY(operator-, "subtract") TILERY_BINARY(operator*, "multiply")
TILERY_BINARY(operator/, "divide") TILERY_BINARY(operator%, "remainder") TILERY_BINARY(floor_divide, "floor_divide")
TILERY_BINARY(operator&, "bitwise_and") TILERY_BINARY(operator|, "bitwise_or") TILERY_BINARY(operator^, "bitwise_xor")
TILERY_BINARY(operator<<, "left_shift") TILERY_BINARY(operator>>, "right_shift")
TILERY_BINARY(operator==, "equal") TILERY_BINARY(operator!=, "not_equal")
TILERY_BINARY(operator<, "less") TILERY_BINARY(operator<=, "less_equal")
TILERY_BINARY(operator>, "greater") TILERY_BINARY(operator>=, "greater_equal")
TILERY_BINARY(power, "power") TILERY_BINARY(minimum, "minimum") TILERY_BINARY(maximum, "maximum")
// clang-format on
#undef TILERY_UNARY
#undef TILERY_BINARY

                                                    struct Over {
  std::optional<int> axis{};  // All, if there is none.
  bool keepdims = false;
};

// `name` is sum, prod, min, max, any, all, mean, var, argmin or argmax.
TILERY_API Value reduce(std::string_view name, const Value& x, Over over = {});
inline Value sum(const Value& x, Over over = {}) { return reduce("sum", x, over); }
inline Value min(const Value& x, Over over = {}) { return reduce("min", x, over); }
inline Value max(const Value& x, Over over = {}) { return reduce("max", x, over); }
inline Value mean(const Value& x, Over over = {}) { return reduce("mean", x, over); }

TILERY_API Value where(const Value& condition, const Value& x, const Value& y);
TILERY_API Value matmul(const Value& x, const Value& y);
TILERY_API Value transpose(const Value& x, int first = -2, int second = -1);
TILERY_API Value reshape(const Value& x, const Values& shape);
TILERY_API Value stack(const Values& parts, int axis = 0);
TILERY_API Value cumsum(const Value& x, int axis = -1);
TILERY_API Value sort(const Value& x, int axis = -1);
TILERY_API Value arange(const Value& stop);
TILERY_API Value det(const Value& matrices);
TILERY_API Value inv(const Value& matrices);
TILERY_API Value solve(const Value& matrices, const Value& right);
// Specialises the kernel on a size or numeric argument, as ty.static does.
TILERY_API Value constant(const Value& number);

namespace detail {
TILERY_API Value astype(const Value& x, DType dtype);
TILERY_API Value filled(const Values& shape, const Value* fill, DType dtype);
TILERY_API Value eye(const Value& size, DType dtype);
}  // namespace detail

template <class T>
Value astype(const Value& x) {
  return detail::astype(x, dtype_of<T>());
}
template <class T>
Value empty(const Values& shape) {
  return detail::filled(shape, nullptr, dtype_of<T>());
}
template <class T>
Value full(const Values& shape, const Value& fill) {
  return detail::filled(shape, &fill, dtype_of<T>());
}
template <class T>
Value zeros(const Values& shape) {
  return full<T>(shape, 0);
}
template <class T>
Value eye(const Value& size) {
  return detail::eye(size, dtype_of<T>());
}

}  // namespace ty
