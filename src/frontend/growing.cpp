#include "frontend/growing.h"

#include <algorithm>

#include "frontend/arrays.h"
#include "frontend/dtypes.h"
#include "frontend/python_numbers.h"
#include "frontend/views.h"

namespace tilery::frontend {
namespace {

// A loop that may stop early or seldom append gets no more than this in advance.
constexpr double kMostBytesAhead = 64 << 20;

// Null for a loop that has no bound at the call.
Op* most_trips(Emitter& e, const ir::Block& body) {
  const Op* owner = body.owner;
  if (owner->is(Kind::If)) return e.b.index(1);
  Op* trips = owner->is(Kind::For) ? owner->operands[0] : nullptr;
  if (owner->is(Kind::While) && e.b.function().loop_values.contains(&body)) {
    const auto position = std::ranges::find(body.ops, Kind::Assume, &Op::kind);
    if (position != body.ops.end() && (*position)->operands.size() == 2) trips = (*position)->operands[1];
  }
  return trips && e.decidable(trips) ? trips : nullptr;
}

// Reserves a row for every time that this point can be reached, if those are few. A loop with no Reserve in it can
// run as one device kernel.
bool reserve_ahead(Emitter& e, const List& list) {
  ir::Builder& b = e.b;
  const int depth = list.length->parent->depth;
  Ops factors;
  for (int at = depth + 1; at <= b.depth(); ++at) factors.push_back(most_trips(e, b.open_block(at)));
  if (std::ranges::count(factors, nullptr) > 0) return false;
  const ir::Type real = ir::value_type(DType::F64);
  Op* bytes = b.real(real, bytes_of(list.rows.dtype));
  for (Op* factor : factors) bytes = b.mul(bytes, b.cast(factor, DType::F64));
  for (int k = 1; k < list.rows.rank(); ++k)
    bytes = b.mul(bytes, b.cast(b.max(list.rows.axes[k].extent, b.index(1)), DType::F64));
  if (!e.known(b.le(bytes, b.real(real, kMostBytesAhead)))) return false;
  const ir::Builder::Outside outside(b, depth);
  b.store(list.slack, b.add(b.load(list.slack), b.product(factors)));
  reserve_rows(e, list.rows, b.add(b.load(list.length), b.load(list.slack)));
  return true;
}

Op* checked_position(Emitter& e, const List& list, const Value& position) {
  Op* index = as_index(e, position, "a list's index");
  Op* length = load_count(e, list.length);
  return e.b.make(Kind::Subscript, index->type, {index, length, index, length},
                  {.flags = ir::kWraps,
                   .error = ErrorKind::IndexError,
                   .text = "list index {} is out of range for a list of length {}"});
}

void store_item(Emitter& e, const List& list, Op* position, const Value& item) {
  const Value row = take(e, list.rows, 0, position);
  Message mismatch("a list that grows in a loop or branch holds arrays of one shape, not ");
  mismatch << row.shape() << " and " << item.shape();
  for (int k = 0; k < row.rank(); ++k) same_extent(e, row.axes[k].extent, item.axes[k].extent, mismatch);
  check_fits(e, item, row.dtype);
  fill(e, row, snapshot(e, item, row));
  if (item.is_array()) e.copies.record({{row.storage, item}}, e.now());
}

Value copy_of(Emitter& e, const Value& view) {
  return e.generate(view.dtype, view.shape(), [&](const Ops& index) { return e.load(view, index); });
}

}  // namespace

bool grows(const Storage& storage) {
  const auto shape = ir::shape_of(storage.array);
  return !shape.empty() && is_endless(shape[0]);
}

Value growing_array(Emitter& e, const Ops& row_shape, DType dtype) {
  Ops shape = row_shape;
  shape.insert(shape.begin(), e.b.index(kEndless));
  Value array = empty(e, shape, dtype);
  reserve_rows(e, array, e.b.index(0));
  return array;
}

void reserve_rows(Emitter& e, const Value& array, Op* count) {
  if (e.parallel_loop()) {
    e.refuse(
        "within ty.grid or ty.tile, neither the length of a list nor the shape of an array can change at run time; "
        "allocate an array for the most that it may hold, or loop over range");
  }
  e.b.make(Kind::Reserve, {}, {array.storage->array, count});
}

Value rows_of(Emitter& e, const Value& array, Op* start, Op* count) {
  Value view = take(e, array, 0, start);
  view.axes.insert(view.axes.begin(), array.axes[0])->extent = count;
  return view;
}

Op* load_count(Emitter& e, Op* var) {
  Op* count = e.b.load(var);
  return count->range.low >= 0 ? count : e.b.assume(count, {0, kEndless - 1});
}

List declare_list(Emitter& e, const Value& like, const Value& length, int depth) {
  const ir::Builder::Outside outside(e.b, depth);
  Op* count = as_index(e, length, "a list's length");
  const List list{growing_array(e, like.shape(), like.dtype == DType::Index ? DType::I64 : like.dtype), like.weak,
                  like.is_array(), e.b.var_holding(count), e.b.var_holding(e.b.index(0))};
  reserve_rows(e, list.rows, count);
  return list;
}

bool list_can_hold(Emitter& /*e*/, const List& list, const Value& item) {
  if (item.is_array() != list.of_arrays || item.rank() + 1 != list.rows.rank()) return false;
  if (!item.weak) return !list.weak && item.dtype == list.rows.dtype;
  return result_type({{.dtype = list.rows.dtype, .weak = list.weak}, item}) == list.rows.dtype;
}

Value list_length(Emitter& e, const List& list) { return python_number(load_count(e, list.length)); }

Value list_item(Emitter& e, const List& list, const Value& position) {
  const Value row = take(e, list.rows, 0, checked_position(e, list, position));
  if (!list.of_arrays) {
    const Value number = numpy_scalar(e.load(row), row.dtype);
    return list.weak ? python_item(e, number) : number;
  }
  Value item = copy_of(e, row);
  e.copies.record({{item.storage, row}});
  return item;
}

void set_list_item(Emitter& e, const List& list, const Value& position, const Value& item) {
  store_item(e, list, checked_position(e, list, position), item);
}

void append_to_list(Emitter& e, const List& list, const Value& item) {
  ir::Builder& b = e.b;
  const bool has_room = !e.parallel_loop() && reserve_ahead(e, list);
  Op* position = load_count(e, list.length);
  if (!has_room) reserve_rows(e, list.rows, b.add(b.add(position, 1), b.load(list.slack)));
  store_item(e, list, position, item);
  b.store(list.length, b.add(position, 1));
}

void shorten_list(Emitter& e, const List& list, const Value& length) {
  ir::Builder& b = e.b;
  b.store(list.length, b.min(b.load(list.length), b.max(as_index(e, length, "a list's length"), b.index(0))));
}

void reverse_list(Emitter& e, const List& list) {
  const Value items = rows_of(e, list.rows, e.b.index(0), load_count(e, list.length));
  fill(e, items, copy_of(e, flip(e, items, 0)));
}

Value list_as_array(Emitter& e, const List& list) {
  return copy_of(e, rows_of(e, list.rows, e.b.index(0), load_count(e, list.length)));
}

}  // namespace tilery::frontend
