// Rows that are many enough to keep the machine busy are each walked from end to end. Otherwise a row is cut into
// blocks, and the blocks' totals are treated the same way, in place, level above level. A device takes rows that
// run through memory by tiles instead.
#include "frontend/scans.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "frontend/arrays.h"
#include "frontend/assignment.h"
#include "frontend/dtypes.h"
#include "frontend/reshaping.h"
#include "frontend/scan_tiles.h"
#include "frontend/ufuncs.h"
#include "frontend/views.h"

namespace tilery::frontend {

using scanning::Walker;

namespace {

constexpr int64_t kLongestUnrolled = 16;
constexpr int64_t kRound = 1 << 19;  // A CPU adds the carries of so many elements while they are still in its caches.

// Each block of the lowest level holds its own running totals. Level l is made of every block**l-th element.
void carry_between_blocks(ir::Builder& b, const Walker& walker, const Values& totals, Op* start, Op* extent) {
  const Rows& rows = walker.rows;
  const auto place = [&](Op* number, Op* step) { return b.add(start, b.add(b.mul(b.add(number, 1), step), -1)); };
  const auto add_carries = [&](Op* step, Lanes lanes) {
    Op* length = b.floor_div(extent, step);
    // The last element of a block belongs to the level above, and is done.
    const Ops parts = {b.max(b.add(b.ceil_div(length, walker.block), -1), b.index(0)), b.add(walker.block, -1)};
    rows.each(parts, lanes, [&](const Rows::At& at, const Ops& part) {
      Op* first = b.mul(b.add(part[0], 1), walker.block);
      Op* number = b.add(first, part[1]);
      b.when(b.lt(number, length), [&] {
        const Ops carry = walker.load(totals, at(place(b.add(first, -1), step)));
        const Ops index = at(place(number, step));
        walker.store(totals, index, walker.combine(carry, walker.load(totals, index)));
      });
    });
  };
  Op* levels = b.floor_div(b.add(bit_length(b, extent), -2), walker.bits);
  in_order(b, levels, [&](Op* level) {
    Op* step = walker.power(b.add(level, 1));
    Op* length = b.floor_div(extent, step);
    rows.each({b.ceil_div(length, walker.block)}, Lanes::DoNotPay, [&](const Rows::At& at, const Ops& part) {
      Op* first = b.mul(part[0], walker.block);
      walker.walk(totals, totals, walker.block_from(first, length),
                  [&](Op* k) { return at(place(b.add(first, k), step)); });
    });
  });
  in_order(b, levels, [&](Op* level) { add_carries(walker.power(b.sub(levels, level)), Lanes::DoNotPay); });
  add_carries(b.index(1), Lanes::Pay);
}

Values scan_rows(Emitter& e, Values arrays, int axis, bool reverse, const Combine& combine, bool associative,
                 Kind combiner = Kind::None) {
  ir::Builder& b = e.b;
  const Walker walker(e, arrays, axis, combine, associative, {.bits = 14, .rows = 8, .length = 1 << 18});
  const Rows& rows = walker.rows;
  Values results = walker.allocate(rows.length);
  Values totals = results;
  for (size_t k = 0; reverse && k < arrays.size(); ++k) {
    arrays[k] = flip(e, arrays[k], axis);
    totals[k] = flip(e, totals[k], axis);
  }
  const bool unrolled = ir::constant_of(rows.length).value_or(kLongestUnrolled + 1) <= kLongestUnrolled;
  const auto by_rows_or_blocks = [&] {
    const Lanes lanes = rows.side_by_side || unrolled ? Lanes::Pay : Lanes::DoNotPay;
    Op* in_rounds = by_target(b, walker.blocked, b.boolean(false));
    in_order(b, b.select(in_rounds, b.ceil_div(rows.length, kRound), b.index(1)), [&](Op* round) {
      Op* start = b.mul(round, kRound);
      Op* extent = b.select(in_rounds, b.min(b.index(kRound), b.sub(rows.length, start)), rows.length);
      Op* blocks = b.select(walker.blocked, b.ceil_div(extent, walker.block), b.index(1));
      rows.each({blocks}, lanes, [&](const Rows::At& at, const Ops& part) {
        Op* first = b.mul(part[0], walker.first_block);
        walker.walk(
            arrays, totals, b.min(walker.first_block, b.sub(extent, first)),
            [&](Op* k) { return at(b.add(b.add(start, first), k)); },
            b.both(b.lt(b.index(0), round), b.eq(part[0], b.index(0))));
      });
      b.when(walker.blocked, [&] { carry_between_blocks(b, walker, totals, start, extent); });
    });
  };
  b.when(is_positive(e, rows.length),
         [&] { b.when(walker.tiled, [&] { scan_by_tiles(b, walker, arrays, totals, combiner); }, by_rows_or_blocks); });
  for (size_t k = 0; k < arrays.size(); ++k) results[k].dtype = arrays[k].dtype;
  return results;
}

void broadcast_records(Emitter& e, Values& arrays) {
  if (arrays.empty()) e.refuse("give an array, or a tuple of one or more", ErrorKind::ValueError);
  for (Value& array : arrays) array = as_array(e, array);
  broadcast(e, arrays);
}

// The type that a ufunc's method works in: sums and products of narrow integers are widened.
DType working_type(Emitter& e, std::string_view function, DType own, std::optional<DType> dtype) {
  if (dtype) return *dtype;
  if ((function == "add" || function == "multiply") && !is_float(own))
    return is_unsigned(own) ? DType::U64 : DType::I64;
  const Value one = numpy_scalar(e.b.integer(ir::value_type(compute_type(own)), 1), own);
  return ufunc(e, function, {one, one}).dtype;
}

Value converted(Emitter& e, const Value& value, DType dtype) {
  return value.dtype == dtype ? value : astype(e, value, dtype);
}

std::vector<int> reduced_axes(const Emitter& e, int rank, const Over& over) {
  std::vector<int> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  axes = over.axes.value_or(axes);
  for (int& axis : axes) axis = normalise_axis(e, axis, rank);
  std::ranges::sort(axes);
  if (std::ranges::adjacent_find(axes) != axes.end()) e.refuse("duplicate value in 'axis'", ErrorKind::ValueError);
  return axes;
}

}  // namespace

Values scan(Emitter& e, Values arrays, int axis, bool reverse, const Combine& combine) {
  broadcast_records(e, arrays);
  return scan_rows(e, arrays, axis, reverse, combine, true);
}

Values fold(Emitter& e, Values arrays, const Over& over, const Combine& combine) {
  ir::Builder& b = e.b;
  broadcast_records(e, arrays);
  const int rank = arrays[0].rank();
  for (Value& array : arrays) array = reduced_axes_last(e, array, over);
  // A CPU's lanes run across the blocks, which hides the latency of each one's chain.
  const Walker walker(e, arrays, -1, combine, true, {.bits = 7, .rows = 32, .length = 1 << 12});
  const Rows& rows = walker.rows;
  Op* has_elements = is_positive(e, rows.length);
  e.check(has_elements, ErrorKind::ValueError, Message("an empty axis cannot be reduced by a function of your own"));
  const Values totals = walker.allocate(walker.first_blocks);
  b.when(has_elements, [&] {
    rows.each({walker.first_blocks}, Lanes::Pay, [&](const Rows::At& at, const Ops& part) {
      Op* first = b.mul(part[0], walker.first_block);
      const Ops total = walker.walk(arrays, {}, b.min(walker.first_block, b.sub(rows.length, first)),
                                    [&](Op* k) { return at(b.add(first, k)); });
      walker.store(totals, at(part[0]), total);
    });
  });
  b.when(walker.blocked, [&] {
    in_order(b, b.ceil_div(bit_length(b, b.add(walker.first_blocks, -1)), walker.bits), [&](Op* level) {
      Op* step = walker.power(level);
      Op* length = b.ceil_div(walker.first_blocks, step);
      rows.each({b.ceil_div(length, walker.block)}, Lanes::DoNotPay, [&](const Rows::At& at, const Ops& part) {
        Op* first = b.mul(part[0], walker.block);
        const Rows::At index = [&](Op* k) { return at(b.mul(b.add(first, k), step)); };
        const Ops total = walker.walk(totals, {}, walker.block_from(first, length), index);
        walker.store(totals, index(b.index(0)), total);
      });
    });
  });
  Values results;
  for (size_t k = 0; k < arrays.size(); ++k) {
    const Value total = take(e, totals[k], rows.axis, b.index(0));
    const Value result = map_elements(e, {total}, arrays[k].dtype, [](const Ops& x) { return x[0]; });
    results.push_back(with_reduced_axes(e, result, rank, over));
  }
  return results;
}

Value running(Emitter& e, std::string_view function, const Value& value, int axis, std::optional<DType> dtype) {
  constexpr std::string_view kAssociative[] = {
      "add",         "multiply",   "minimum",     "maximum",     "fmin",       "fmax",        "logaddexp",
      "bitwise_and", "bitwise_or", "bitwise_xor", "logical_and", "logical_or", "logical_xor", "hypot",
  };
  if (value.rank() == 0) e.refuse("cannot accumulate on a scalar", ErrorKind::TypeError);
  const Value terms = converted(e, value, working_type(e, function, value.dtype, dtype));
  const Combine combine = [&](const Values& left, const Values& right) {
    return Values{ufunc(e, function, {left[0], right[0]})};
  };
  const bool is_associative = std::ranges::count(kAssociative, function) > 0;
  const std::optional<Accumulation> how =
      is_associative && !is_complex(terms.dtype) ? accumulation(e, function, terms, terms) : std::nullopt;
  return scan_rows(e, {terms}, axis, false, combine, is_associative, how ? how->combiner : Kind::None)[0];
}

Value reduce_at(Emitter& e, std::string_view function, const Value& value, const Value& starts, int axis,
                std::optional<DType> dtype) {
  ir::Builder& b = e.b;
  axis = normalise_axis(e, axis, value.rank());
  if (starts.rank() != 1 || is_float(starts.dtype))
    e.refuse("the indices of reduceat must be integers with one axis", ErrorKind::TypeError);
  const Value terms = converted(e, value, working_type(e, function, value.dtype, dtype));
  const std::string_view on_bits = function == "logical_and"   ? "bitwise_and"
                                   : function == "logical_or"  ? "bitwise_or"
                                   : function == "logical_xor" ? "bitwise_xor"
                                                               : function;
  const std::optional<Accumulation> how = accumulation(e, on_bits, terms, terms);
  if (!how || how->negated)
    e.refuse(fmt::format("np.{}.reduceat is not supported in a kernel; loop over the segments", function));
  Op* length = terms.axes[axis].extent;
  Op* last = b.add(starts.axes[0].extent, -1);
  const auto start = [&](Op* segment) {
    Op* given = b.cast(e.load(starts, {segment}), DType::Index);
    Message message("index ");
    message << given << " out-of-bounds in " << function << ".reduceat [0, " << length << ")";
    Ops operands = {given, length};
    operands.insert(operands.end(), message.details.begin(), message.details.end());
    return b.make(Kind::Subscript, given->type, operands, {.error = ErrorKind::IndexError, .text = message.text});
  };
  Ops shape = terms.shape();
  shape[axis] = starts.axes[0].extent;
  return e.generate(terms.dtype, shape, [&](const Ops& index) {
    Op* first = start(index[axis]);
    Op* stop = b.select(b.eq(index[axis], last), length, start(b.min(b.add(index[axis], 1), last)));
    const ir::Type type = ir::value_type(compute_type(terms.dtype));
    return e.over(Kind::Reduce, type, {b.max(b.sub(stop, first), b.index(1))}, {.combiner = how->combiner},
                  [&](const Ops& k) {
                    Ops at = index;
                    at[axis] = b.add(first, k[0]);
                    return e.load(terms, at);
                  });
  });
}

Value reduced_axes_last(Emitter& e, const Value& value, const Over& over) {
  const std::vector<int> reduced = reduced_axes(e, value.rank(), over);
  std::vector<int> order;
  Ops shape;
  Op* length = e.b.index(1);
  for (int axis = 0; axis < value.rank(); ++axis) {
    Op* extent = value.axes[axis].extent;
    if (std::ranges::count(reduced, axis) > 0) {
      length = e.b.mul(length, extent);
    } else {
      order.push_back(axis);
      shape.push_back(extent);
    }
  }
  order.insert(order.end(), reduced.begin(), reduced.end());
  shape.push_back(length);
  const Value moved = transpose(e, as_array(e, value), order);
  return reduced.size() == 1 ? moved : reshape_to(e, moved, shape);
}

Value with_reduced_axes(Emitter& e, Value result, int rank, const Over& over) {
  const std::vector<int> reduced = reduced_axes(e, rank, over);
  for (auto axis = reduced.rbegin(); over.keepdims && axis != reduced.rend(); ++axis)
    result = expand_dims(e, result, *axis - rank);
  return result;
}

}  // namespace tilery::frontend
