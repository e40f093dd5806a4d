// Scans on a device, through tiles of shared memory.
#pragma once

#include "frontend/scan_walker.h"

namespace tilery::frontend::scanning {

// Two launches at any length: one finds each span's total, and in the next a span starts from those before it. A
// `combiner`, if there is one, does what the walker's function does, and takes its terms in any order.
void scan_by_tiles(ir::Builder& b, const Walker& walker, const Values& arrays, const Values& totals, Kind combiner);

}  // namespace tilery::frontend::scanning
