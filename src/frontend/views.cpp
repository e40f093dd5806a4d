#include "frontend/views.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "frontend/arrays.h"
#include "frontend/lens.h"
#include "support/layout.h"

namespace tilery::frontend {
namespace {

// Of two equal extents, the one that tells later passes more.
Op* plainer(Op* a, Op* b) {
  const auto rank = [](const Op* op) { return std::tuple(!op->is(Kind::Const), op->parent->depth, op->id); };
  return rank(a) < rank(b) ? a : b;
}

// Whether an extent of 1 is to be repeated to match another. One that varies within the kernel never is.
bool stretches(Emitter& e, Op* extent, Op* other) {
  return ir::is_constant(extent, 1) || (!e.known(e.b.eq(extent, other)) && e.known(e.b.eq(extent, e.b.index(1))));
}

// Zero if it does not move. Axes that were split from one rank by their steps.
int64_t spacing_along(const Value& view, const Axis& axis) {
  if (axis.source < 0) return 0;
  const int64_t step =
      std::abs(std::clamp<int64_t>(ir::constant_of(axis.step).value_or(INT32_MAX), -INT32_MAX, INT32_MAX));
  const int64_t place = (view.lens ? view.lens->spacing : view.storage->spacing)[axis.source];
  return place == 0 ? 0 : (place << 32) + step;
}

}  // namespace

Value with_rank(Emitter& e, Value value, size_t rank) {
  if (value.axes.size() < rank) value.axes.insert(value.axes.begin(), rank - value.axes.size(), {e.b.index(1)});
  return value;
}

int normalise_axis(const Emitter& e, int axis, int rank) {
  if (axis < -rank || axis >= rank) {
    e.refuse(fmt::format("axis {} is out of bounds for array of dimension {}; axes count from 0, or from -1 at the end",
                         axis, rank),
             ErrorKind::ValueError);
  }
  return axis < 0 ? axis + rank : axis;
}

Op* same_extent(Emitter& e, Op* a, Op* b, const Message& mismatch, ErrorKind kind) {
  Op* equal = e.b.eq(a, b);
  if (!e.known(equal)) e.check(equal, kind, mismatch);
  return plainer(a, b);
}

Ops broadcast(Emitter& e, Values& values, ErrorKind kind) {
  Message mismatch("operands could not be broadcast together with shapes");
  size_t rank = 0;
  for (const Value& value : values) {
    rank = std::max(rank, value.axes.size());
    if (value.is_array()) mismatch << " " << value.shape();
  }
  mismatch << "; from the last axis on, extents must be equal or 1, and x[:, None] adds an axis of 1";
  std::vector<Value*> arrays;
  for (Value& value : values) {
    if (value.is_array()) arrays.push_back(&(value = with_rank(e, value, rank)));
  }
  Ops shape(rank, e.b.index(1));
  for (size_t k = 0; k < rank; ++k) {
    for (size_t next = 0; next < arrays.size(); ++next) {
      Axis& axis = arrays[next]->axes[k];
      if (ir::is_constant(axis.extent, 1) || (!ir::is_constant(shape[k], 1) && stretches(e, axis.extent, shape[k]))) {
        axis.source = -1;
      } else if (stretches(e, shape[k], axis.extent)) {
        shape[k] = axis.extent;
        for (size_t earlier = 0; earlier < next; ++earlier) arrays[earlier]->axes[k].source = -1;
      } else {
        shape[k] = same_extent(e, shape[k], axis.extent, mismatch, kind);
      }
    }
    for (Value* array : arrays) array->axes[k].extent = shape[k];
  }
  return shape;
}

Value leading_axes(Value view, int dropped) {
  view.axes.resize(view.rank() - dropped);
  return view;
}

Ops broadcast_leading(Emitter& e, Value& left, int left_core, Value& right, int right_core) {
  Values leading = {leading_axes(left, left_core), leading_axes(right, right_core)};
  Ops shape = broadcast(e, leading);
  const auto replace = [](Value& view, int core, const Value& stretched) {
    view.axes.erase(view.axes.begin(), view.axes.end() - core);
    view.axes.insert(view.axes.begin(), stretched.axes.begin(), stretched.axes.end());
  };
  replace(left, left_core, leading[0]);
  replace(right, right_core, leading[1]);
  return shape;
}

Value broadcast_to(Emitter& e, const Value& value, const Ops& shape) {
  if (!value.is_array()) return value;
  Message mismatch("could not broadcast input array from shape ");
  mismatch << value.shape() << " into shape " << shape << "; index either side so that their shapes agree";
  Value view = with_rank(e, value, shape.size());
  while (view.axes.size() > shape.size()) {
    same_extent(e, view.axes[0].extent, e.b.index(1), mismatch);
    view.axes.erase(view.axes.begin());
  }
  for (size_t k = 0; k < shape.size(); ++k) {
    Axis& axis = view.axes[k];
    if (stretches(e, axis.extent, shape[k])) {
      axis.source = -1;
    } else {
      same_extent(e, axis.extent, shape[k], mismatch);
    }
    axis.extent = shape[k];
  }
  return view;
}

Value broadcast_view(Emitter& e, const Value& value, const Ops& shape) {
  if (value.axes.size() > shape.size()) e.refuse("cannot broadcast to fewer axes", ErrorKind::ValueError);
  Value view = broadcast_to(e, as_array(e, value), shape);
  view.read_only = true;
  return view;
}

std::vector<int64_t> spacing_of(const Values& operands) {
  int rank = 0;
  for (const Value& operand : operands) rank = std::max(rank, operand.rank());
  check_rank(rank);
  const auto spacing = [](const Value& view, int k) {
    return view.rank() == 0 ? 0 : spacing_along(view, view.axes[k]);
  };
  // An axis moves inside another only if every operand that walks both has it there. NumPy starts from the last.
  const Order order = outermost_first(rank, [&](int from_last, int other_from_last) {
    std::optional<bool> is_closer;
    for (const Value& operand : operands) {
      const int64_t own = spacing(operand, rank - 1 - from_last);
      const int64_t other = spacing(operand, rank - 1 - other_from_last);
      if (own != 0 && other != 0) is_closer = is_closer.value_or(true) && own < other;
    }
    return is_closer;
  });
  std::vector<int64_t> result(rank);
  for (int k = 0; k < rank; ++k) result[rank - 1 - order[k]] = k + 1;
  return result;
}

Value map_elements(Emitter& e, Values operands, DType dtype, const std::function<Op*(const Ops&)>& function) {
  const Ops shape = broadcast(e, operands);
  const auto element = [&](const Ops& index) {
    Ops elements;
    for (const Value& operand : operands) elements.push_back(e.load(operand, index));
    return function(elements);
  };
  if (shape.empty()) return numpy_scalar(element({}), dtype);
  const Value result = e.generate(dtype, shape, element);
  result.storage->spacing = spacing_of(operands);
  return result;
}

Value transpose(Emitter& e, const Value& value, const std::vector<int>& order) {
  std::vector<int> axes;
  for (const int axis : order) axes.push_back(normalise_axis(e, axis, value.rank()));
  std::vector<int> all(value.rank());
  std::iota(all.begin(), all.end(), 0);
  if (!std::ranges::is_permutation(axes, all))
    e.refuse("axes don't match array; name each once", ErrorKind::ValueError);
  Value view = value;
  for (int k = 0; k < value.rank(); ++k) view.axes[k] = value.axes[axes[k]];
  return view;
}

Value swap_axes(Emitter& e, const Value& value, int first, int second) {
  Value view = value;
  std::swap(view.axes[normalise_axis(e, first, value.rank())], view.axes[normalise_axis(e, second, value.rank())]);
  return view;
}

Value expand_dims(Emitter& e, const Value& value, int axis) {
  Value view = as_array(e, value);
  view.axes.insert(view.axes.begin() + normalise_axis(e, axis, value.rank() + 1), {e.b.index(1)});
  return view;
}

Value flip(Emitter& e, const Value& value, int axis) {
  axis = normalise_axis(e, axis, value.rank());
  Axis flipped = value.axes[axis];
  Value view = take(e, value, axis, e.b.add(flipped.extent, -1));
  if (flipped.source >= 0) flipped.step = e.b.mul(flipped.step, -1);
  view.axes.insert(view.axes.begin() + axis, flipped);
  return view;
}

Value take(Emitter& e, const Value& value, int axis, Op* position) {
  Value view = value;
  const Axis& taken = value.axes[axis];
  if (taken.source >= 0) view.origin[taken.source] = e.b.add(view.origin[taken.source], e.b.mul(position, taken.step));
  view.axes.erase(view.axes.begin() + axis);
  return view;
}

Value part_of(Emitter& e, const Value& value, int axis, Op* start, Op* extent) {
  Value view = take(e, value, axis, start);
  view.axes.insert(view.axes.begin() + axis, value.axes[axis])->extent = extent;
  return view;
}

Value reverse_axes(Emitter& /*e*/, const Value& value) {
  Value view = value;
  std::ranges::reverse(view.axes);
  return view;
}

Value move_axes(Emitter& e, const Value& value, const std::vector<int>& sources, const std::vector<int>& places) {
  if (sources.size() != places.size()) e.refuse("give one destination for each axis", ErrorKind::ValueError);
  std::vector<int> order(value.rank(), -1);
  for (size_t k = 0; k < sources.size(); ++k) {
    const int source = normalise_axis(e, sources[k], value.rank());
    int& entry = order[normalise_axis(e, places[k], value.rank())];
    if (entry >= 0 || std::ranges::count(order, source) > 0) e.refuse("an axis is repeated", ErrorKind::ValueError);
    entry = source;
  }
  for (int axis = 0; axis < value.rank(); ++axis) {
    if (std::ranges::count(order, axis) == 0) *std::ranges::find(order, -1) = axis;
  }
  return transpose(e, value, order);
}

Value squeeze(Emitter& e, const Value& value, const std::optional<std::vector<int>>& axes) {
  Value view = value;
  for (const int given : axes.value_or(std::vector<int>{})) {
    Axis& axis = view.axes[normalise_axis(e, given, value.rank())];
    if (!axis.extent) e.refuse("duplicate value in 'axis'", ErrorKind::ValueError);
    same_extent(e, std::exchange(axis.extent, nullptr), e.b.index(1),
                Message("cannot squeeze out axis ") << given << " of shape " << value.shape());
  }
  std::erase_if(view.axes, [&](const Axis& axis) {
    if (axes) return axis.extent == nullptr;
    Op* single = e.b.eq(axis.extent, e.b.index(1));
    if (!e.decidable(single))
      e.refuse("an extent varies within the kernel, so squeeze cannot tell the rank; give it an axis");
    return e.known(single);
  });
  return view;
}

Value at_least(Emitter& e, const Value& value, int rank) {
  const Value view = with_rank(e, as_array(e, value), std::min(rank, 2));
  return view.rank() < rank ? expand_dims(e, view, -1) : view;
}

Value along(Emitter& e, const Value& vector, int axis, int rank) {
  return swap_axes(e, with_rank(e, vector, rank), -1, axis);
}

Value rotate(Emitter& e, const Value& value, int quarters, int first, int second) {
  if (normalise_axis(e, first, value.rank()) == normalise_axis(e, second, value.rank()))
    e.refuse("the two axes must be different", ErrorKind::ValueError);
  Value view = value;
  for (int turn = 0; turn < (quarters % 4 + 4) % 4; ++turn) view = swap_axes(e, flip(e, view, second), first, second);
  return view;
}

Value sliding_windows(Emitter& e, const Value& value, const Ops& window, const std::vector<int>& axes) {
  if (window.size() != axes.size()) e.refuse("give one window length for each axis", ErrorKind::ValueError);
  Value view = as_array(e, value);
  for (size_t k = 0; k < axes.size(); ++k) {
    const int axis = normalise_axis(e, axes[k], value.rank());
    Axis within = view.axes[axis];
    Op* spare = non_negative(e, e.b.sub(within.extent, window[k]), "a window cannot be larger than its array");
    view.axes[axis].extent = e.b.add(spare, 1);
    within.extent = window[k];
    view.axes.push_back(within);
  }
  view.read_only = true;
  return view;
}

}  // namespace tilery::frontend
