#include "tilery/functions.h"

#include <algorithm>

#include "builder/recording.h"
#include "frontend/arguments.h"
#include "frontend/arrays.h"
#include "frontend/linalg.h"
#include "frontend/reshaping.h"
#include "frontend/scans.h"
#include "frontend/sorting.h"
#include "frontend/ufuncs.h"
#include "frontend/views.h"

namespace ty {

namespace frontend = tilery::frontend;

namespace {

// Calls a function of the front end, with Values as its own.
template <class Function, class... Given>
Value record(Function function, const Given&... given) {
  detail::Recording& r = detail::Recording::current();
  const auto own = [&]<class T>(const T& argument) {
    if constexpr (std::is_same_v<T, Value> || std::is_same_v<T, Values>) {
      return r[argument];
    } else {
      return argument;
    }
  };
  return r.wrap(function(r.e, own(given)...));
}

frontend::Ops extents(const Values& shape) {
  detail::Recording& r = detail::Recording::current();
  return frontend::as_shape(r.e, r[shape]);
}

void require_among(const std::vector<std::string_view>& names, std::string_view name) {
  if (std::ranges::find(names, name) == names.end())
    detail::Recording::current().e.refuse("there is no function '" + std::string(name) + "'; see docs/cpp.md");
}

}  // namespace

Value ufunc(std::string_view name, const Values& operands) {
  require_among(frontend::ufunc_names(), name);
  // Sizes stay ints under operators, as Python's do.
  static const std::vector<std::string_view> operators = {
      "add",       "subtract",    "multiply",   "divide",      "floor_divide", "remainder",   "negative",
      "invert",    "bitwise_and", "bitwise_or", "bitwise_xor", "left_shift",   "right_shift", "equal",
      "not_equal", "less",        "less_equal", "greater",     "greater_equal"};
  return std::ranges::count(operators, name) > 0 ? record(frontend::apply_operator, name, operands)
                                                 : record(frontend::ufunc, name, operands);
}

Value reduce(std::string_view name, const Value& x, Over over) {
  require_among({"sum", "prod", "min", "max", "any", "all", "mean", "var", "argmin", "argmax"}, name);
  const frontend::Over axes{over.axis ? std::optional(std::vector{*over.axis}) : std::nullopt, over.keepdims};
  if (name == "mean") return record(frontend::mean, x, axes, std::nullopt);
  if (name == "var") return record(frontend::variance, x, axes, std::nullopt, Value(0));
  if (name.starts_with("arg")) return record(frontend::find_extreme, name.substr(3), x, axes);
  return record(frontend::reduce, name, x, axes, std::nullopt);
}

Value where(const Value& condition, const Value& x, const Value& y) { return record(frontend::where, condition, x, y); }
Value matmul(const Value& x, const Value& y) { return record(frontend::matmul, x, y); }
Value transpose(const Value& x, int first, int second) { return record(frontend::swap_axes, x, first, second); }
Value reshape(const Value& x, const Values& shape) { return record(frontend::reshape, x, shape); }
Value stack(const Values& parts, int axis) { return record(frontend::stack, parts, axis, std::nullopt); }
Value cumsum(const Value& x, int axis) {
  return record(frontend::running, std::string_view("add"), x, axis, std::nullopt);
}
Value sort(const Value& x, int axis) { return record(frontend::sort, x, axis, false); }
Value arange(const Value& stop) { return record(frontend::arange, Value(0), stop, Value(1), std::nullopt); }
Value det(const Value& matrices) { return record(frontend::det, matrices); }
Value inv(const Value& matrices) { return record(frontend::inv, matrices); }
Value solve(const Value& matrices, const Value& right) { return record(frontend::solve, matrices, right); }
Value constant(const Value& number) {
  return record(frontend::specialise, number, std::string_view("the argument of ty::constant"));
}

Value detail::astype(const Value& x, DType dtype) { return record(frontend::astype, x, native(dtype)); }

Value detail::filled(const Values& shape, const Value* fill, DType dtype) {
  return fill ? record(frontend::full, extents(shape), *fill, native(dtype))
              : record(frontend::empty, extents(shape), native(dtype), std::vector<int64_t>());
}

Value detail::eye(const Value& size, DType dtype) {
  return record(frontend::eye, extents({size, size}), Value(0), native(dtype));
}

}  // namespace ty
