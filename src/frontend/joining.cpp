#include "frontend/joining.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "frontend/arrays.h"
#include "frontend/assignment.h"
#include "frontend/dtypes.h"
#include "frontend/formula.h"
#include "frontend/python_numbers.h"
#include "frontend/reshaping.h"
#include "frontend/views.h"

namespace tilery::frontend {
namespace {

// Where loops are not split, every part is read for every element.
constexpr size_t kMostFusedParts = 4;
constexpr int kMostSections = 256;

// A new array whose element at each index is the value's at another.
Value reindexed(Emitter& e, const Value& value, const Ops& shape, const std::function<Op*(int, Op*)>& source) {
  return e.generate(value.dtype, shape, [&](Ops index) {
    for (int k = 0; k < value.rank(); ++k) index[k] = source(k, index[k]);
    return e.load(value, index);
  });
}

Op* clamped(ir::Builder& b, Op* position, Op* extent) { return b.min(b.max(position, b.index(0)), b.add(extent, -1)); }

bool has_elements(Emitter& e, Op* extent) { return e.known(e.b.lt(e.b.index(0), extent)); }

// Whether computing an element may take a loop.
bool is_dear(const Op* array, std::unordered_set<const Op*>& seen) {
  if (!array->is(Kind::Tensor) || !seen.insert(array).second) return false;
  return ir::any_op(array->body(), [&](const Op* op) {
    return !op->regions.empty() || (op->is(Kind::Load) && is_dear(ir::array_of(op), seen));
  });
}

bool is_worth_fusing(Emitter& e, const Values& parts, int axis) {
  const auto is_constant = [&](const Value& part) { return part.axes[axis].extent->is(Kind::Const); };
  std::unordered_set<const Op*> seen;
  return !parts.empty() && (parts.size() <= kMostFusedParts || std::ranges::all_of(parts, is_constant)) &&
         std::ranges::all_of(parts, [&](const Value& part) {
           return has_elements(e, part.axes[axis].extent) && !is_dear(part.storage->array, seen);
         });
}

Ops joined_shape(Emitter& e, const Values& parts, int axis) {
  Ops shape = parts[0].shape();
  shape[axis] = e.b.index(0);
  for (const Value& part : parts) {
    if (part.rank() != parts[0].rank())
      e.refuse("all the arrays to join must have the same number of dimensions", ErrorKind::ValueError);
    Message mismatch("the arrays to join may differ only along axis ");
    mismatch << axis << ", but have shapes " << parts[0].shape() << " and " << part.shape();
    for (int k = 0; k < part.rank(); ++k) {
      Op* extent = part.axes[k].extent;
      shape[k] = k == axis ? checked(e, Kind::Add, shape[k], extent) : same_extent(e, shape[k], extent, mismatch);
    }
  }
  return shape;
}

Value joined_by_choice(Emitter& e, const Values& parts, int axis, const Ops& shape, DType dtype) {
  ir::Builder& b = e.b;
  return e.generate(dtype, shape, [&](const Ops& index) {
    Op* chosen = nullptr;
    Op* start = b.index(0);
    for (const Value& part : parts) {
      Ops at = index;
      at[axis] = clamped(b, b.sub(index[axis], start), part.axes[axis].extent);
      Op* element = widen(b, narrow(b, e.load(part, at), dtype), dtype);
      chosen = chosen ? b.select(b.lt(index[axis], start), chosen, element) : element;
      start = b.add(start, part.axes[axis].extent);
    }
    return chosen;
  });
}

// Where a position, at most one extent outside [0, extent), lands if the ends are joined.
Op* wrapped(ir::Builder& b, Op* position, Op* extent) {
  return b.select(b.lt(position, b.index(0)), b.add(position, extent),
                  b.select(b.lt(position, extent), position, b.sub(position, extent)));
}

// The element of an axis that np.pad puts at a position, which is at most `reach` outside it.
Op* padded_position(Emitter& e, std::string_view mode, Op* position, Op* extent, Op* reach) {
  ir::Builder& b = e.b;
  if (mode == "constant" || mode == "edge") return clamped(b, position, extent);
  if (mode == "wrap") return e.known(b.le(reach, extent)) ? wrapped(b, position, extent) : b.mod(position, extent);
  const int64_t doubled = mode == "symmetric" ? 1 : 0;  // Whether the mirror shows the edge again.
  Op* half_period = b.add(extent, doubled - 1);
  if (!e.known(b.le(reach, half_period))) position = b.mod(position, b.mul(half_period, 2));
  Op* beyond = b.sub(b.add(b.mul(half_period, 2), -doubled), position);
  return b.select(b.lt(position, b.index(0)), b.sub(b.index(-doubled), position),
                  b.select(b.lt(position, extent), position, beyond));
}

// For an array that may be empty, and so has no element to read in place of the padding.
Value pad_in_memory(Emitter& e, const Value& value, const Ops& widths, const Ops& shape, const Values& constants) {
  const Value result = empty(e, shape, value.dtype, spacing_of({value}));
  Value middle = result;
  for (int k = 0; k < value.rank(); ++k) {
    const size_t side = 2 * static_cast<size_t>(k);
    Op* end = e.b.add(widths[side], value.axes[k].extent);
    fill(e, part_of(e, result, k, e.b.index(0), widths[side]), constants[side]);
    fill(e, part_of(e, result, k, end, widths[side + 1]), constants[side + 1]);
    middle = part_of(e, middle, k, widths[side], value.axes[k].extent);
  }
  fill(e, middle, value);
  return result;
}

Items along_axis(Emitter& e, const Value& value, const Value& indices, int axis) {
  if (!is_integer(indices.dtype)) e.refuse("`indices` must be an integer array", ErrorKind::IndexError);
  if (indices.rank() != value.rank())
    e.refuse("`indices` and `arr` must have the same number of dimensions", ErrorKind::ValueError);
  axis = normalise_axis(e, axis, value.rank());
  Items items;
  for (int k = 0; k < value.rank(); ++k)
    items.emplace_back(k == axis ? indices : along(e, counting(e, value.axes[k].extent), k, value.rank()));
  return items;
}

}  // namespace

Value concatenate(Emitter& e, const Values& given, std::optional<int> given_axis, std::optional<DType> dtype) {
  if (given.empty()) e.refuse("need at least one array to concatenate", ErrorKind::ValueError);
  Values parts;
  for (const Value& part : given) {
    if (given_axis && part.rank() == 0)
      e.refuse("zero-dimensional arrays cannot be concatenated; put the number in a list", ErrorKind::ValueError);
    parts.push_back(given_axis ? part : flattened(e, part));
  }
  const DType type = dtype.value_or(result_type(parts));
  for (const Value& part : parts) {
    if (!casts_within_kind(part.dtype, type)) {
      e.refuse(fmt::format("cannot cast {} to {} with casting rule 'same_kind'; convert with astype",
                           info(part.dtype).name, info(type).name),
               ErrorKind::TypeError);
    }
  }
  const int axis = normalise_axis(e, given_axis.value_or(0), parts[0].rank());
  const Ops shape = joined_shape(e, parts, axis);
  const std::vector<int64_t> spacing = spacing_of(parts);
  std::erase_if(parts, [&](const Value& part) { return e.known(e.b.eq(part.axes[axis].extent, e.b.index(0))); });
  if (is_worth_fusing(e, parts, axis)) {
    const Value result = joined_by_choice(e, parts, axis, shape, type);
    result.storage->spacing = spacing;
    return result;
  }
  const Value result = empty(e, shape, type, spacing);
  Op* start = e.b.index(0);
  for (const Value& part : parts) {
    fill(e, part_of(e, result, axis, start, part.axes[axis].extent), part);
    start = e.b.add(start, part.axes[axis].extent);
  }
  return result;
}

Value roll(Emitter& e, const Value& value, const Values& shifts, const std::optional<std::vector<int>>& axes) {
  ir::Builder& b = e.b;
  if (!axes) return reshape_to(e, roll(e, flattened(e, value), shifts, std::vector{0}), value.shape());
  if (shifts.size() != axes->size() && shifts.size() != 1 && axes->size() != 1)
    e.refuse("`shift` and `axis` must have the same length, or length one", ErrorKind::ValueError);
  const Ops shape = value.shape();
  Ops totals(shape.size(), b.index(0));
  for (size_t k = 0; k < (shifts.size() == 1 ? axes->size() : shifts.size()); ++k) {
    const int axis = normalise_axis(e, (*axes)[k % axes->size()], value.rank());
    totals[axis] = checked(e, Kind::Add, totals[axis], as_index(e, shifts[k % shifts.size()], "a shift"));
  }
  for (size_t k = 0; k < shape.size(); ++k) {
    // A constant shift is kept, so that the piece that wraps has a constant length.
    const bool kept = totals[k]->is(Kind::Const) && totals[k]->range.low > INT32_MIN &&
                      e.known(b.le(b.apply(Kind::Abs, {totals[k]}), shape[k]));
    if (!kept) totals[k] = b.mod(totals[k], shape[k]);
  }
  const Value result =
      reindexed(e, as_array(e, value), shape, [&](int k, Op* i) { return wrapped(b, b.sub(i, totals[k]), shape[k]); });
  result.storage->spacing = spacing_of({value});
  return result;
}

Value repeat_each(Emitter& e, const Value& given, const Value& count, std::optional<int> given_axis) {
  const Value value = given_axis ? at_least(e, given, 1) : flattened(e, given);
  const int axis = normalise_axis(e, given_axis.value_or(0), value.rank());
  Op* times = as_shape(e, {count})[0];
  Ops shape = value.shape();
  shape[axis] = checked(e, Kind::Mul, shape[axis], times);
  return reindexed(e, value, shape, [&](int k, Op* i) { return k == axis ? e.b.floor_div(i, times) : i; });
}

Value tile(Emitter& e, const Value& given, const Ops& counts) {
  const Value value = with_rank(e, as_array(e, given), counts.size());
  Ops shape = value.shape();
  for (size_t k = 1; k <= counts.size(); ++k)
    shape[shape.size() - k] = checked(e, Kind::Mul, shape[shape.size() - k], counts[counts.size() - k]);
  return reindexed(e, value, shape, [&](int k, Op* i) { return e.b.mod(i, value.axes[k].extent); });
}

Value cycled(Emitter& e, const Value& value, const Ops& shape) {
  ir::Builder& b = e.b;
  Value source = flattened(e, value);
  Op* size = b.index(1);
  for (Op* extent : shape) size = checked(e, Kind::Mul, size, extent);
  // NumPy repeats zeros in place of nothing.
  if (!has_elements(e, source.axes[0].extent)) {
    const Value zero = astype(e, python_whole(e, 0), source.dtype);
    const Value missing = python_number(b.cast(b.eq(source.axes[0].extent, b.index(0)), DType::Index));
    source = pad(e, source, {python_whole(e, 0), missing}, "constant", {zero, zero});
  }
  Op* count = source.axes[0].extent;
  const bool enough = e.known(b.le(size, count));
  return reshape_to(e, reindexed(e, source, {size}, [&](int, Op* i) { return enough ? i : b.mod(i, count); }), shape);
}

Value insert(Emitter& e, const Value& value, const Value& position, const Value& given, int axis) {
  if (position.rank() > 0) e.refuse("in a kernel np.insert takes one position; use np.concatenate for more");
  axis = normalise_axis(e, axis, value.rank());
  Op* place = as_index(e, position, "a position");
  Op* extent = value.axes[axis].extent;
  e.check(e.b.both(e.b.le(e.b.mul(extent, -1), place), e.b.le(place, extent)), ErrorKind::IndexError,
          Message("index ") << place << " is out of bounds for axis " << axis << " with size " << extent);
  // The first axis of what is inserted counts the new layers.
  const Value layers =
      move_axes(e, with_rank(e, as_array(e, astype(e, given, value.dtype)), value.rank()), {0}, {axis});
  Ops shape = value.shape();
  shape[axis] = layers.axes[axis].extent;
  const Values halves = split_at(e, value, {position}, axis);
  Value result = concatenate(e, {halves[0], broadcast_to(e, layers, shape), halves[1]}, axis, {});
  result.axes[axis].extent = e.b.add(extent, shape[axis]);
  return result;
}

Value kron(Emitter& e, const Value& left, const Value& right) {
  const size_t rank = std::max(left.axes.size(), right.axes.size());
  const Value coarse = with_rank(e, as_array(e, left), rank);
  const Ops inner = with_rank(e, as_array(e, right), rank).shape();
  const Value fine = tile(e, right, coarse.shape());
  const auto block_of = [&](int k, Op* i) { return e.b.floor_div(i, inner[k]); };
  return Formula(e, reindexed(e, coarse, fine.shape(), block_of)) * fine;
}

Value pad(Emitter& e, const Value& given, const Values& given_widths, std::string_view mode, const Values& constants) {
  ir::Builder& b = e.b;
  constexpr std::string_view kModes[] = {"constant", "edge", "wrap", "reflect", "symmetric"};
  if (std::ranges::count(kModes, mode) == 0) {
    e.refuse(
        fmt::format("np.pad's mode '{}' is not supported in a kernel; use constant, edge, wrap, reflect or "
                    "symmetric, and assign to the border afterwards",
                    mode));
  }
  const Value value = as_array(e, given);
  const bool is_constant = mode == "constant";
  Ops widths = as_indices(e, given_widths, "a pad's width");
  for (Op*& width : widths) width = non_negative(e, width, "a pad's width cannot be negative");
  Values fills;
  for (const Value& constant : constants) fills.push_back(astype(e, constant, value.dtype));
  const Ops extents = value.shape();
  Ops shape;
  for (size_t k = 0; k < extents.size(); ++k) {
    shape.push_back(checked(e, Kind::Add, extents[k], checked(e, Kind::Add, widths[2 * k], widths[2 * k + 1])));
    if (is_constant || has_elements(e, extents[k])) continue;
    e.check(b.either(b.lt(b.index(0), extents[k]), b.eq(shape[k], b.index(0))), ErrorKind::ValueError,
            Message("an empty axis can only be padded with a constant"));
  }
  if (is_constant && !std::ranges::all_of(extents, [&](Op* extent) { return has_elements(e, extent); }))
    return pad_in_memory(e, value, widths, shape, fills);

  const Value result = e.generate(value.dtype, shape, [&](Ops index) {
    Ops at;
    for (size_t k = 0; k < index.size(); ++k) {
      index[k] = b.sub(index[k], widths[2 * k]);
      at.push_back(padded_position(e, mode, index[k], extents[k], b.max(widths[2 * k], widths[2 * k + 1])));
    }
    Op* element = e.load(value, at);
    for (size_t k = 0; is_constant && k < index.size(); ++k) {
      element = b.select(b.lt(index[k], b.index(0)), fills[2 * k].scalar,
                         b.select(b.lt(index[k], extents[k]), element, fills[2 * k + 1].scalar));
    }
    return element;
  });
  result.storage->spacing = spacing_in_order(e, value.rank(), 'A', value);
  return result;
}

Values split_at(Emitter& e, const Value& value, const Values& positions, int axis) {
  Items items(normalise_axis(e, axis, value.rank()) + 1, Slice{});
  Values parts;
  for (size_t k = 0; k <= positions.size(); ++k) {
    items.back() = Slice{k > 0 ? std::optional(positions[k - 1]) : std::nullopt,
                         k < positions.size() ? std::optional(positions[k]) : std::nullopt};
    parts.push_back(get_item(e, value, items));
  }
  return parts;
}

Values split_into(Emitter& e, const Value& value, int sections, int axis, bool equal) {
  ir::Builder& b = e.b;
  if (sections <= 0) e.refuse("the number of sections must be larger than 0", ErrorKind::ValueError);
  if (sections > kMostSections) e.refuse("a kernel splits an array into at most 256 sections; use reshape");
  axis = normalise_axis(e, axis, value.rank());
  Op* length = b.floor_div(value.axes[axis].extent, sections);
  Op* longer = b.mod(value.axes[axis].extent, sections);
  if (equal) {
    same_extent(e, longer, b.index(0), Message("array split does not result in an equal division"));
    longer = b.index(0);
  }
  const auto start = [&](int64_t k) { return b.add(b.mul(length, k), b.min(longer, b.index(k))); };
  Values parts;
  for (int k = 0; k < sections; ++k) parts.push_back(part_of(e, value, axis, start(k), b.sub(start(k + 1), start(k))));
  return parts;
}

Value take_from(Emitter& e, const Value& value, const Value& indices, int axis, std::string_view mode) {
  axis = normalise_axis(e, axis, value.rank());
  const Formula extent(e, value.axes[axis].extent);
  Formula positions(e, is_float(indices.dtype) || indices.weak ? indices : astype(e, indices, DType::I64));
  if (mode == "wrap") {
    positions = positions.apply("remainder", extent);
  } else if (mode == "clip") {
    positions = positions.apply("minimum", extent - 1).apply("maximum", 0);
  } else if (mode != "raise") {
    e.refuse("`mode` must be 'raise', 'wrap' or 'clip'", ErrorKind::ValueError);
  }
  Items items(axis, Slice{});
  items.emplace_back(Value(positions));
  const Value taken = get_item(e, value, items);
  return taken.is_array() && taken.storage == value.storage ? full(e, taken.shape(), taken, taken.dtype) : taken;
}

Value choose_among(Emitter& e, const Value& keys, const Values& choices) {
  if (choices.empty() || is_float(keys.dtype))
    e.refuse("np.choose needs integers, and at least one choice", ErrorKind::ValueError);
  const DType dtype = result_type(choices);
  for (const Value& choice : choices) check_fits(e, choice, dtype);
  Values operands = choices;
  operands.push_back(keys);
  return map_elements(e, operands, dtype, [&, &b = e.b](Ops x) {
    Op* key = b.cast(x.back(), DType::Index);
    x.pop_back();
    e.check(b.both(b.le(b.index(0), key), b.lt(key, b.index(std::ssize(x)))), ErrorKind::ValueError,
            Message("invalid entry in choice array: ") << key);
    for (Op*& element : x) element = widen(b, element, dtype);
    return pick(b, key, x);
  });
}

Value take_along_axis(Emitter& e, const Value& value, const Value& indices, int axis) {
  return get_item(e, value, along_axis(e, value, indices, axis));
}

void put_along_axis(Emitter& e, const Value& value, const Value& indices, const Value& source, int axis) {
  set_item(e, value, along_axis(e, value, indices, axis), source);
}

}  // namespace tilery::frontend
