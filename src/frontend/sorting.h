// Sorting, and the statistics that rest on it. NaN comes last.
#pragma once

#include "frontend/reductions.h"

namespace tilery::frontend {

// Only a stable sort keeps zeros of either sign in their order.
Value sort(Emitter& e, const Value& value, int axis, bool stable);
// Always stable.
Value argsort(Emitter& e, const Value& value, int axis);
// Sorted at least from position `first` to before `last`, with nothing greater before and nothing smaller after.
Value sort_between(Emitter& e, const Value& value, int axis, Op* first, Op* last);
// np.partition, or np.argpartition if `indices`.
Value partition(Emitter& e, const Value& value, const Value& kth, int axis, bool indices);

// `method` is linear, lower, higher, midpoint or nearest; or median, which ignores `q` and rounds as np.median does.
Value quantile(Emitter& e, const Value& value, const Value& q, const Over& over, std::string_view method,
               bool skips_nan);
// The sorted values, the place of each one's first occurrence, the inverse and the counts. Without `needs_places`,
// the second and third are left out.
Values unique(Emitter& e, const Value& value, bool needs_places);

}  // namespace tilery::frontend
