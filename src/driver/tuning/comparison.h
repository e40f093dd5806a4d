// Whether two compilations of one kernel have computed the same.
#pragma once

#include "ir/ir.h"
#include "support/layout.h"

namespace tilery::driver {

struct Tolerance {
  double relative = 0;  // Of a float's magnitude, plus that of its array's typical element.
  double flipped = 0;   // The share of an array's integers that may differ, as labels do where two scores nearly tie.
};

// Room for the reordering of the function's narrowest floats. None if it has no floats, or keeps their order.
Tolerance tolerance_for(const ir::Function& traced);

// `expected` is in host memory. The array to check has the same layout, `distance` bytes on.
bool agrees(const Layout& expected, int64_t distance, DType dtype, bool byte_swapped, Tolerance tolerance);

}  // namespace tilery::driver
