// The steps of a user's schedule that add or change temporaries. Each throws a Refusal where it is not legal.
#pragma once

#include "transform/schedule/primitives.h"

namespace tilery::transform::schedule {

// Each iteration of `loop` copies the box of elements that it touches to a local array, works on that, and copies back
// the box that it writes. The copying loops are named ARRAY_in0, ARRAY_out0 and so on, by axis.
ir::Function stage(Dependences& dependences, ir::Op* array, ir::Op* loop);

// The front end marks a number that the schedule names with an Assume that has its name.
inline bool is_label(const ir::Op* op) { return op->is(ir::Kind::Assume) && !op->attrs.text.empty(); }

// Computes a labelled number into a table over the loops in `scope` that it depends on, just before the outermost loop
// around it there. The loops that fill the table are named VALUE_LOOP.
ir::Function tabulate(Dependences& dependences, ir::Op* label, const ir::Block& scope);

// Gives a temporary memory of its own, with its axes in `order`, slowest first, and `padding` unused elements after
// each run of the last.
ir::Function lay_out(const ir::Function& function, ir::Op* array, std::span<const int64_t> order, int64_t padding);

// For the two loops of a split: each iteration of `kept`, which is one of them, accumulates into a partial result of
// its own. They are combined afterwards.
ir::Function keep_partial_results(Dependences& dependences, ir::Op* outer, ir::Op* inner, ir::Op* kept);

}  // namespace tilery::transform::schedule
