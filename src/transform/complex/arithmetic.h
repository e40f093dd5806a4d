// Complex arithmetic and functions in terms of real operations. There are no branches, so all of it vectorises.
// Infinities, NaN and branch cuts are NumPy's, which for the functions are those of C's Annex G.
#pragma once

#include "ir/builder.h"

namespace tilery::transform {

// A lanewise operation whose complex operands are each a Complex; null if complex numbers do not have it.
ir::Op* expand_complex(ir::Builder& b, ir::Kind kind, const ir::Ops& operands);

}  // namespace tilery::transform
