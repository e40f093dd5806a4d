// Whether a loop's vectors would leave the processor idle.
#pragma once

#include "ir/ir.h"

namespace tilery::transform {

// Whether an iteration is one chain of dependent operations, too long for the processor to overlap with the next one.
// Two vectors at a time then take little longer than one.
bool waits_on_latency(const ir::Op* loop);

// Whether each round of a sequential loop waits for the one before much longer than for one operation.
bool has_slow_rounds(const ir::Op* loop);

// Where a sum reads what the last round of the loop around it stored: it runs over a growing row, as in a triangular
// solve, or over a sliding window, as in a filter.
enum class Fresh : uint8_t { Nowhere, First, Last };
Fresh fresh_values_of(const ir::Op* loop);

}  // namespace tilery::transform
