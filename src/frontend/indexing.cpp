#include "frontend/indexing.h"

#include <fmt/core.h>

#include <algorithm>

#include "frontend/arrays.h"
#include "frontend/dtypes.h"
#include "frontend/lens.h"
#include "frontend/masks.h"
#include "frontend/views.h"

namespace tilery::frontend {
namespace {

struct Span {
  Op* start;
  Op* extent;
  Op* step;
};

Message& name_axis(Message& message, const Value& array, int axis) {
  const std::string& name = array.storage->array->attrs.text;
  message << " is out of bounds for axis " << axis << " of ";
  return message << (name.empty()      ? "an array"
                     : is_whole(array) ? "'" + name + "'"
                                       : "a view of '" + name + "'")
                 << " with shape " << array.shape() << "; indices count from 0, and stop short of the extent";
}

Op* checked_position(Emitter& e, Op* position, const Value& array, int axis) {
  ir::Builder& b = e.b;
  Op* extent = array.axes[axis].extent;
  Message message("index ");
  name_axis(message << position, array, axis);
  Ops operands = {position, extent};
  operands.insert(operands.end(), message.details.begin(), message.details.end());
  return b.make(Kind::Subscript, position->type, std::move(operands),
                {.flags = ir::kWraps, .error = ErrorKind::IndexError, .text = message.text});
}

// Wraps a slice's bound and clips it to [low, high].
Op* clip_bound(Emitter& e, Op* bound, Op* extent, Op* low, Op* high) {
  ir::Builder& b = e.b;
  Op* negative = b.lt(bound, b.index(0));
  const auto from_end = [&] {
    Op* wrapped = b.add(bound, extent);
    return e.known(b.le(low, wrapped)) ? wrapped : b.max(wrapped, low);
  };
  const auto from_start = [&] { return e.known(b.le(bound, high)) ? bound : b.min(bound, high); };
  if (e.decidable(negative)) return b.decide(negative) ? from_end() : from_start();
  // The loops around a bound may settle its cases. Nothing settles data, so its form must show its range.
  const auto is_data = [](const ir::Linear::Term& term) {
    return term.atom->is(Kind::Cast) && !term.atom->invariant();
  };
  if (std::ranges::any_of(linear_form(bound).terms, is_data))
    return b.min(b.max(b.select(negative, b.add(bound, extent), bound), low), high);
  return b.select(negative, from_end(), from_start());
}

Span slice_span(Emitter& e, const Slice& slice, Op* extent) {
  ir::Builder& b = e.b;
  Op* step = slice.step ? as_index(e, *slice.step, "a slice's step") : b.index(1);
  const bool backwards = e.known(b.lt(step, b.index(0)));
  Op* stride = backwards ? b.mul(step, -1) : step;
  e.check(b.lt(b.index(0), stride), ErrorKind::ValueError,
          Message("slice step cannot be zero, nor negative if it varies within the kernel"));
  Op* low = b.index(backwards ? -1 : 0);
  Op* high = b.add(extent, low);
  const auto bound = [&](const std::optional<Value>& given, Op* otherwise) {
    return given ? clip_bound(e, as_index(e, *given, "a slice's bound"), extent, low, high) : otherwise;
  };
  Op* start = bound(slice.start, backwards ? high : low);
  Op* stop = bound(slice.stop, backwards ? low : high);
  return {start, count_steps(e, backwards ? b.sub(start, stop) : b.sub(stop, start), stride), step};
}

Span tile_span(Emitter& e, const Tile& tile, const Value& array, int axis) {
  ir::Builder& b = e.b;
  Op* extent = array.axes[axis].extent;
  const auto within = [&](Op* low, Op* high) { return b.both(b.le(b.index(0), low), b.le(high, extent)); };
  if (!e.known(within(tile.low, tile.high))) {
    Op* end = b.add(tile.begin, tile.size);
    if (!tile.shifted) return slice_span(e, {python_number(tile.begin), python_number(end)}, extent);
    Message message("the shifted tile ");
    e.check(within(tile.begin, end), ErrorKind::IndexError,
            name_axis(message << tile.begin << ":" << end, array, axis));
  }
  return {tile.begin, tile.size, b.index(1)};
}

Value narrowed(Emitter& e, const Value& view, int axis, const Span& span) {
  Axis kept = view.axes[axis];
  kept.extent = span.extent;
  if (kept.source >= 0) kept.step = e.b.mul(kept.step, span.step);
  Value result = take(e, view, axis, span.start);
  result.axes.insert(result.axes.begin() + axis, kept);
  return result;
}

void require_integers(const Emitter& e, const Value& index) {
  if (is_float(index.dtype)) {
    e.refuse(fmt::format("an index must be an integer, not {}; divide with //, or convert it with int() or astype",
                         type_name(index)),
             ErrorKind::IndexError);
  }
}

// A mask stands for an index array on each axis that it covers. One without axes covers a new axis of extent 1.
void pick_by_mask(Emitter& e, Selection& selection, Value flags, int& axis, int& user_axis) {
  const bool adds_axis = flags.rank() == 0;
  if (adds_axis) {
    flags = expand_dims(e, flags, 0);
    selection.view = expand_dims(e, selection.view, axis);
  }
  for (int k = 0; k < flags.rank(); ++k) {
    Op* extent = flags.axes[k].extent;
    Op* covered = selection.view.axes[axis + k].extent;
    Message mismatch("boolean index did not match indexed array along axis ");
    mismatch << user_axis + k << "; size of axis is " << covered << " but size of corresponding boolean axis is "
             << extent;
    // NumPy lets an axis of length zero mask any other.
    if (e.known(e.b.eq(extent, covered)) || !e.known(e.b.eq(extent, e.b.index(0))))
      same_extent(e, extent, covered, mismatch, ErrorKind::IndexError);
  }
  for (const Value& coordinate : mask_of(e, flags).coordinates)
    selection.pickers.push_back({coordinate, axis++, adds_axis ? user_axis : user_axis++, true});
}

// The number of axes that no item names.
int spare_axes(const Emitter& e, const Value& array, const Items& items) {
  const auto count = [&](auto kind) {
    return static_cast<int>(
        std::ranges::count_if(items, [](const Item& item) { return std::holds_alternative<decltype(kind)>(item); }));
  };
  if (count(Ellipsis{}) > 1) e.refuse("an index can only have a single ellipsis ('...')", ErrorKind::IndexError);
  int named = static_cast<int>(items.size()) - count(Ellipsis{}) - count(NewAxis{});
  for (const Item& item : items) {
    if (const Value* index = std::get_if<Value>(&item); index && index->dtype == DType::Bool)
      named += index->rank() - 1;
  }
  if (named > array.rank()) {
    e.refuse(fmt::format("too many indices for array: array is {}-dimensional, but {} were indexed; give at most one "
                         "index for each axis",
                         array.rank(), named),
             ErrorKind::IndexError);
  }
  return array.rank() - named;
}

}  // namespace

Selection select(Emitter& e, const Value& array, const Items& items) {
  const int spare = spare_axes(e, array, items);
  Selection selection{.is_element = spare == 0, .indexed = as_array(e, array)};
  Value& view = selection.view = selection.indexed;
  int axis = 0;
  int user_axis = 0;
  // Index arrays and integers that stand together are replaced in place; otherwise their shape comes first.
  int runs = 0;
  bool in_run = false;
  for (const Item& item : items) {
    const Value* index = std::get_if<Value>(&item);
    if (index && !in_run) selection.place = runs++ == 0 ? axis : 0;
    in_run = index != nullptr;
    selection.is_element = selection.is_element && index && index->rank() == 0 && index->dtype != DType::Bool;
    if (index && index->dtype == DType::Bool) {
      pick_by_mask(e, selection, *index, axis, user_axis);
    } else if (index) {
      require_integers(e, *index);
      if (index->rank() > 0) {
        selection.pickers.push_back({*index, axis++, user_axis++, false});
        selection.is_distinct = false;
      } else {
        view = take(e, view, axis, checked_position(e, as_index(e, *index, "an index"), array, user_axis++));
      }
    } else if (const Slice* slice = std::get_if<Slice>(&item)) {
      view = narrowed(e, view, axis++, slice_span(e, *slice, array.axes[user_axis++].extent));
    } else if (const Tile* tile = std::get_if<Tile>(&item)) {
      view = narrowed(e, view, axis++, tile_span(e, *tile, array, user_axis++));
    } else if (std::holds_alternative<NewAxis>(item)) {
      view = expand_dims(e, view, axis++);
    } else {
      axis += spare;
      user_axis += spare;
    }
  }

  selection.shape = view.shape();
  Values indices;
  for (const Selection::Picker& picker : selection.pickers) {
    selection.shape.erase(selection.shape.begin() + picker.axis - static_cast<int>(indices.size()));
    indices.push_back(picker.indices);
  }
  const Ops picked = broadcast(e, indices, ErrorKind::IndexError);
  for (size_t k = 0; k < indices.size(); ++k) selection.pickers[k].indices = indices[k];
  if (!picked.empty()) selection.shape.insert(selection.shape.begin() + selection.place, picked.begin(), picked.end());
  return selection;
}

Ops Selection::picks(Emitter& e, const Ops& index) const {
  Ops positions;
  for (const Picker& picker : pickers) {
    Op* position = e.b.cast(e.load(picker.indices, index), DType::Index);
    positions.push_back(picker.of_mask ? position : checked_position(e, position, indexed, picker.user_axis));
  }
  return positions;
}

Ops Selection::locate(Emitter& e, const Ops& index) const {
  if (pickers.empty()) return index;
  Ops result = index;
  const auto first = result.begin() + place;
  const Ops picked(first, first + pickers[0].indices.rank());
  result.erase(first, first + pickers[0].indices.rank());
  const Ops positions = picks(e, picked);
  for (size_t k = 0; k < pickers.size(); ++k) result.insert(result.begin() + pickers[k].axis, positions[k]);
  return result;
}

Value read(Emitter& e, const Selection& selection) {
  const Value& view = selection.view;
  if (selection.is_element) return numpy_scalar(e.load(view), view.dtype);
  if (selection.pickers.empty() && !is_flat_iterator(view)) return view;
  return e.generate(view.dtype, selection.shape,
                    [&](const Ops& index) { return e.load(view, selection.locate(e, index)); });
}

}  // namespace tilery::frontend
