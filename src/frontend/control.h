// Loops and branches. Each begin_ function enters a region, which end_region or abandon leaves.
#pragma once

#include "frontend/emitter.h"

namespace tilery::frontend {

// Python's range.
struct Steps {
  Op* start = nullptr;
  Op* step = nullptr;
  Op* count = nullptr;
  Op* counter = nullptr;  // The Var of a loop that can stop early.

  Op* at(ir::Builder& b, Op* position) const { return b.add(start, b.mul(position, step)); }
};

Steps make_steps(Emitter& e, const Value& start, const Value& stop, const Value& step);

// Returns the loop's value.
Value begin_for(Emitter& e, const Steps& steps, ir::Mode mode, const std::string& name);
Tile begin_tile(Emitter& e, const Steps& steps, int64_t size, ir::Mode mode, const std::string& name);
Tile shift_tile(Emitter& e, const Tile& tile, const Value& distance);

void begin_while(Emitter& e);
// Ends a While's first region and enters its body.
void continue_while(Emitter& e, const Value& condition);
// The same pair for a loop over steps that may stop early. The second returns the loop's value.
Steps begin_stoppable(Emitter& e, const Steps& steps, const std::string& name);
Value continue_stoppable(Emitter& e, const Steps& steps, const Value& condition);

void begin_if(Emitter& e, const Value& condition);
// Whether the If that is being built has nothing in either region.
bool is_idle_branch(Emitter& e);
void end_region(Emitter& e);
// Drops what was begun since the builder stood at `depth`, at time `began`.
void abandon(Emitter& e, int depth, int began);

}  // namespace tilery::frontend
