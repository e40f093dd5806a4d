// Making arrays, and copying between them.
#pragma once

#include "frontend/emitter.h"

namespace tilery::frontend {

// The extent, or a ValueError with the message if it is negative.
Op* non_negative(Emitter& e, Op* extent, std::string_view message);
// Extents from a user's shape; a negative one is a ValueError.
Ops as_shape(Emitter& e, const Values& extents);
// Gives a new array the user's name for it, for messages and reports.
void set_name(const Value& value, const std::string& name);

// `spacing` is as in Storage; none means C's order.
Value empty(Emitter& e, const Ops& shape, DType dtype, const std::vector<int64_t>& spacing = {});
// The strides of such an array, in elements.
Ops strides_for(ir::Builder& b, const Ops& shape, const std::vector<int64_t>& spacing);
Value full(Emitter& e, const Ops& shape, const Value& value, DType dtype);
Value arange(Emitter& e, const Value& start, const Value& stop, const Value& step, std::optional<DType> dtype);
// np.arange of an extent.
Value counting(Emitter& e, Op* count);
Value linspace(Emitter& e, const Value& start, const Value& stop, const Value& count, bool endpoint);
Values linspace_and_step(Emitter& e, const Value& start, const Value& stop, const Value& count, bool endpoint);
Value eye(Emitter& e, const Ops& shape, const Value& diagonal, DType dtype);
// np.stack, for values of one shape.
Value stack(Emitter& e, const Values& parts, int axis, std::optional<DType> dtype);

// A converted copy; a scalar stays one. A 16-bit float is rounded.
Value astype(Emitter& e, const Value& value, DType dtype);
// An array as it is, and a scalar as an array of rank 0.
Value as_array(Emitter& e, const Value& value);
// The elements as they stand now, safe from writes to `target`.
Value snapshot(Emitter& e, const Value& value, const Value& target);
// Stores each element of a value that has the target's shape and none of its memory.
void fill(Emitter& e, const Value& target, const Value& value);

// The entry at a run-time position.
Op* pick(ir::Builder& b, Op* position, const Ops& entries);
// The number of an element in C's order.
Op* flat_position(ir::Builder& b, const Ops& index, const Ops& shape);
// The other way round.
Ops index_at(ir::Builder& b, Op* position, const Ops& shape);
// The product of some extents. An array that is never stored may have so many elements that it would wrap round.
Op* element_count(Emitter& e, const Ops& shape, const Message& too_many = Message("this array is too big"));
// len(range(0, distance, step)), for a positive step.
Op* count_steps(Emitter& e, Op* distance, Op* step);

}  // namespace tilery::frontend
