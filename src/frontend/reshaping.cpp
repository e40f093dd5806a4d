#include "frontend/reshaping.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "frontend/arrays.h"
#include "frontend/dtypes.h"
#include "frontend/lens.h"
#include "frontend/views.h"

namespace tilery::frontend {
namespace {

// Neighbouring old axes and the new ones that share out the same elements.
struct Group {
  Ops old_extents, new_extents;
};

bool is_one(const Op* extent) { return ir::is_constant(extent, 1); }

std::vector<int> widest_first(const std::vector<int64_t>& spacing) {
  std::vector<int> order(spacing.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int axis) { return std::pair(-spacing[axis], axis); });
  return order;
}

// Takes the shortest groups off the front of two shapes, for as long as guards can tell where they end.
std::vector<Group> take_groups(Emitter& e, Ops& from, Ops& to) {
  std::vector<Group> groups;
  for (size_t olds = 1, news = 1; olds <= from.size() && news <= to.size();) {
    if (olds == from.size() && news == to.size()) break;
    Op* old_size = e.b.product(std::span(from).first(olds));
    Op* new_size = e.b.product(std::span(to).first(news));
    if (!e.known(e.b.eq(old_size, new_size))) {
      if (!e.decidable(e.b.lt(old_size, new_size))) break;
      ++(e.known(e.b.lt(old_size, new_size)) ? olds : news);
      continue;
    }
    const auto cut = [](Ops& shape, size_t count) {
      Ops front(shape.begin(), shape.begin() + static_cast<ptrdiff_t>(count));
      shape.erase(shape.begin(), shape.begin() + static_cast<ptrdiff_t>(count));
      return front;
    };
    groups.push_back({cut(from, olds), cut(to, news)});
    olds = news = 1;
  }
  return groups;
}

std::vector<Group> group_axes(Emitter& e, Ops from, Ops to) {
  std::erase_if(to, is_one);
  std::vector<Group> groups = take_groups(e, from, to);
  const auto mirror = [](Ops& a, Ops& b) { std::ranges::reverse(a), std::ranges::reverse(b); };
  mirror(from, to);
  std::vector<Group> last = take_groups(e, from, to);
  if (!from.empty() || !to.empty()) last.push_back({from, to});
  for (auto group = last.rbegin(); group != last.rend(); ++group) {
    mirror(group->old_extents, group->new_extents);
    groups.push_back(*group);
  }
  return groups;
}

// All of a new lens on `view`. `index_of` gives the view's index for the lens's.
Value through_lens(Emitter& e, const Value& view, const Ops& shape, Lens lens, std::function<Ops(Ops)> index_of) {
  lens.locate = [&e, view, index_of = std::move(index_of)](const Ops& at) { return e.subscripts(view, index_of(at)); };
  if (view.lens && !lens.stored) lens.stored = view.lens->stored;
  Value result = view;
  result.lens = std::make_shared<const Lens>(std::move(lens));
  result.origin.assign(shape.size(), e.b.index(0));
  result.axes.clear();
  for (Op* extent : shape) result.axes.push_back({extent, result.rank(), e.b.index(1)});
  return result;
}

// One axis that walks a run of them, where they were split from one or are all broadcast.
std::optional<Axis> as_one_axis(Emitter& e, std::span<const Axis> run) {
  if (run.empty()) return Axis{e.b.index(1)};
  Axis whole = run.back();
  for (size_t k = run.size() - 1; k-- > 0;) {
    if (run[k].source != whole.source) return std::nullopt;
    if (whole.source >= 0 && !e.known(e.b.eq(run[k].step, e.b.mul(whole.step, whole.extent)))) return std::nullopt;
    whole.extent = e.b.mul(whole.extent, run[k].extent);
  }
  return whole;
}

// A view with one axis for each group. Its strides are only right if the groups are evenly spaced.
Value merge_groups(Emitter& e, const Value& view, const std::vector<Group>& groups) {
  const Ops strides = numpy_strides(e, view);
  const std::vector<int64_t> spacing = spacing_of({view});
  Value plain = view;
  plain.axes.clear();
  Lens lens;
  Ops shape;
  size_t end = 0;
  for (const Group& group : groups) {
    const auto run = std::span(view.axes).subspan(end, group.old_extents.size());
    if (const std::optional<Axis> axis = as_one_axis(e, run)) plain.axes.push_back(*axis);
    end += run.size();
    shape.push_back(element_count(e, group.old_extents));
    lens.strides.push_back(run.empty() ? e.b.index(0) : strides[end - 1]);
    lens.spacing.push_back(run.empty() ? 0 : spacing[end - 1]);
  }
  if (plain.axes.size() == groups.size()) return plain;
  return through_lens(e, view, shape, std::move(lens), [&b = e.b, groups](const Ops& at) {
    Ops index;
    for (size_t k = 0; k < groups.size(); ++k)
      std::ranges::copy(index_at(b, at[k], groups[k].old_extents), std::back_inserter(index));
    return index;
  });
}

Value split_groups(Emitter& e, Value view, const std::vector<Group>& groups, const Ops& shape) {
  std::vector<Axis> axes;
  for (size_t k = 0; k < groups.size(); ++k) {
    const Axis& whole = view.axes[k];
    const Ops steps = e.b.dense_strides(groups[k].new_extents);
    for (size_t at = 0; at < steps.size(); ++at)
      axes.push_back(
          {groups[k].new_extents[at], whole.source, whole.source < 0 ? nullptr : e.b.mul(whole.step, steps[at])});
  }
  view.axes.clear();
  auto next = axes.begin();
  for (Op* extent : shape) view.axes.push_back(is_one(extent) ? Axis{extent} : *next++);
  return view;
}

// The condition that each group's old axes lie one within another, without gaps.
Op* evenly_spaced(Emitter& e, const Value& view, const std::vector<Group>& groups) {
  ir::Builder& b = e.b;
  const Ops strides = numpy_strides(e, view);
  Op* even = b.boolean(true);
  size_t first = 0;
  for (const Group& group : groups) {
    for (size_t k = first + 1; k < first + group.old_extents.size(); ++k)
      even = b.both(even, b.eq(strides[k - 1], b.mul(strides[k], view.axes[k].extent)));
    first += group.old_extents.size();
  }
  return even;
}

Value without_constant_ones(Value view) {
  std::erase_if(view.axes, [](const Axis& axis) { return is_one(axis.extent); });
  return view;
}

// Axes that happen to have one element in this call can have any stride.
Value without_any_ones(Emitter& e, Value view) {
  std::erase_if(view.axes, [&](const Axis& axis) { return e.known(e.b.eq(axis.extent, e.b.index(1))); });
  return view;
}

// A copy, noted as one that NumPy might not have made if `may_be_view`.
Value copy_of(Emitter& e, const Value& view, const Value& original, bool may_be_view) {
  const Value copy = e.generate(view.dtype, view.shape(), [&](const Ops& index) { return e.load(view, index); });
  if (may_be_view) e.copies.record({{copy.storage, original}});
  return copy;
}

Op* contiguity(Emitter& e, const Value& view) {
  ir::Builder& b = e.b;
  if (is_flat_iterator(view) || view.part != Part::Whole) return b.boolean(false);
  const Ops strides = numpy_strides(e, view);
  Op* dense = b.index(view.storage->array->flag(ir::kByteStrides) ? bytes_of(view.dtype) : 1);
  Op* holds = b.boolean(true);
  for (int k = view.rank(); k-- > 0;) {
    holds = b.both(holds, b.either(b.le(view.axes[k].extent, b.index(1)), b.eq(strides[k], dense)));
    dense = b.mul(dense, view.axes[k].extent);
  }
  return holds;
}

// What is left of an array's size for the extent that was given as -1. Factors cancel first, so that the quotient can
// be recognised even where they vary within the kernel.
Op* missing_extent(Emitter& e, Ops factors, const Ops& others) {
  Ops divisors;
  for (Op* extent : others) {
    const auto same = std::ranges::find(factors, extent);
    if (same == factors.end()) {
      divisors.push_back(extent);
    } else {
      factors.erase(same);
    }
  }
  return e.b.floor_div(e.b.product(factors), e.b.product(divisors));
}

}  // namespace

Ops numpy_strides(Emitter& e, const Value& view) {
  const Op* array = view.storage->array;
  Ops base;
  if (view.lens) {
    base = view.lens->strides;
    base.resize(view.origin.size(), e.b.index(0));
  } else {
    base = array->is(Kind::Tensor) ? strides_for(e.b, array->operands, view.storage->spacing)
                                   : Ops(ir::strides_of(array).begin(), ir::strides_of(array).end());
  }
  Ops strides;
  for (const Axis& axis : view.axes)
    strides.push_back(axis.source < 0 ? e.b.index(0) : e.b.mul(axis.step, base[axis.source]));
  return strides;
}

bool is_contiguous(Emitter& e, const Value& value) { return !value.is_array() || e.known(contiguity(e, value)); }

Value reshape(Emitter& e, const Value& value, const Values& extents) {
  ir::Builder& b = e.b;
  Op* size = element_count(e, value.shape());
  Ops shape = as_indices(e, extents, "an extent");
  Message mismatch("cannot reshape array of size ");
  mismatch << size << " into shape " << shape << "; the extents must multiply to the size";
  const auto unknown = std::ranges::find_if(shape, [&](Op* extent) { return e.known(b.lt(extent, b.index(0))); });
  if (unknown != shape.end()) *unknown = b.index(1);
  for (Op*& extent : shape) extent = non_negative(e, extent, "can only specify one unknown dimension");
  if (unknown != shape.end()) {
    e.check(b.ne(b.product(shape), b.index(0)), ErrorKind::ValueError, mismatch);
    *unknown = missing_extent(e, value.shape(), shape);
  }
  same_extent(e, size, element_count(e, shape, mismatch), mismatch);
  return reshape_to(e, value, shape);
}

Value reshape_to(Emitter& e, const Value& value, const Ops& shape) {
  e.check_rank(shape.size());
  Value view = without_constant_ones(as_array(e, value));
  std::vector<Group> groups = group_axes(e, view.shape(), shape);
  if (!e.known(evenly_spaced(e, view, groups))) {
    view = without_any_ones(e, view);
    groups = group_axes(e, view.shape(), shape);
  }
  Value result = split_groups(e, merge_groups(e, view, groups), groups, shape);
  Op* even = is_flat_iterator(value) ? e.b.boolean(false) : evenly_spaced(e, view, groups);
  if (e.known(even)) return result;
  const auto is_fixed = [&](const Axis& axis) { return e.decidable(axis.extent); };
  return copy_of(e, result, value, !e.decidable(even) || !std::ranges::all_of(view.axes, is_fixed));
}

Value flattened(Emitter& e, const Value& value) {
  const Value view = without_constant_ones(as_array(e, value));
  return merge_groups(e, view, {{view.shape(), {}}});
}

Value flat_iterator(Emitter& e, const Value& value) {
  const Value view = flattened(e, value);
  return through_lens(e, view, view.shape(), {.spacing = {1}}, std::identity());
}

Value ravel(Emitter& e, const Value& value) {
  const Value array = as_array(e, value);
  Op* contiguous = contiguity(e, array);
  if (e.known(contiguous)) return reshape_to(e, array, {element_count(e, array.shape())});
  return copy_of(e, flattened(e, array), array, !e.decidable(contiguous));
}

Value writable_diagonal(Emitter& e, const Value& value, const Value& offset, int first, int second) {
  ir::Builder& b = e.b;
  if (value.rank() < 2) e.refuse("a diagonal needs an array with at least two axes", ErrorKind::ValueError);
  const Value view = move_axes(e, value, {first, second}, {-2, -1});
  Op* zero = b.index(0);
  Op* shift = as_index(e, offset, "a diagonal's offset");
  Op* above = b.le(zero, shift);
  Op* row = e.choose(above, zero, b.mul(shift, -1));
  Op* column = e.choose(above, shift, zero);

  Ops shape = view.shape();
  Op* width = b.sub(shape.back(), column);
  shape.pop_back();
  Op* height = b.sub(shape.back(), row);
  Op* length = e.choose(b.le(height, width), height, width);
  shape.back() = e.choose(b.le(zero, length), length, zero);
  Lens lens{.strides = numpy_strides(e, view), .spacing = spacing_of({view})};
  const size_t last = shape.size() - 1;
  lens.strides[last] = b.add(lens.strides[last], lens.strides.back());
  lens.spacing[last] = std::max(lens.spacing[last], lens.spacing.back());
  lens.strides.pop_back();
  lens.spacing.pop_back();
  return through_lens(e, view, shape, std::move(lens), [&b, row, column](Ops at) {
    Op* position = at.back();
    at.back() = b.add(position, row);
    at.push_back(b.add(position, column));
    return at;
  });
}

Value diagonal_view(Emitter& e, const Value& value, const Value& offset, int first, int second) {
  Value view = writable_diagonal(e, value, offset, first, second);
  view.read_only = true;
  return view;
}

Op* reinterpret_element(ir::Builder& b, Op* element, DType from, DType to) {
  element = narrow(b, element, from == DType::Bool ? DType::U8 : from);
  return widen(b, b.bitcast(element, to == DType::Bool ? DType::U8 : to), to);
}

Value reinterpret(Emitter& e, const Value& value, DType dtype) {
  const DType own = result_type({value});
  if (own == dtype) return value;
  if (bytes_of(own) != bytes_of(dtype) || is_complex(own) || is_complex(dtype) ||
      (value.is_array() && value.storage->byte_swapped)) {
    e.refuse(
        fmt::format("in a kernel, .view() takes only a native real type for another of its size, not {} for {}; "
                    "take the view outside and pass it in",
                    info(own).name, info(dtype).name));
  }
  if (!value.is_array()) return numpy_scalar(reinterpret_element(e.b, value.scalar, own, dtype), dtype);
  Lens lens{.strides = numpy_strides(e, value), .spacing = spacing_of({value}), .stored = stored_type(value)};
  Value view = through_lens(e, value, value.shape(), std::move(lens), std::identity());
  view.dtype = dtype;
  return view;
}

std::vector<int64_t> spacing_in_order(Emitter& e, int rank, char order, const Value& model) {
  if (order == 'K' && model.rank() == rank) return spacing_of({model});
  const bool fortran =
      order == 'F' || (order == 'A' && !is_contiguous(e, model) && is_contiguous(e, reverse_axes(e, model)));
  std::vector<int64_t> spacing(rank);
  std::iota(spacing.rbegin(), spacing.rend(), 1);
  if (fortran) std::ranges::reverse(spacing);
  return spacing;
}

Value full_in_order(Emitter& e, const Ops& shape, const Value& value, DType dtype, char order, const Value& model) {
  // A tensor that gets memory is in C's order, so another order is a transposed view of one.
  const std::vector<int> axes = widest_first(spacing_in_order(e, static_cast<int>(shape.size()), order, model));
  Ops stored;
  for (const int axis : axes) stored.push_back(shape[axis]);
  const Value source = value.is_array() ? transpose(e, broadcast_to(e, value, shape), axes) : value;
  std::vector<int> places(axes.size());
  std::iota(places.begin(), places.end(), 0);
  return move_axes(e, full(e, stored, source, dtype), places, axes);
}

}  // namespace tilery::frontend
