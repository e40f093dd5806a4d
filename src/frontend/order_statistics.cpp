// Quantiles and distinct values, from sorted rows.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "frontend/arrays.h"
#include "frontend/dtypes.h"
#include "frontend/masks.h"
#include "frontend/reshaping.h"
#include "frontend/rows.h"
#include "frontend/scans.h"
#include "frontend/sorting.h"
#include "frontend/ufuncs.h"
#include "frontend/views.h"

namespace tilery::frontend {
namespace {

// A quantile lies between two ranks, `weight` of the way to the second.
struct Between {
  Op* low;
  Op* high;
  Op* weight;
};

Between locate(ir::Builder& b, Op* count, Op* q, std::string_view method) {
  Op* last = b.max(b.add(count, -1), b.index(0));
  Op* rank = b.rounded_alone(b.mul(b.cast(last, q->dtype()), q));
  if (method == "lower") rank = b.apply(Kind::Floor, {rank});
  if (method == "higher") rank = b.apply(Kind::Ceil, {rank});
  if (method == "nearest") rank = b.apply(Kind::Rint, {rank});
  Op* floor = b.apply(Kind::Floor, {rank});
  Op* weight = b.sub(rank, floor);
  if (method == "midpoint") weight = b.select(b.eq(rank, floor), weight, b.real(weight->type, 0.5));
  const auto clipped = [&](Op* position) { return b.min(b.max(position, b.index(0)), last); };
  Op* low = clipped(b.cast(floor, DType::Index));
  return {low, clipped(method == "median" ? b.cast(b.apply(Kind::Ceil, {rank}), DType::Index) : b.add(low, 1)), weight};
}

// From the nearer end, as NumPy does, so that both ends are exact. It too rounds the gap to the elements' own type.
Op* interpolate(ir::Builder& b, Op* low, Op* high, Op* weight, DType own) {
  Op* gap = b.sub(high, low);
  if (is_float(own)) gap = b.cast(widen(b, gap, own), gap->dtype());
  return b.select(b.le(b.real(weight->type, 0.5), weight),
                  b.sub(high, b.mul(gap, b.sub(b.real(weight->type, 1), weight))), b.add(low, b.mul(gap, weight)));
}

void check_quantiles(Emitter& e, const Value& q) {
  const auto in_range = [&](const Ops& x) {
    return e.b.both(e.b.le(e.b.integer(x[0]->type, 0), x[0]), e.b.le(x[0], e.b.integer(x[0]->type, 1)));
  };
  e.check(reduce(e, "all", map_elements(e, {q}, DType::Bool, in_range), {}).scalar, ErrorKind::ValueError,
          Message("quantiles must be in the range [0, 1], and percentiles in [0, 100]"));
}

}  // namespace

Value quantile(Emitter& e, const Value& value, const Value& q, const Over& over, std::string_view method,
               bool skips_nan) {
  ir::Builder& b = e.b;
  const bool picks = method == "lower" || method == "higher" || method == "nearest";
  if (!picks && method != "linear" && method != "midpoint" && method != "median")
    e.refuse(fmt::format("method '{}' is not supported in a kernel; use linear, lower, higher, midpoint or nearest",
                         method));
  require_real(e, value, "a quantile");
  require_real(e, q, "a quantile");
  const Value fractions = is_float(q.dtype) ? q : astype(e, q, DType::F64);
  check_quantiles(e, fractions);
  const DType dtype = picks ? result_type({value}) : result_type({value, fractions});
  const Value rows = reduced_axes_last(e, value, over);
  Op* length = rows.axes.back().extent;
  if (picks) e.check(b.lt(b.index(0), length), ErrorKind::IndexError, Message("an empty axis has no quantile"));

  const Over last_axis{std::vector{-1}};
  const Value nans = reduce(e, "sum", ufunc(e, "isnan", {rows}), last_axis, counter_for(length));
  Value sorted;
  if (q.rank() == 0 && !skips_nan) {
    const Between needed = locate(b, length, e.load(fractions), method);
    sorted = sort_between(e, rows, -1, needed.low, b.add(needed.high, 1));
  } else {
    sorted = sort(e, rows, -1, false);
  }

  Ops shape = q.shape();
  for (int axis = 0; axis + 1 < rows.rank(); ++axis) shape.push_back(rows.axes[axis].extent);
  const auto element = [&](const Ops& index) {
    const Ops row(index.begin() + q.rank(), index.end());
    Op* missing = is_float(value.dtype) ? b.cast(e.load(nans, row), DType::Index) : b.index(0);
    Op* count = skips_nan ? b.sub(length, missing) : length;
    const Between between = locate(b, count, e.load(fractions, {index.begin(), index.begin() + q.rank()}), method);
    const auto ranked = [&](Op* position) {
      Ops at = row;
      at.push_back(position);
      return widen(b, e.load(sorted, at), dtype);
    };
    Op* result = ranked(between.low);
    if (method == "median") {
      Op* mean = b.mul(b.add(result, ranked(between.high)), b.real(result->type, 0.5));
      result = b.select(b.eq(between.low, between.high), result, mean);
    } else if (!picks) {
      result = interpolate(b, result, ranked(between.high), widen(b, between.weight, dtype), value.dtype);
    }
    if (skips_nan || !is_float(dtype)) return result;
    return b.select(b.eq(missing, b.index(0)), result, b.real(result->type, NAN));
  };
  // An empty axis has no element to read, and gives NaN.
  Op* has_elements = is_positive(e, length);
  Value result;
  if (ir::is_constant(has_elements, 1)) {
    result = e.generate(dtype, shape, element);
  } else {
    result = full(e, shape, python_number(b.real(ir::value_type(DType::F64), is_float(dtype) ? NAN : 0)), dtype);
    b.when(has_elements,
           [&] { e.each(shape, ir::Mode::Array, [&](const Ops& index) { e.store(result, index, element(index)); }); });
    e.will_write(result);
  }
  return with_reduced_axes(e, shape.empty() ? numpy_scalar(e.load(result), dtype) : result, value.rank(), over);
}

Values unique(Emitter& e, const Value& value, bool needs_places) {
  ir::Builder& b = e.b;
  const Value flat = flattened(e, value);
  const Ops shape = flat.shape();
  const auto position = [&](const Value& positions, Op* k) { return b.cast(e.load(positions, {k}), DType::Index); };
  const auto gather = [&](const Value& from, const Value& positions) {
    return e.generate(from.dtype, positions.shape(),
                      [&](const Ops& k) { return e.load(from, {position(positions, k[0])}); });
  };
  const Value order = needs_places ? argsort(e, flat, 0) : Value{};
  const Value sorted = needs_places ? gather(flat, order) : sort(e, flat, 0, false);
  const Value is_first = e.generate(DType::Bool, shape, [&](const Ops& k) {
    Op* previous = e.load(sorted, {b.max(b.add(k[0], -1), b.index(0))});
    // NaNs count as one value.
    return b.either(b.eq(k[0], b.index(0)), b.both(b.ne(e.load(sorted, k), previous), b.eq(previous, previous)));
  });
  const Value firsts = mask_of(e, is_first).coordinates[0];
  Op* last = b.add(firsts.axes[0].extent, -1);
  const Value counts = e.generate(DType::I64, firsts.shape(), [&](const Ops& k) {
    Op* next = b.select(b.eq(k[0], last), shape[0], position(firsts, b.min(b.add(k[0], 1), last)));
    return b.cast(b.sub(next, position(firsts, k[0])), DType::I64);
  });
  if (!needs_places) return {gather(sorted, firsts), counts};

  const Value numbers = running(e, "add", is_first, 0, counter_for(shape[0]));
  const Value inverse = empty(e, shape, DType::I64);
  e.each(shape, ir::Mode::Array,
         [&](const Ops& k) { e.store(inverse, {position(order, k[0])}, b.add(e.load(numbers, k), -1)); });
  return {gather(sorted, firsts), gather(order, firsts), reshape_to(e, inverse, value.shape()), counts};
}

}  // namespace tilery::frontend
