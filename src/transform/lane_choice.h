// Which of several nested parallel loops should run across vector lanes, or across neighbouring device threads.
#pragma once

#include "ir/ir.h"
#include "target/target.h"

namespace tilery::transform {

// What one lane's turn at an atomic access costs.
int cost_in_turn(const ir::Op* atomic);

// Whether the vectoriser can take the loop.
bool can_vectorise(const ir::Op* loop);

// Whether lanes across this parallel loop beat lanes across the parallel loops within it.
bool wants_lanes(const ir::Op* loop, int lanes);

// The bytes in the widest element that the loop computes on, leaving out indices and a little work in 64 bits.
int widest_element(const ir::Op* loop);

// As many as fill a register with the loop's widest elements.
int lanes_for(const ir::Op* loop, const Target& target);

}  // namespace tilery::transform
