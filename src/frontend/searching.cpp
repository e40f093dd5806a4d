#include "frontend/searching.h"

#include <cmath>

#include "frontend/arrays.h"
#include "frontend/dtypes.h"
#include "frontend/reshaping.h"
#include "frontend/rows.h"
#include "frontend/sorting.h"
#include "frontend/views.h"

namespace tilery::frontend {
namespace {

// Up to this, comparing with every entry is quicker than halving, and fuses with what surrounds it.
constexpr int64_t kLongestScanned = 16;

// In the order of a sort, where NaN is last.
Op* sorts_before(ir::Builder& b, Op* x, Op* y) {
  if (x->dtype() == DType::Bool) return b.both(b.invert(x), y);
  return is_float(x->dtype()) ? b.both(b.invert(b.le(y, x)), b.eq(x, x)) : b.lt(x, y);
}

// An array of the shape of `like`, or a scalar if that has no axes.
Value shaped_as(Emitter& e, const Value& like, DType dtype, const Element& element) {
  return like.rank() == 0 ? numpy_scalar(element({}), dtype) : e.generate(dtype, like.shape(), element);
}

// The same, where an element may be computed only if `possible`, and is otherwise zero. It may hold loops.
Value filled_if(Emitter& e, Op* possible, const Value& like, DType dtype, const Element& element) {
  ir::Builder& b = e.b;
  const ir::Type type = ir::value_type(dtype);
  const auto guarded = [&](const Ops& index) {
    Op* result = b.var_holding(b.integer(type, 0));
    b.when(possible, [&] { b.store(result, b.cast(element(index), dtype)); });
    return b.load(result);
  };
  if (like.rank() == 0) return numpy_scalar(guarded({}), dtype);
  const Value result = empty(e, like.shape(), dtype);
  in_parallel(b, like.shape(), Lanes::Pay, [&](const Ops& index) { e.store(result, index, guarded(index)); });
  return result;
}

void require_vector(const Emitter& e, const Value& value, const char* what) {
  if (value.rank() != 1) e.refuse(std::string(what) + " must have one axis", ErrorKind::ValueError);
}

DType strong_type(const Value& value) { return result_type({value}); }

}  // namespace

Value search_sorted(Emitter& e, const Value& sorted, const Value& values, bool right) {
  ir::Builder& b = e.b;
  require_vector(e, sorted, "the array that is searched");
  require_real(e, sorted, "searching");
  require_real(e, values, "searching");
  const DType common = promote(sorted.dtype, strong_type(values));
  Op* length = sorted.axes[0].extent;
  const auto is_passed = [&](Op* position, Op* value) {
    Op* entry = widen(b, e.load(sorted, {position}), common);
    return right ? b.invert(sorts_before(b, value, entry)) : sorts_before(b, entry, value);
  };
  if (const auto count = ir::constant_of(length); count && *count <= kLongestScanned) {
    return shaped_as(e, values, DType::I64, [&](const Ops& index) {
      Op* value = widen(b, e.load(values, index), common);
      Op* passed = b.integer(ir::value_type(DType::I32), 0);
      for (int64_t k = 0; k < *count; ++k) passed = b.add(passed, b.cast(is_passed(b.index(k), value), DType::I32));
      return b.cast(passed, DType::I64);
    });
  }
  Value found = filled_if(e, is_positive(e, length), values, counter_for(length), [&](const Ops& index) {
    Op* value = widen(b, e.load(values, index), common);
    return count_leading(b, length, bit_length(b, b.add(length, -1)), [&](Op* k) { return is_passed(k, value); });
  });
  return astype(e, found, DType::I64);
}

Value digitize(Emitter& e, const Value& values, const Value& bins, bool right) {
  ir::Builder& b = e.b;
  require_vector(e, bins, "bins");
  Op* length = bins.axes[0].extent;
  const auto ever = [&](bool rises) {
    const auto step = [&](const Ops& k) {
      return sorts_before(b, e.load(bins, {b.add(k[0], rises ? 0 : 1)}), e.load(bins, {b.add(k[0], rises ? 1 : 0)}));
    };
    return e.over(Kind::Reduce, ir::value_type(DType::Bool), {b.max(b.add(length, -1), b.index(0))},
                  {.combiner = Kind::Or}, step);
  };
  Op* falls = ever(false);
  e.check(b.invert(b.both(falls, ever(true))), ErrorKind::ValueError,
          Message("bins must be monotonically increasing or decreasing"));
  const Value rising = empty(e, {length}, bins.dtype);
  in_parallel(b, {length}, Lanes::Pay, [&](const Ops& k) {
    e.store(rising, k, e.load(bins, {b.select(falls, b.sub(b.add(length, -1), k[0]), k[0])}));
  });
  return map_elements(e, {search_sorted(e, rising, values, !right)}, DType::I64,
                      [&](const Ops& x) { return b.select(falls, b.sub(b.cast(length, DType::I64), x[0]), x[0]); });
}

Value is_in(Emitter& e, const Value& values, const Value& allowed) {
  ir::Builder& b = e.b;
  const Value entries = flattened(e, allowed);
  const DType common = promote(entries.dtype, strong_type(values));
  const auto matches = [&](const Value& table, Op* position, const Ops& index) {
    return b.eq(widen(b, e.load(table, {position}), common), widen(b, e.load(values, index), common));
  };
  Op* length = entries.axes[0].extent;
  if (const auto count = ir::constant_of(length); count && *count <= kLongestScanned) {
    return e.generate(DType::Bool, values.shape(), [&](const Ops& index) {
      Op* found = b.boolean(false);
      for (int64_t k = 0; k < *count; ++k) found = b.either(found, matches(entries, b.index(k), index));
      return found;
    });
  }
  const Value sorted = sort(e, entries, 0, false);
  const Value places = search_sorted(e, sorted, values, false);
  return as_array(e, filled_if(e, is_positive(e, length), values, DType::Bool, [&](const Ops& index) {
                    return matches(sorted, b.min(b.cast(e.load(places, index), DType::Index), b.add(length, -1)),
                                   index);
                  }));
}

Value interp(Emitter& e, const Value& x, const Value& xp, const Value& fp, const std::optional<Value>& left,
             const std::optional<Value>& right) {
  ir::Builder& b = e.b;
  require_vector(e, xp, "xp");
  require_vector(e, fp, "fp");
  require_real(e, x, "np.interp");
  Op* length = same_extent(e, xp.axes[0].extent, fp.axes[0].extent, Message("fp and xp are not of the same length."));
  Op* has_points = is_positive(e, length);
  e.check(has_points, ErrorKind::ValueError, Message("array of sample points is empty"));
  const DType dtype = is_complex(fp.dtype) ? DType::C128 : DType::F64;
  Op* last = b.add(length, -1);
  const auto knot = [&](Op* k) { return b.cast(e.load(xp, {k}), DType::F64); };
  const auto height = [&](Op* k) { return b.cast(e.load(fp, {k}), dtype); };
  const auto beyond = [&](const std::optional<Value>& given, Op* end) {
    return given ? b.cast(only_element(e, *given).scalar, dtype) : height(end);
  };
  return filled_if(e, has_points, x, dtype, [&](const Ops& index) {
    Op* at = b.cast(e.load(x, index), DType::F64);
    Op* passed = count_leading(b, length, bit_length(b, last), [&](Op* k) { return b.le(knot(k), at); });
    Op* low = b.max(b.add(passed, -1), b.index(0));
    Op* high = b.min(b.add(low, 1), last);
    Op* slope = b.apply(Kind::Div, {b.sub(height(high), height(low)), b.cast(b.sub(knot(high), knot(low)), dtype)});
    const auto from = [&](Op* k) { return b.add(b.mul(slope, b.cast(b.sub(at, knot(k)), dtype)), height(k)); };
    // NumPy's ways round an infinite height.
    Op* y = b.select(b.eq(from(low), from(low)), from(low), from(high));
    y = b.select(b.either(b.eq(at, knot(low)), b.both(b.ne(y, y), b.eq(height(low), height(high)))), height(low), y);
    y = b.select(b.eq(passed, b.index(0)), beyond(left, b.index(0)), y);
    y = b.select(b.lt(knot(last), at), beyond(right, last), y);
    return b.select(b.eq(at, at), y, b.select(b.eq(last, b.index(0)), height(last), b.cast(at, dtype)));
  });
}

}  // namespace tilery::frontend
