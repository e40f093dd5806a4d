// Boolean masks as indices. The front end always lists the positions that a mask selects, and works through that list;
// spread_masks then rewrites whatever does not need the list, which often leaves it dead.
#pragma once

#include "frontend/emitter.h"

namespace tilery::frontend {

struct Mask {
  Op* flags = nullptr;    // A tensor that nothing writes.
  Op* count = nullptr;    // Of those that are true, as the list has them.
  Op* counted = nullptr;  // The same, by a reduction.
  Op* list = nullptr;     // The Alloc with their positions, in C's order.
  Values coordinates;     // For each axis, a tensor of `count` subscripts, which are in range.
};

// Of a bool array with at least one axis, as it stands now. Masks that are plainly equal are one.
const Mask& mask_of(Emitter& e, const Value& flags);

// np.nonzero.
Values nonzero(Emitter& e, const Value& value);
// np.repeat, with a count for each position along the axis.
Value repeat_by_counts(Emitter& e, const Value& value, const Value& counts, int axis);

// Where an operation runs over a mask's list but only looks at the listed elements, it runs over the whole mask
// instead.
//   each(j < count) { y[list[j]] = f(x[list[j]]) }   =>   each(i < n) { y[i] = flags[i] ? f(x[i]) : y[i] }
ir::Function spread_masks(const ir::Function& function, const std::vector<std::shared_ptr<const Mask>>& masks);

}  // namespace tilery::frontend
