// Passes that lay out the memory of local arrays, and move it between them. They end the loop stage, since no
// dependence analysis knows of Exchange.
#pragma once

#include "transform/passes.h"

namespace tilery::transform {

// Leaves no Reserve. Its array starts with one row, and moves to memory of at least twice the size when it is full.
Pass grow_arrays;

// In a loop on the host, a copy of a whole local array that nothing reads afterwards becomes an Exchange.
//   while { t = alloc; for i { t[i] = f(u, i) }; for i { u[i] = t[i] } }   =>   while { ...; exchange u, t }
Pass exchange_buffers;

// CPUs: a local array whose columns are walked gets a cache line more in each row, if they would share a few sets.
Pass pad_rows;

}  // namespace tilery::transform
