// Arrays that are put together from others, or cut out of them. The joined ones choose between elements by comparing
// indices, so they fuse with their users; split_ranges and split_quotients make plain loops of them again.
#pragma once

#include "frontend/emitter.h"

namespace tilery::frontend {

// With no axis, each of these works on the flattened elements.
Value concatenate(Emitter& e, const Values& parts, std::optional<int> axis, std::optional<DType> dtype);
Value roll(Emitter& e, const Value& value, const Values& shifts, const std::optional<std::vector<int>>& axes);
Value repeat_each(Emitter& e, const Value& value, const Value& count, std::optional<int> axis);

// `widths` and `constants` have two entries for each axis: before and after.
Value pad(Emitter& e, const Value& value, const Values& widths, std::string_view mode, const Values& constants);
Value tile(Emitter& e, const Value& value, const Ops& counts);
// np.resize: the elements over and over, in a new shape.
Value cycled(Emitter& e, const Value& value, const Ops& shape);
Value insert(Emitter& e, const Value& value, const Value& position, const Value& given, int axis);
Value kron(Emitter& e, const Value& left, const Value& right);

// The views between the positions, which count as a slice's bounds do.
Values split_at(Emitter& e, const Value& value, const Values& positions, int axis);
// Views whose lengths differ by at most one; if `equal`, by nothing.
Values split_into(Emitter& e, const Value& value, int sections, int axis, bool equal);

// `mode` is raise, wrap or clip.
Value take_from(Emitter& e, const Value& value, const Value& indices, int axis, std::string_view mode);
// np.choose.
Value choose_among(Emitter& e, const Value& keys, const Values& choices);
Value take_along_axis(Emitter& e, const Value& value, const Value& indices, int axis);
void put_along_axis(Emitter& e, const Value& value, const Value& indices, const Value& source, int axis);

}  // namespace tilery::frontend
