#include "frontend/calculus.h"

#include <algorithm>

#include "frontend/arguments.h"
#include "frontend/arrays.h"
#include "frontend/dtypes.h"
#include "frontend/einsum.h"
#include "frontend/formula.h"
#include "frontend/indexing.h"
#include "frontend/joining.h"
#include "frontend/reductions.h"
#include "frontend/scans.h"
#include "frontend/views.h"

namespace tilery::frontend {
namespace {

constexpr int kHighestDifference = 32;
constexpr int64_t kMostUnrolledTaps = 16;

// value[first:last] along an axis; a `last` of zero is the end.
Formula sliced(Emitter& e, const Value& value, int axis, int first, int last) {
  Items items(axis, Slice{});
  items.emplace_back(Slice{python_whole(e, first), last == 0 ? std::nullopt : std::optional(python_whole(e, last))});
  return {e, get_item(e, value, items)};
}

Formula as_real(Emitter& e, const Value& value) {
  return {e, is_float(value.dtype) ? value : astype(e, value, DType::F64)};
}

// The slope at an end, from the values there and inwards and the distances between them, which are negative at the
// far end.
Formula end_slope(const std::vector<Formula>& f, const Formula& near, const Formula& far) {
  if (f.size() == 2) return (f[1] - f[0]) / near;
  const Formula both = near + far;
  return f[0] * (-(near * 2 + far) / (near * both)) + f[1] * (both / (near * far)) - f[2] * (near / (far * both));
}

class Convolution {
 public:
  Convolution(Emitter& emitter, const Value& left, const Value& right)
      : e(emitter), b(e.b), signal_(vector(left)), taps_(vector(right)), dtype_(result_type({signal_, taps_})) {
    if (e.known(b.lt(signal_.axes[0].extent, taps_.axes[0].extent))) std::swap(signal_, taps_);
    Op*& count = taps_.axes[0].extent;
    if (e.known(b.le(count, b.index(kMostUnrolledTaps)))) count = b.specialise(count);
  }

  // `late` settles which of two middles the mode "same" takes.
  Value run(std::string_view mode, Op* late) {
    Op* length = signal_.axes[0].extent;
    Op* count = taps_.axes[0].extent;
    const bool ordered = e.known(b.le(count, length));
    Op* overlap = b.max(b.add(ordered ? count : b.min(length, count), -1), b.index(0));
    Op* middle = b.sub(ordered ? length : b.max(length, count), overlap);
    // How many results at either end have only some of the taps.
    Op* before = overlap;
    Op* after = overlap;
    if (mode == "same") {
      after = b.floor_div(b.add(overlap, b.cast(late, DType::Index)), 2);
      before = b.sub(overlap, after);
    } else if (mode == "valid") {
      before = after = b.index(0);
    } else if (mode != "full") {
      e.refuse("`mode` must be 'full', 'same' or 'valid'", ErrorKind::ValueError);
    }
    Op* total = b.add(b.add(before, middle), after);
    if (!ordered) return terms(b.sub(overlap, before), total, true);
    if (mode == "valid") return terms(overlap, middle, false);
    const Values parts = {terms(b.sub(overlap, before), before, true), terms(overlap, middle, false),
                          terms(length, after, true)};
    Value result = concatenate(e, parts, 0, dtype_);
    result.axes[0].extent = total;
    return result;
  }

 private:
  Value vector(const Value& value) {
    if (value.rank() > 1) e.refuse("a convolution needs vectors, not arrays of more axes", ErrorKind::ValueError);
    const Value result = at_least(e, value, 1);
    Op* has_elements = b.lt(b.index(0), result.axes[0].extent);
    if (!e.known(has_elements))
      e.check(has_elements, ErrorKind::ValueError, Message("a convolution's operands cannot be empty"));
    return result;
  }

  // Elements of the full convolution from `first` on. If `clipped`, some taps may lie beyond the signal.
  Value terms(Op* first, Op* count, bool clipped) {
    const bool logical = dtype_ == DType::Bool;
    return e.generate(dtype_, {count}, [&](const Ops& index) {
      Op* at = b.add(first, index[0]);
      Op* low = clipped ? b.max(b.add(b.sub(at, signal_.axes[0].extent), 1), b.index(0)) : b.index(0);
      Op* high = clipped ? b.min(b.add(at, 1), taps_.axes[0].extent) : taps_.axes[0].extent;
      const auto term = [&](const Ops& k) {
        Op* tap = b.add(low, k[0]);
        return b.apply(logical ? Kind::And : Kind::Mul,
                       {widen(b, e.load(signal_, {b.sub(at, tap)}), dtype_), widen(b, e.load(taps_, {tap}), dtype_)});
      };
      return e.over(Kind::Reduce, ir::value_type(compute_type(dtype_)), {b.max(b.sub(high, low), b.index(0))},
                    {.combiner = logical ? Kind::Or : Kind::Add}, term);
    });
  }

  Emitter& e;
  ir::Builder& b;
  Value signal_, taps_;
  DType dtype_;
};

}  // namespace

Value diff(Emitter& e, const Value& value, int order, int axis, const std::optional<Value>& before,
           const std::optional<Value>& after) {
  if (order == 0) return value;
  if (order < 0) e.refuse("the order of a difference must be non-negative", ErrorKind::ValueError);
  if (order > kHighestDifference) e.refuse("np.diff takes an order of at most 32 in a kernel; write a loop");
  axis = normalise_axis(e, axis, value.rank());
  Ops one_layer = value.shape();
  one_layer[axis] = e.b.index(1);
  const auto layer = [&](const Value& end) { return end.rank() == 0 ? broadcast_view(e, end, one_layer) : end; };
  Values parts = {value};
  if (before) parts.insert(parts.begin(), layer(*before));
  if (after) parts.push_back(layer(*after));
  Value result = parts.size() == 1 ? value : concatenate(e, parts, axis, {});
  for (int k = 0; k < order; ++k) {
    result = sliced(e, result, axis, 1, 0)
                 .apply(result.dtype == DType::Bool ? "not_equal" : "subtract", sliced(e, result, axis, 0, -1));
  }
  return result;
}

Value gradient(Emitter& e, const Value& value, const Value& spacing, int axis, int edge_order) {
  if (edge_order != 1 && edge_order != 2) e.refuse("`edge_order` must be 1 or 2", ErrorKind::ValueError);
  if (spacing.rank() > 1) e.refuse("distances must be either scalars or 1d", ErrorKind::ValueError);
  axis = normalise_axis(e, axis, value.rank());
  Op* length = value.axes[axis].extent;
  e.check(e.b.lt(e.b.index(edge_order), length), ErrorKind::ValueError,
          Message("a numerical gradient needs at least edge_order + 1 elements along its axis"));
  const Formula f = as_real(e, value);
  const bool even = spacing.rank() == 0;
  Value gaps = spacing.weak ? astype(e, spacing, is_complex(f.dtype) ? part_type(f.dtype) : compute_type(f.dtype))
                            : as_real(e, spacing);
  if (!even) {
    same_extent(e, spacing.axes[0].extent, length, Message("there must be one coordinate for each point of the axis"));
    gaps = along(e, diff(e, gaps, 1, 0, {}, {}), axis, value.rank());
  }
  const auto gap = [&](int first, int last) { return even ? Formula(e, gaps) : sliced(e, gaps, axis, first, last); };
  const auto values = [&](int first, int last) { return sliced(e, f, axis, first, last); };

  std::vector<Formula> firsts;
  std::vector<Formula> lasts;
  for (int k = 0; k <= edge_order; ++k) {
    firsts.push_back(values(k, k + 1));
    lasts.push_back(values(-k - 1, -k));
  }
  const Formula back = gap(0, -1);
  const Formula ahead = gap(1, 0);
  const Formula middle = even ? (values(2, 0) - values(0, -2)) / (back * 2)
                              : values(0, -2) * (-ahead / (back * (back + ahead))) +
                                    values(1, -1) * ((ahead - back) / (back * ahead)) +
                                    values(2, 0) * (back / (ahead * (back + ahead)));
  const Values parts = {end_slope(firsts, gap(0, 1), gap(1, 2)), middle, end_slope(lasts, -gap(-1, 0), -gap(-2, -1))};
  return concatenate(e, parts, axis, f.dtype);
}

Value trapezoid(Emitter& e, const Value& heights, const std::optional<Value>& points, const Value& step, int axis) {
  Value widths = step;
  if (points) widths = diff(e, *points, 1, points->rank() == 1 ? 0 : axis, {}, {});
  const int own = normalise_axis(e, axis, heights.rank());
  if (points && points->rank() == 1) widths = along(e, widths, own, heights.rank());
  return reduce(e, "sum", (sliced(e, heights, own, 1, 0) + sliced(e, heights, own, 0, -1)) * widths / 2.0,
                {std::vector{axis}});
}

Value unwrap(Emitter& e, const Value& phases, const std::optional<Value>& jump, int axis, const Value& given_period) {
  const Formula period(e, given_period);
  const Formula steps(e, diff(e, phases, 1, axis, {}, {}));
  const bool whole = !is_float(result_type({steps, period}));
  const Formula half(e, apply_operator(e, whole ? "floor_divide" : "divide", {period, python_whole(e, 2)}));
  Formula wrapped = (steps + half).apply("remainder", period) - half;
  // A step of exactly half a period keeps its sign.
  wrapped = (wrapped.equals(-half) & !(steps <= 0) & (half * 2).equals(period)).choose(half, wrapped);
  const Formula corrections = (steps.apply("absolute") < jump.value_or(period / 2)).choose(0, wrapped - steps);
  axis = normalise_axis(e, axis, phases.rank());
  const Value rest = sliced(e, phases, axis, 1, 0) + running(e, "add", corrections, axis, corrections.dtype);
  return concatenate(e, {sliced(e, phases, axis, 0, 1), rest}, axis, corrections.dtype);
}

Value convolve(Emitter& e, const Value& left, const Value& right, std::string_view mode) {
  return Convolution(e, left, right).run(mode, e.b.boolean(false));
}

Value correlate(Emitter& e, const Value& left, const Value& right, std::string_view mode) {
  if (left.rank() != 1 || right.rank() != 1) e.refuse("np.correlate needs two vectors", ErrorKind::ValueError);
  Op* exchanged = e.choose(e.b.lt(left.axes[0].extent, right.axes[0].extent), e.b.boolean(true), e.b.boolean(false));
  return Convolution(e, left, flip(e, conjugated(e, right), 0)).run(mode, exchanged);
}

Value polyval(Emitter& e, const Values& coefficients, const Value& x) {
  Formula result(e, full(e, x.shape(), python_number(e.b.boolean(false)), result_type({x})));
  for (const Value& coefficient : coefficients) result = result * x + coefficient;
  return result;
}

}  // namespace tilery::frontend
