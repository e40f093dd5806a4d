// A tile of sums in AMX's matrix registers.
#pragma once

#include "transform/cpu_product/operands.h"

namespace tilery::transform::cpu_product {

// Adds the current slab's products for one panel to the tile at `place` in `sums`, or else starts the tile with them.
void multiply_on_matrices(ir::Builder& b, const Tiling& tiling, const Operands& operands, ir::Op* panel, ir::Op* sums,
                          ir::Op* place, ir::Op* continues);

}  // namespace tilery::transform::cpu_product
