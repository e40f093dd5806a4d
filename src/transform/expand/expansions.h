// Operations written in terms of simpler ones, for expand_math. All work on any number of lanes.
#pragma once

#include <algorithm>

#include "ir/builder.h"
#include "target/target.h"

namespace tilery::transform {

// FloorDiv or Mod.
ir::Op* expand_division(ir::Builder& b, const Target& target, ir::Kind kind, ir::Op* x, ir::Op* y);

ir::Op* expand_nth_bit(ir::Builder& b, const Target& target, ir::Op* word, ir::Op* rank);

// Leaves only these casts to a back end: floats become integers of 32 or 64 signed bits, and 16-bit floats meet only
// float32, where the processor that computes `x` converts them itself.
ir::Op* expand_cast(ir::Builder& b, const Target& target, ir::Op* x, DType to);

// A maths function of new operands: inline where that is quicker, and else the library's.
ir::Op* expand_library_call(ir::Builder& b, const Target& target, const ir::Op* old, const ir::Ops& operands);

// The inline forms, within 4 ULP on the arguments that library.cpp gives them.
ir::Op* expand_exponential(ir::Builder& b, const Target& target, ir::Kind kind, const ir::Ops& operands);
ir::Op* expand_circular(ir::Builder& b, const Target& target, ir::Kind kind, const ir::Ops& operands);

// An Atomic that the target has, or else a loop around CompareSwap. `offset` is empty for a Var.
ir::Op* expand_atomic(ir::Builder& b, const Target& target, ir::Kind combiner, ir::Op* array, ir::Op* value,
                      const ir::Ops& offset);

// The same for an Atomic that is a conditional swap, from its operands. Gives the compute type.
ir::Op* expand_conditional_swap(ir::Builder& b, const Target& target, const ir::Ops& operands);

// Whether scalar code for a CPU would give the same bits on vectors.
bool rounds_alike_in_lanes(const ir::Op* statement, const Target& target);

// Where an old operation stood. Branches and dear arithmetic are not hoisted, so its expansion must be built there, and
// not where it is first used.
inline int depth_of(const ir::Builder& b, const ir::Op* old, const ir::Ops& operands) {
  int depth = std::clamp(old->parent->depth, 1, b.depth());
  for (const ir::Op* operand : operands) depth = std::max(depth, operand->parent->depth);
  return depth;
}

}  // namespace tilery::transform
