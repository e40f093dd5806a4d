// The arithmetic of Fourier transforms, on complex scalars. All of it is for the forward direction.
#pragma once

#include "frontend/value.h"
#include "ir/builder.h"

namespace tilery::frontend::fourier {

Op* times_real(ir::Builder& b, Op* z, Op* factor);
Op* times_minus_i(ir::Builder& b, Op* z);

// exp(-2 pi i k / n) in complex128, for indices with 0 <= k < 2^50. It is exact at quarter turns.
Op* root_of_unity(ir::Builder& b, Op* k, Op* n);

// The transform of 1, 2, 4, 8 or an odd number of values, as straight-line code.
Ops butterfly(ir::Builder& b, const Ops& x);

}  // namespace tilery::frontend::fourier
