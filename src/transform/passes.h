// The passes. Each takes a function and returns a new one; pipeline.cpp gives their order and the reasons for it.
#pragma once

#include "ir/ir.h"
#include "target/target.h"

namespace tilery::transform {

using Pass = ir::Function(const ir::Function&, const Target&);

// Specialises on how written arguments overlap the others. Identical views become one Param; the rest get their
// `group`, kSelfOverlap and kUnchanging.
Pass resolve_overlap;

// Removes each Subscript and Check that the access maps prove, outright or by a guard, and settles the Min, Max and
// Select of slices where the loops around them decide.
//   for i < n { j = subscript i, m; load x[j] }   =>   guard n <= m; for i < n { load x[i] }
Pass prove_bounds;

// Leaves every For and Tile Serial or Parallel. A Grid loop that may race is a RaceError, except that Updates of one
// element become kAtomic. A Serial For becomes Parallel where that is proven the same.
Pass resolve_races;

// Spells what back ends lack in terms of what they have: FloorDiv, Mod and, on a CPU, inline exp, log and tanh.
// Works on any number of lanes.
Pass expand_math;

}  // namespace tilery::transform
