// Finds the columns that a chain's rows can leave out, because a mask that is affine in row and column rules them out.
//
// Where the mask is false, np.where gives its other value. If that is the same in every column, so is all that follows
// from it, and one such column can stand for the rest: in a maximum always, and in a sum if it is zero or NaN. That
// last is only known at run time, as with exp(-1e9 - top), so it is tested there.
#pragma once

#include <unordered_set>

#include "transform/half_planes.h"
#include "transform/row_chain.h"

namespace tilery::transform {

struct MaskedColumns {
  // Empty unless some product gains.
  static std::optional<MaskedColumns> of(const ir::Function& function, const RowChain& chain);

  HalfPlanes live;  // The mask is false outside any of these.
  ir::Op* columns;
  // For and Contract operations that need only run over the live columns and one more.
  std::unordered_set<const ir::Op*> trimmed;
  // The loops of products whose epilogue must run everywhere, but ignores the sum where the mask is false.
  std::unordered_set<const ir::Op*> split;
  // Whether a sum is trimmed. If it is a Contract, its right operand must also be finite, since 0 * inf is NaN.
  bool has_sums = false;
};

}  // namespace tilery::transform
