// Broadcasting, and the views that only rearrange axes.
#pragma once

#include "frontend/emitter.h"

namespace tilery::frontend {

// An axis in [0, rank), counted from the end if it is negative.
int normalise_axis(const Emitter& e, int axis, int rank);

// The extent that two equal ones share; an error with `mismatch` if they differ.
Op* same_extent(Emitter& e, Op* a, Op* b, const Message& mismatch, ErrorKind kind = ErrorKind::ValueError);
// Makes the arrays among `values` views of one shape, and returns it.
Ops broadcast(Emitter& e, Values& values, ErrorKind kind = ErrorKind::ValueError);
// The same for all but the last few axes of two stacks of vectors or matrices.
Ops broadcast_leading(Emitter& e, Value& left, int left_core, Value& right, int right_core);
Value leading_axes(Value view, int dropped);
// As for an assignment: only `value` may stretch.
Value broadcast_to(Emitter& e, const Value& value, const Ops& shape);
// np.broadcast_to.
Value broadcast_view(Emitter& e, const Value& value, const Ops& shape);

// Ranks the axes of a result as NumPy's order 'K' does, from operands of one shape. See Storage::spacing.
std::vector<int64_t> spacing_of(const Values& operands);

// A function of the elements of broadcast operands; a scalar if they have no axes.
Value map_elements(Emitter& e, Values operands, DType dtype, const std::function<Op*(const Ops&)>& function);

Value transpose(Emitter& e, const Value& value, const std::vector<int>& order);
Value swap_axes(Emitter& e, const Value& value, int first, int second);
Value expand_dims(Emitter& e, const Value& value, int axis);
Value flip(Emitter& e, const Value& value, int axis);
// The view at one position, known to be in range, of an axis.
Value take(Emitter& e, const Value& value, int axis, Op* position);
// The same for an interval.
Value part_of(Emitter& e, const Value& value, int axis, Op* start, Op* extent);

Value reverse_axes(Emitter& e, const Value& value);
Value move_axes(Emitter& e, const Value& value, const std::vector<int>& sources, const std::vector<int>& places);
Value squeeze(Emitter& e, const Value& value, const std::optional<std::vector<int>>& axes);
// An array with new axes in front, if it has fewer.
Value with_rank(Emitter& e, Value value, size_t rank);
// np.atleast_1d, 2d and 3d.
Value at_least(Emitter& e, const Value& value, int rank);
// A vector that broadcasts along every axis but one.
Value along(Emitter& e, const Value& vector, int axis, int rank);
// np.rot90.
Value rotate(Emitter& e, const Value& value, int quarters, int first, int second);
Value sliding_windows(Emitter& e, const Value& value, const Ops& window, const std::vector<int>& axes);

}  // namespace tilery::frontend
