#include "frontend/statistics.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "frontend/arrays.h"
#include "frontend/complex.h"
#include "frontend/dtypes.h"
#include "frontend/einsum.h"
#include "frontend/formula.h"
#include "frontend/joining.h"
#include "frontend/python_numbers.h"
#include "frontend/reshaping.h"
#include "frontend/views.h"
#include "ir/fold.h"

namespace tilery::frontend {
namespace {

struct Reducer {
  std::string_view function;
  Kind combiner;  // On numbers; None if it is made of others.
  Kind on_bools;
  std::optional<double> identity;  // As NumPy has it.
};

// Those that may be applied in any order.
constexpr Reducer kReducers[] = {
    {"add", Kind::Add, Kind::Or, 0},
    {"multiply", Kind::Mul, Kind::And, 1},
    {"minimum", Kind::Min, Kind::And, {}},
    {"maximum", Kind::Max, Kind::Or, {}},
    {"fmin", Kind::Min, Kind::And, {}},
    {"fmax", Kind::Max, Kind::Or, {}},
    {"bitwise_and", Kind::And, Kind::And, -1},
    {"bitwise_or", Kind::Or, Kind::Or, 0},
    {"bitwise_xor", Kind::Xor, Kind::Xor, 0},
    {"logical_and", Kind::And, Kind::And, 1},
    {"logical_or", Kind::Or, Kind::Or, 0},
    {"logical_xor", Kind::Xor, Kind::Xor, 0},
    {"logaddexp", Kind::None, Kind::None, -INFINITY},
    {"logaddexp2", Kind::None, Kind::None, -INFINITY},
    {"hypot", Kind::None, Kind::None, 0},
    {"gcd", Kind::None, Kind::None, 0},
};

std::vector<int> axes_of(const Emitter& e, const Value& value, const Over& over) {
  std::vector<int> axes(value.rank());
  std::iota(axes.begin(), axes.end(), 0);
  if (over.axes) axes = *over.axes;
  for (int& axis : axes) axis = normalise_axis(e, axis, value.rank());
  std::ranges::sort(axes);
  return axes;
}

Op* count_of(Emitter& e, const Value& value, const Over& over) {
  Op* count = e.b.index(1);
  for (const int axis : axes_of(e, value, over)) count = e.b.mul(count, value.axes[axis].extent);
  return count;
}

Value with_kept_axes(Emitter& e, Value result, const Value& value, const Over& over) {
  if (!over.keepdims) return result;
  for (const int axis : axes_of(e, value, over)) result = expand_dims(e, result, axis);
  return result;
}

Formula mask_for(Emitter& e, const Value& mask, const Value& value) {
  if (mask.dtype != DType::Bool) e.refuse("`where` must be boolean; compare it with zero", ErrorKind::TypeError);
  return {e, broadcast_view(e, mask, value.shape())};
}

Value number_as(Emitter& e, double number, DType dtype) {
  const ir::Type type = ir::value_type(compute_type(dtype));
  return numpy_scalar(is_float(dtype) ? e.b.real(type, number) : e.b.integer(type, static_cast<int64_t>(number)),
                      dtype);
}

Value identity_of(Emitter& e, Kind combiner, DType dtype) {
  return numpy_scalar(e.b.constant(ir::identity(combiner, compute_type(dtype))), dtype);
}

// The type that a ufunc keeps while it reduces.
DType running_type(Emitter& e, std::string_view function, DType own, bool widens) {
  if (widens && !is_float(own) && (function == "add" || function == "multiply"))
    return is_unsigned(own) ? DType::U64 : DType::I64;
  const Value one = number_as(e, 1, own);
  const DType result = ufunc(e, function, {one, one}).dtype;
  if (result == DType::Bool && own != DType::Bool && !function.starts_with("logical"))
    e.refuse(fmt::format("{} cannot reduce {}; convert with astype", function, info(own).name), ErrorKind::TypeError);
  return result;
}

// Sums of exponentials and of squares, scaled by the largest term so that none overflows.
Value reduce_scaled(Emitter& e, std::string_view function, const Formula& terms, const Over& over) {
  const bool squares = function == "hypot";
  const Formula sizes = squares ? terms.apply("absolute") : terms;
  const Formula largest(e, combine(e, Kind::Max, sizes, {over.axes, true}, terms.dtype));
  const Formula usable = squares ? largest.apply("isfinite") & !largest.equals(0) : largest.apply("isfinite");
  const Formula scale = usable.choose(largest, squares ? 1 : 0);
  const bool binary = function == "logaddexp2";
  const Formula parts = squares ? (sizes / scale).apply("square") : (terms - scale).apply(binary ? "exp2" : "exp");
  const Formula sum(e, reduce(e, "sum", parts, {over.axes, true}));
  Formula result = squares ? sum.apply("sqrt") * scale : sum.apply(binary ? "log2" : "log") + scale;
  // An infinite side makes a hypotenuse infinite, even beside a NaN.
  if (squares) result = Formula(e, reduce(e, "any", terms.apply("isinf"), {over.axes, true})).choose(INFINITY, result);
  const Value kept = over.keepdims ? Value(result) : squeeze(e, result, axes_of(e, terms, over));
  return kept.rank() == 0 ? only_element(e, kept) : kept;
}

// Applies a function to the terms one after another, from `start` or else from the first.
Value reduce_in_order(Emitter& e, std::string_view function, const Value& value, const Over& over,
                      const std::optional<Value>& start, const std::optional<Value>& mask) {
  ir::Builder& b = e.b;
  const std::vector<int> axes = axes_of(e, value, over);
  std::vector<int> front(axes.size());
  std::iota(front.begin(), front.end(), 0);
  const Value terms = move_axes(e, value, axes, front);
  const Ops shape = terms.shape();
  const Ops reduced(shape.begin(), shape.begin() + std::ssize(axes));
  const Ops kept(shape.begin() + std::ssize(axes), shape.end());
  const auto element = [&](const Ops& outer) {
    const auto at = [&](const Value& array, Op* step) {
      Ops index = index_at(b, step, reduced);
      index.insert(index.end(), outer.begin(), outer.end());
      return e.load(move_axes(e, array, axes, front), index);
    };
    const int64_t skipped = start ? 0 : 1;
    Op* total = b.var_holding(start ? start->scalar : at(value, b.index(0)));
    b.loop(b.add(b.product(reduced), -skipped), ir::Mode::Serial, [&](Op* k) {
      Op* old = b.load(total);
      Op* next =
          ufunc(e, function, {numpy_scalar(old, value.dtype), numpy_scalar(at(value, b.add(k, skipped)), value.dtype)})
              .scalar;
      b.store(total, mask ? b.select(at(*mask, k), next, old) : next);
    });
    return b.load(total);
  };
  return with_kept_axes(
      e, kept.empty() ? numpy_scalar(element({}), value.dtype) : e.generate(value.dtype, kept, element), value, over);
}

Value reduce_in_any_order(Emitter& e, const Reducer& reducer, Formula terms, const Over& over,
                          std::optional<Formula> mask) {
  const DType dtype = terms.dtype;
  if (reducer.combiner == Kind::None) {
    if (mask) terms = mask->choose(terms, reducer.identity.value_or(0));
    return reduce_scaled(e, reducer.function, terms, over);
  }
  const Kind combiner = dtype == DType::Bool ? reducer.on_bools : reducer.combiner;
  const bool skips_nan = reducer.function.starts_with('f') && is_float(dtype);
  if (skips_nan) mask = mask ? *mask & terms.equals(terms) : terms.equals(terms);
  if (mask) terms = mask->choose(terms, identity_of(e, combiner, dtype));
  const Value result = combine(e, combiner, terms, over, dtype);
  return skips_nan ? Formula(e, reduce(e, "any", *mask, over)).choose(result, NAN) : result;
}

Formula count_where(Emitter& e, const Value& mask, const Over& over, DType dtype) {
  return {e, astype(e, reduce(e, "sum", mask, over), is_float(dtype) ? compute_type(part_type(dtype)) : DType::F64)};
}

Value as_variables(Emitter& e, const Value& observations, bool by_rows) {
  if (observations.rank() > 2) e.refuse("observations have at most 2 dimensions", ErrorKind::ValueError);
  return by_rows || observations.rank() < 2 ? at_least(e, observations, 2) : reverse_axes(e, observations);
}

Value covariance_matrix(Emitter& e, const Values& observations, bool by_rows, const Value& ddof) {
  Values parts;
  for (const Value& part : observations) parts.push_back(as_variables(e, part, by_rows));
  const DType dtype = promote(result_type(parts), DType::F64);
  const Formula x(e, parts.size() == 1 ? astype(e, parts[0], dtype) : concatenate(e, parts, 0, dtype));
  const Formula deviations = x - mean(e, x, {std::vector{1}, true}, {});
  const Formula freedom = (Formula(e, x.axes[1].extent) - ddof).apply("maximum", 0);
  return Formula(e, matmul(e, deviations, reverse_axes(e, conjugated(e, deviations)))) / freedom;
}

}  // namespace

Value reduce_by(Emitter& e, std::string_view function, const Value& value, const Over& over, std::optional<DType> dtype,
                const std::optional<Value>& initial, const std::optional<Value>& given_mask) {
  const Reducer* found = std::ranges::find(kReducers, function, &Reducer::function);
  const Reducer reducer = found == std::end(kReducers) ? Reducer{function, Kind::None, Kind::None, {}} : *found;
  if (found == std::end(kReducers) && axes_of(e, value, over).size() > 1)
    e.refuse(fmt::format("{} is not reorderable, so it reduces at most one axis", function), ErrorKind::ValueError);
  const DType type = running_type(e, function, dtype.value_or(result_type({value})), !dtype);
  if (!initial && !reducer.identity) {
    if (given_mask)
      e.refuse(fmt::format("{} has no identity, so `where` needs `initial`", function), ErrorKind::ValueError);
    if (Op* any = e.b.lt(e.b.index(0), count_of(e, value, over)); !e.known(any)) {
      e.check(any, ErrorKind::ValueError,
              Message("an array of shape ") << value.shape() << " has no " << function << " along an empty axis");
    }
  }
  const Formula terms(e, value.dtype == type && !value.weak ? value : astype(e, value, type));
  const std::optional<Formula> mask = given_mask ? std::optional(mask_for(e, *given_mask, value)) : std::nullopt;
  std::optional<Value> start = initial ? std::optional(astype(e, only_element(e, *initial), type)) : std::nullopt;
  if (reducer.combiner == Kind::None && (found == std::end(kReducers) || !is_float(type))) {
    if (!start && reducer.identity) start = number_as(e, *reducer.identity, type);
    return reduce_in_order(e, function, terms, over, start, mask);
  }
  const Value result = reduce_in_any_order(e, reducer, terms, over, mask);
  return start ? ufunc(e, function, {*start, result}) : result;
}

Value mean_where(Emitter& e, const Value& value, const Over& over, std::optional<DType> dtype, const Value& mask) {
  const DType type = dtype.value_or(is_float(value.dtype) ? value.dtype : DType::F64);
  const Formula sum(e, reduce_by(e, "add", value, over, type, {}, mask));
  return astype(e, sum / count_where(e, mask_for(e, mask, value), over, type), type);
}

Value variance_where(Emitter& e, const Value& value, const Over& over, std::optional<DType> dtype, const Value& ddof,
                     const Value& mask, bool needs_freedom) {
  const Formula deviation = Formula(e, value) - mean_where(e, value, {over.axes, true}, dtype, mask);
  const Formula sum(e, reduce_by(e, "add", squared_size(e, deviation), over, dtype, {}, mask));
  const Formula freedom = (count_where(e, mask_for(e, mask, value), over, sum.dtype) - ddof).apply("maximum", 0);
  return astype(e, needs_freedom ? freedom.equals(0).choose(NAN, sum / freedom) : sum / freedom, sum.dtype);
}

Value find_extreme_number(Emitter& e, std::string_view name, const Value& value, const Over& over) {
  if (!is_float(value.dtype)) return find_extreme(e, name, value, over);
  const Formula missing = Formula(e, value).apply("isnan");
  const Value none = reduce(e, "any", reduce(e, "all", missing, over), {});
  e.check(e.b.invert(none.scalar), ErrorKind::ValueError, Message("All-NaN slice encountered"));
  return find_extreme(e, name, missing.choose(name == "min" ? INFINITY : -INFINITY, value), over);
}

Values weighted_average(Emitter& e, const Value& value, const Over& over, const std::optional<Value>& given) {
  const auto beside = [&](const Value& result, const Value& total) {
    return Values{result,
                  result.rank() == 0 ? astype(e, total, result.dtype) : full(e, result.shape(), total, result.dtype)};
  };
  if (!given) return beside(mean(e, value, over, {}), python_number(count_of(e, value, over)));
  Value weights = as_array(e, *given);
  std::vector<int> places = axes_of(e, value, {});
  if (weights.rank() != value.rank()) {
    if (!over.axes) e.refuse("give an axis where the weights' shape is not the array's", ErrorKind::TypeError);
    if (weights.axes.size() != over.axes->size())
      e.refuse("the weights need one dimension for each axis", ErrorKind::ValueError);
    places = *over.axes;
    std::vector<int> own(places.size());
    std::iota(own.begin(), own.end(), -weights.rank());
    weights = move_axes(e, with_rank(e, weights, value.rank()), own, places);
  }
  for (const int axis : axes_of(e, value, {places})) {
    same_extent(e, weights.axes[axis].extent, value.axes[axis].extent,
                Message("weights of shape ") << given->shape() << " do not fit shape " << value.shape());
  }
  const DType common = result_type({value, weights});
  const DType dtype = is_float(value.dtype) ? common : promote(common, DType::F64);
  const Formula total(e, reduce(e, "sum", weights, over, dtype));
  e.check(reduce(e, "all", total, {}).scalar, ErrorKind::ZeroDivisionError, Message("the weights sum to zero"));
  return beside(Formula(e, reduce(e, "sum", Formula(e, astype(e, value, dtype)) * weights, over)) / total, total);
}

Value covariance(Emitter& e, const Values& observations, bool by_rows, const Value& ddof) {
  return squeeze(e, covariance_matrix(e, observations, by_rows, ddof), {});
}

Value correlation(Emitter& e, const Values& observations, bool by_rows) {
  const Formula matrix(e, covariance_matrix(e, observations, by_rows, python_whole(e, 1)));
  const Formula spread = Formula(e, real_of(e, diagonal_view(e, matrix, python_whole(e, 0), 0, 1))).apply("sqrt");
  Value result = matrix / expand_dims(e, spread, 1) / spread;
  if (!is_complex(result.dtype)) result = clip(e, result, python_whole(e, -1), python_whole(e, 1));
  result = squeeze(e, result, {});
  return result.rank() == 0 ? only_element(e, result) : result;
}

}  // namespace tilery::frontend
