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
constexpr int64_t kBatch = 256;

// In the order of a sort, where NaN is last.
Op* sorts_before(ir::Builder& b, Op* x, Op* y) {
  if (x->dtype() == DType::Bool) return b.both(b.invert(x), y);
  return is_float(x->dtype()) ? b.both(b.invert(b.le(y, x)), b.eq(x, x)) : b.lt(x, y);
}

// An array of the shape of `like`, or a scalar if that has no axes.
Value shaped_as(Emitter& e, const Value& like, DType dtype, const Element& element) {
  return like.rank() == 0 ? numpy_scalar(element({}), dtype) : e.generate(dtype, like.shape(), element);
}

// Looks each of an array's values up in a sorted table.
class Search {
 public:
  // Whether a value lies beyond the entry at a position.
  using Passes = std::function<Op*(Op* position, Op* value)>;
  // The result for a value that lies beyond this many entries.
  using Finish = std::function<Op*(Op* passed, Op* value)>;

  Search(Emitter& e, Op* length, DType compared, Passes passes, Finish finish)
      : e_(e), b(e.b), length_(length), compared_(compared), passes_(std::move(passes)), finish_(std::move(finish)) {}

  // Gives zeros if the table is empty.
  Value run(const Value& values, DType dtype) const {
    Op* zero = b.integer(ir::value_type(dtype), 0);
    if (values.rank() == 0) {
      Op* result = b.var_holding(zero);
      b.when(is_positive(e_, length_), [&] { b.store(result, b.cast(anywhere(value_at(values, {})), dtype)); });
      return numpy_scalar(b.load(result), dtype);
    }
    const Value flat = flattened(e_, values);
    const Value out = empty(e_, flat.shape(), dtype);
    const auto one_by_one = [&] {
      in_parallel(b, flat.shape(), Lanes::Pay, [&](const Ops& k) { e_.store(out, k, anywhere(value_at(flat, k))); });
    };
    Op* many = b.le(b.index(kBatch), flat.axes[0].extent);
    b.when(
        is_positive(e_, length_),
        [&] { b.when(by_target(b, many, b.boolean(false)), [&] { in_batches(flat, out); }, one_by_one); },
        [&] { in_parallel(b, flat.shape(), Lanes::Pay, [&](const Ops& k) { e_.store(out, k, zero); }); });
    return reshape_to(e_, out, values.shape());
  }

 private:
  Op* value_at(const Value& values, const Ops& index) const { return widen(b, e_.load(values, index), compared_); }

  Op* passed(Op* value) const {
    return count_leading(b, length_, bit_length(b, b.add(length_, -1)), [&](Op* k) { return passes_(k, value); });
  }

  Op* anywhere(Op* value) const { return finish_(passed(value), value); }

  // A batch is only looked for between its extremes, which leaves little to do where the values are in some order. All
  // of it takes each halving together, so that no look-up waits for the one before.
  void in_batches(const Value& values, const Value& out) const {
    Op* size = values.axes[0].extent;
    in_parallel(b, {b.ceil_div(size, kBatch)}, Lanes::DoNotPay, [&](const Ops& batch) {
      Op* start = b.mul(batch[0], kBatch);
      Op* count = b.min(b.index(kBatch), b.sub(size, start));
      Op* held = b.alloc(compute_type(compared_), {b.index(kBatch)});
      Op* least = b.var_holding(value_at(values, {start}));
      Op* most = b.var_holding(b.load(least));
      in_parallel(b, {count}, Lanes::Pay, [&](const Ops& k) {
        Op* value = value_at(values, {b.add(start, k[0])});
        b.store(held, value, k);
        b.update(Kind::Min, least, value);
        b.update(Kind::Max, most, value);
      });
      const auto finish = [&](const std::function<Op*(const Ops&)>& passed) {
        in_parallel(b, {count}, Lanes::Pay,
                    [&](const Ops& k) { e_.store(out, {b.add(start, k[0])}, finish_(passed(k), b.load(held, k))); });
      };
      // A NaN hides the least value, but is itself rightly the greatest.
      Op* low = b.select(b.eq(b.load(least), b.load(least)), passed(b.load(least)), b.index(0));
      Op* choices = b.sub(passed(b.load(most)), low);
      b.when(
          b.le(choices, b.index(0)), [&] { finish([&](const Ops&) { return low; }); },
          [&] {
            Op* places = halve_together(held, count, low, b.add(choices, 1));
            finish([&](const Ops& k) { return b.cast(b.load(places, k), DType::Index); });
          });
    });
  }

  // How many entries each value lies beyond, which is one of `choices` numbers from `low` on.
  Op* halve_together(Op* values, Op* count, Op* low, Op* choices) const {
    const DType counter = counter_for(length_);
    Op* places = b.alloc(counter, {b.index(kBatch)});
    in_parallel(b, {count}, Lanes::Pay, [&](const Ops& k) { b.store(places, b.cast(low, counter), k); });
    Op* left = b.var_holding(choices);
    in_order(b, bit_length(b, b.add(choices, -1)), [&](Op*) {
      Op* half = b.apply(Kind::Shr, {b.load(left), b.index(1)});
      b.store(left, b.sub(b.load(left), half));
      in_parallel(b, {count}, Lanes::Pay, [&](const Ops& k) {
        Op* place = b.load(places, k);
        Op* further = b.add(place, b.cast(half, counter));
        b.store(places, b.select(passes_(b.add(b.cast(further, DType::Index), -1), b.load(values, k)), further, place),
                k);
      });
    });
    return places;
  }

  Emitter& e_;
  ir::Builder& b;
  Op* length_;
  DType compared_;
  Passes passes_;
  Finish finish_;
};

void require_vector(const Emitter& e, const Value& value, const char* what) {
  if (value.rank() != 1) e.refuse(std::string(what) + " must have one axis", ErrorKind::ValueError);
}

// Python's numbers do not give way here, and bools are compared as bytes.
DType compared_as(const Value& table, const Value& values) {
  const DType common = promote(table.dtype, result_type({values}));
  return common == DType::Bool ? DType::U8 : common;
}

}  // namespace

Value search_sorted(Emitter& e, const Value& sorted, const Value& values, bool right) {
  ir::Builder& b = e.b;
  require_vector(e, sorted, "the array that is searched");
  require_real(e, sorted, "searching");
  require_real(e, values, "searching");
  const DType common = compared_as(sorted, values);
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
  const Search search(e, length, common, is_passed, [](Op* passed, Op*) { return passed; });
  return search.run(values, DType::I64);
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
  const DType common = compared_as(entries, values);
  Op* length = entries.axes[0].extent;
  if (const auto count = ir::constant_of(length); count && *count <= kLongestScanned) {
    return e.generate(DType::Bool, values.shape(), [&](const Ops& index) {
      Op* found = b.boolean(false);
      for (int64_t k = 0; k < *count; ++k)
        found = b.either(
            found, b.eq(widen(b, e.load(entries, {b.index(k)}), common), widen(b, e.load(values, index), common)));
      return found;
    });
  }
  require_real(e, values, "searching");
  const Value sorted = sort(e, entries, 0, false);
  const auto entry = [&](Op* position) { return widen(b, e.load(sorted, {position}), common); };
  const Search search(
      e, length, common, [&](Op* position, Op* value) { return sorts_before(b, entry(position), value); },
      [&](Op* passed, Op* value) { return b.eq(entry(b.min(passed, b.add(length, -1))), value); });
  return as_array(e, search.run(values, DType::Bool));
}

Value interp(Emitter& e, const Value& x, const Value& xp, const Value& fp, const std::optional<Value>& left,
             const std::optional<Value>& right) {
  ir::Builder& b = e.b;
  require_vector(e, xp, "xp");
  require_vector(e, fp, "fp");
  require_real(e, x, "np.interp");
  Op* length = same_extent(e, xp.axes[0].extent, fp.axes[0].extent, Message("fp and xp are not of the same length."));
  e.check(is_positive(e, length), ErrorKind::ValueError, Message("array of sample points is empty"));
  const DType dtype = is_complex(fp.dtype) ? DType::C128 : DType::F64;
  Op* last = b.add(length, -1);
  const auto knot = [&](Op* k) { return b.cast(e.load(xp, {k}), DType::F64); };
  const auto height = [&](Op* k) { return b.cast(e.load(fp, {k}), dtype); };
  const auto beyond = [&](const std::optional<Value>& given, Op* end) {
    return given ? b.cast(only_element(e, *given).scalar, dtype) : height(end);
  };
  const auto finish = [&](Op* passed, Op* at) {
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
  };
  return Search(
             e, length, DType::F64, [&](Op* k, Op* at) { return b.invert(b.lt(at, knot(k))); }, finish)
      .run(x, dtype);
}

}  // namespace tilery::frontend
