#pragma once

#include "transform/passes.h"

namespace tilery::transform {

// Where an iteration reads and writes the fields of one record in turn, it reads each once and stores them all at its
// end, so that lanes can move whole records.
//   p[7 i + 1] += p[7 i]; p[7 i] += p[7 i + 1]   =>   x = p[7 i]; v = p[7 i + 1] + x; p[7 i] = x + v; p[7 i + 1] = v
Pass keep_records;

}  // namespace tilery::transform
