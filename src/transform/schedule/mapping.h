// Forces loops onto threads, groups or lanes.
#pragma once

#include "transform/schedule/primitives.h"

namespace tilery::transform::schedule {

// Changes the loop and those around it in place; resolve_races must run afterwards. `flag` is kOnThreads, kOnGroups or
// kOnLanes. Throws a Refusal if the loop is not parallel, or clashes with one that was mapped before.
void map_loop(Dependences& dependences, ir::Op* loop, ir::Flag flag, int64_t lanes, bool may_share_lanes);

}  // namespace tilery::transform::schedule
