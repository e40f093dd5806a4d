// Counting is a sequential loop of updates here; share_accumulations makes it parallel as suits the target.
#include <cmath>

#include "frontend/arrays.h"
#include "frontend/dtypes.h"
#include "frontend/reductions.h"
#include "frontend/rows.h"
#include "frontend/searching.h"
#include "frontend/ufuncs.h"
#include "frontend/views.h"

namespace tilery::frontend {
namespace {

Value zeros(Emitter& e, const Ops& shape, DType dtype) {
  const Value result = full(e, shape, python_number(e.b.index(0)), dtype);
  e.will_write(result);
  return result;
}

// The combiner's identity if there are no elements.
Op* extreme_of(Emitter& e, const Value& value, Kind combiner, DType dtype) {
  const auto term = [&](const Ops& index) { return e.b.cast(e.load(value, index), dtype); };
  return value.rank() == 0 ? term({})
                           : e.over(Kind::Reduce, ir::value_type(dtype), value.shape(), {.combiner = combiner}, term);
}

void require_same_shape(Emitter& e, const Value& value, const Value& like, const char* message) {
  if (value.rank() != like.rank()) e.refuse(message, ErrorKind::ValueError);
  for (int k = 0; k < like.rank(); ++k) same_extent(e, value.axes[k].extent, like.axes[k].extent, Message(message));
}

Op* clipped(ir::Builder& b, Op* bin, Op* bins) {
  return b.max(b.min(b.cast(bin, DType::Index), b.add(bins, -1)), b.index(0));
}

// The bin of each sample, or -1. The last bin has both of its edges.
Value bin_numbers(Emitter& e, const Value& samples, const Value& edges, bool even) {
  ir::Builder& b = e.b;
  const DType common = promote(edges.dtype, samples.dtype);
  const DType counter = counter_for(edges.axes[0].extent);
  Op* bins = b.add(edges.axes[0].extent, -1);
  const auto edge = [&](Op* k) { return widen(b, e.load(edges, {k}), common); };
  Op* low = edge(b.index(0));
  Op* high = edge(bins);
  const auto if_within = [&](Op* x, Op* bin) {
    return b.cast(b.select(b.both(b.le(low, x), b.le(x, high)), bin, b.index(-1)), counter);
  };
  if (!even) {
    return map_elements(e, {samples, search_sorted(e, edges, samples, true)}, counter, [&](const Ops& x) {
      return if_within(widen(b, x[0], common), clipped(b, b.add(x[1], -1), bins));
    });
  }
  Op* scale = b.apply(Kind::Div, {widen(b, bins, common), b.sub(high, low)});
  return map_elements(e, {samples}, counter, [&](const Ops& sample) {
    Op* x = widen(b, sample[0], common);
    // Rounding may leave the guess a bin away from what the edges say.
    Op* guess = clipped(b, b.cast(b.mul(b.sub(x, low), scale), counter), bins);
    Op* step = b.sub(b.cast(b.le(edge(b.add(guess, 1)), x), counter), b.cast(b.lt(x, edge(guess)), counter));
    return if_within(x, clipped(b, b.add(b.cast(guess, counter), step), bins));
  });
}

void check_edges(Emitter& e, const Value& edges, bool even) {
  ir::Builder& b = e.b;
  if (edges.rank() != 1) e.refuse("`bins` must be 1d, when an array", ErrorKind::ValueError);
  Op* bins = b.add(edges.axes[0].extent, -1);
  e.check(is_positive(e, bins), ErrorKind::ValueError, Message("`bins` must have at least two edges"));
  const auto is_wrong = [&](const Ops& k) {
    return b.apply(even ? Kind::Le : Kind::Lt, {e.load(edges, {b.add(k[0], 1)}), e.load(edges, k)});
  };
  e.check(b.invert(e.over(Kind::Reduce, ir::value_type(DType::Bool), {bins}, {.combiner = Kind::Or}, is_wrong)),
          ErrorKind::ValueError,
          Message(even ? "Too many bins for data range." : "`bins` must increase monotonically, when an array"));
}

Value as_density(Emitter& e, const Value& counts, const Values& edges) {
  ir::Builder& b = e.b;
  const Value total = reduce(e, "sum", counts, {});
  const DType dtype = promote(counts.dtype, DType::F64);
  return e.generate(dtype, counts.shape(), [&](const Ops& bin) {
    Op* value = b.cast(e.load(counts, bin), dtype);
    for (size_t k = 0; k < edges.size(); ++k) {
      Op* width = b.sub(e.load(edges[k], {b.add(bin[k], 1)}), e.load(edges[k], {bin[k]}));
      value = b.apply(Kind::Div, {value, b.cast(width, dtype)});
    }
    return b.apply(Kind::Div, {value, b.cast(total.scalar, dtype)});
  });
}

}  // namespace

Value bincount(Emitter& e, const Value& numbers, const std::optional<Value>& weights, const Value& minlength) {
  ir::Builder& b = e.b;
  if (numbers.rank() != 1) e.refuse("np.bincount takes an array with one axis; ravel it", ErrorKind::ValueError);
  if (is_float(numbers.dtype)) e.refuse("np.bincount takes integers; convert with astype", ErrorKind::TypeError);
  if (weights) require_same_shape(e, *weights, numbers, "The weights and list don't have the same length.");
  Op* least = as_index(e, minlength, "minlength");
  e.check(b.le(b.index(0), least), ErrorKind::ValueError, Message("'minlength' must not be negative"));
  // Without its sign, a negative number is the largest.
  const DType bits = unsigned_of_size(bytes_of(numbers.dtype));
  Op* largest = extreme_of(e, numbers, Kind::Max, bits);
  largest = b.cast(is_signed(numbers.dtype) ? b.cast(largest, numbers.dtype) : largest, DType::Index);
  e.check(b.le(b.index(0), largest), ErrorKind::ValueError, Message("'list' argument must have no negative elements"));
  e.check(b.lt(largest, b.index(int64_t{1} << 56)), ErrorKind::MemoryError,
          Message("this array is too large to allocate"));
  Op* needed = b.select(is_positive(e, numbers.axes[0].extent), b.add(largest, 1), b.index(0));
  Op* length = b.max(b.max(needed, least), b.index(0));
  const Value counts = zeros(e, {length}, weights ? DType::F64 : DType::I64);
  e.each(numbers.shape(), ir::Mode::Serial, [&](const Ops& k) {
    Op* weight = weights ? e.load(*weights, k) : b.index(1);
    b.update(Kind::Add, counts.storage->array, b.cast(weight, counts.dtype), {clipped(b, e.load(numbers, k), length)});
  });
  return counts;
}

Value even_edges(Emitter& e, const Value& samples, const Value& count, const Values& range, bool as_samples) {
  ir::Builder& b = e.b;
  require_real(e, samples, "a histogram");
  if (!range.empty() && range.size() != 2) e.refuse("a range must be a pair (low, high)", ErrorKind::ValueError);
  Op* bins = as_index(e, count, "the number of bins");
  Op* has_bins = is_positive(e, bins);
  e.check(has_bins, ErrorKind::ValueError, Message("`bins` must be positive, when an integer"));
  if (!ir::is_constant(has_bins, 1)) bins = b.max(bins, b.index(1));
  const auto as_float = [](DType dtype) { return is_float(dtype) ? dtype : DType::F64; };
  const DType spaced_in = as_float(result_type(range.empty() ? Values{samples} : range));
  Values typed = range;
  if (as_samples || range.empty()) typed.push_back(samples);
  const DType dtype = as_float(result_type(typed));

  const ir::Type type = ir::value_type(compute_type(spaced_in));
  Op* low = nullptr;
  Op* high = nullptr;
  if (range.empty()) {
    Op* has_samples = is_positive(e, b.product(samples.shape()));
    const DType own = samples.dtype == DType::Bool ? DType::U8 : compute_type(samples.dtype);
    low = b.select(has_samples, b.cast(extreme_of(e, samples, Kind::Min, own), type.dtype), b.real(type, 0));
    high = b.select(has_samples, b.cast(extreme_of(e, samples, Kind::Max, own), type.dtype), b.real(type, 1));
  } else {
    low = b.cast(only_element(e, range[0]).scalar, type.dtype);
    high = b.cast(only_element(e, range[1]).scalar, type.dtype);
  }
  e.check(b.both(b.le(low, high), b.both(b.lt(b.real(type, -INFINITY), low), b.lt(high, b.real(type, INFINITY)))),
          ErrorKind::ValueError, Message("the range of a histogram must be finite, and must not fall"));
  Op* margin = b.select(b.eq(low, high), b.real(type, 0.5), b.real(type, 0));
  low = b.sub(low, margin);
  high = b.add(high, margin);
  Op* step = b.apply(Kind::Div, {b.sub(high, low), b.cast(bins, type.dtype)});
  const Value edges = empty(e, {b.add(bins, 1)}, dtype);
  in_parallel(b, edges.shape(), Lanes::Pay, [&](const Ops& k) {
    e.store(edges, k,
            b.select(b.eq(k[0], bins), high, b.add(b.rounded_alone(b.mul(b.cast(k[0], type.dtype), step)), low)));
  });
  return edges;
}

Value histogram(Emitter& e, Values samples, const Values& edges, const std::vector<bool>& even,
                const std::optional<Value>& weights, bool density) {
  ir::Builder& b = e.b;
  if (weights) require_same_shape(e, *weights, samples[0], "weights should have the same shape as the samples");
  Ops shape;
  Values numbers;
  for (size_t k = 0; k < samples.size(); ++k) {
    require_real(e, samples[k], "a histogram");
    require_same_shape(e, samples[k], samples[0], "the arrays of samples must have the same length");
    check_edges(e, edges[k], even[k]);
    shape.push_back(b.max(b.add(edges[k].axes[0].extent, -1), b.index(0)));
    if (samples[k].dtype == DType::Bool) samples[k] = astype(e, samples[k], DType::U8);
    numbers.push_back(bin_numbers(e, as_array(e, samples[k]), edges[k], even[k]));
  }
  // NumPy sums the weights in float64.
  const DType dtype = weights ? weights->dtype : DType::I64;
  const Value counts = zeros(e, shape, is_float(dtype) ? promote(dtype, DType::F64) : DType::I64);
  e.each(samples[0].shape(), ir::Mode::Serial, [&](const Ops& index) {
    Ops bin;
    Op* within = b.boolean(true);
    for (const Value& number : numbers) {
      bin.push_back(b.cast(e.load(number, index), DType::Index));
      within = b.both(within, b.le(b.index(0), bin.back()));
    }
    Op* weight = b.cast(weights ? e.load(*weights, index) : b.index(1), counts.dtype);
    b.when(within, [&] { b.update(Kind::Add, counts.storage->array, weight, bin); });
  });
  if (density) return as_density(e, counts, edges);
  return counts.dtype == dtype ? counts : astype(e, counts, dtype);
}

}  // namespace tilery::frontend
