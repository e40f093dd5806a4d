// A tile's size is pinned either because the program depends on it, or only as a hint that suited another compiler.
#pragma once

#include "ir/ir.h"

namespace tilery::transform {

// Whether a Tile of the tensor stage is sure to give the same results for every size, but for the order of sums.
bool is_independent_of_size(const ir::Op* tile);

}  // namespace tilery::transform
