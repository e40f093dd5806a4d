// Arrays whose length is found as the kernel runs: the lists that loops append to, and the names whose shape changes.
#pragma once

#include "frontend/emitter.h"

namespace tilery::frontend {

// The declared extent of an axis that grows. Only the rows that a Reserve has asked for may be touched.
inline constexpr int64_t kEndless = (int64_t{1} << 40) + 1;

inline bool is_endless(const Op* extent) { return ir::is_constant(extent, kEndless); }
bool grows(const Storage& storage);

// An array with an endless first axis, and no rows yet.
Value growing_array(Emitter& e, const Ops& row_shape, DType dtype);
void reserve_rows(Emitter& e, const Value& array, Op* count);
// A view of rows that have been reserved.
Value rows_of(Emitter& e, const Value& array, Op* start, Op* count);
// What a Var holds, which is a number of rows.
Op* load_count(Emitter& e, Op* var);

// A list of numbers, or of arrays of one shape. It holds copies, and gives copies.
struct List {
  Value rows;
  bool weak = false;
  bool of_arrays = false;
  Op* length = nullptr;  // A Var.
  Op* slack = nullptr;   // A Var: rows past the length, reserved before a loop for the appends in it.
};

// A list of `length` items such as `like`, yet to be set, in the open block at `depth`.
List declare_list(Emitter& e, const Value& like, const Value& length, int depth);
bool list_can_hold(Emitter& e, const List& list, const Value& item);
Value list_length(Emitter& e, const List& list);
Value list_item(Emitter& e, const List& list, const Value& position);
void set_list_item(Emitter& e, const List& list, const Value& position, const Value& item);
void append_to_list(Emitter& e, const List& list, const Value& item);
// Keeps the first `length` items, or all if there are fewer.
void shorten_list(Emitter& e, const List& list, const Value& length);
void reverse_list(Emitter& e, const List& list);
// The items as they stand, stacked in a new array.
Value list_as_array(Emitter& e, const List& list);

}  // namespace tilery::frontend
