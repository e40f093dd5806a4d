// Loop transformations, for the user's schedule and the automatic one alike.
//
// Each takes a function before the flat stage whose bounds are proven, and For loops of it, and returns a new function.
// New loops are named after the old, so find_loops finds them again. One that is not always legal has a query, and may
// only be applied where that finds no obstacle.
//
// A Parallel loop is trusted to carry no dependence, and stays Parallel where that still holds. Run resolve_races again
// to find the loops that have become so. Grid and Independent loops are obstacles until it has judged them as written.
//
// A kernel that raises may raise another iteration's error afterwards. Every access stays behind its checks.
#pragma once

#include "analysis/dependences.h"
#include "ir/linear.h"

namespace tilery::transform::schedule {

using analysis::Dependences;

struct Obstacle {
  std::string reason;  // A clause, in the user's terms.
  std::optional<analysis::Dependence> dependence;
  const Source* source = nullptr;  // Of what is in the way, if that is no dependence.
};
using Verdict = std::optional<Obstacle>;

// The For loops with this name, in program order.
ir::Ops find_loops(const ir::Function& function, std::string_view name);

// `loop` and the loops in it, outermost first, as far as only light operations lie between one and the next.
ir::Ops perfect_nest(ir::Op* loop);

// Nests the loops in `order`, outermost first. They are consecutive ones of a perfect nest, and the light operations
// between them sink into the innermost. Bounds may be affine in the outer variables, with min, max and //.
//   for i < n { for j < i {...} }   =>   for j < n - 1 { for i in j + 1 .. n {...} }
Verdict reorder_obstacle(Dependences& dependences, const ir::Ops& order);
ir::Function reorder(const ir::Function& function, const ir::Ops& order);

// Adds `factor` times the coordinate of a loop around it to a loop's coordinate. Nothing moves until a reorder.
ir::Function skew(const ir::Function& function, ir::Op* loop, ir::Op* outer, int64_t factor);

// Makes NAME_outer over blocks of `size` iterations and NAME_inner within one; the last block may be short. Blocks
// begin at the first iteration or, if `aligned`, where the coordinate is a multiple of the size: tiles of a triangular
// or skewed nest need that to be rectangles.
ir::Function split(const ir::Function& function, ir::Op* loop, int64_t size, bool aligned = false);
// Whether a loop starts at a place that moves with the loops around it, and that `aligned` can follow.
bool has_moving_start(const ir::Op* loop);

// Makes one loop, OUTER_INNER, of a loop and the one that it directly holds, whose bounds must not depend on it.
Verdict join_obstacle(Dependences& dependences, ir::Op* outer, ir::Op* inner);
ir::Function join(const ir::Function& function, ir::Op* outer, ir::Op* inner);

// Makes two loops, of the indices below `at` and of the rest. `at` is a sum of values from outside the loop, and may
// lie outside its range. The first part gets `head` added to its name, and the second `tail`.
ir::Function cut(const ir::Function& function, ir::Op* loop, const ir::Linear& at, std::string_view head = {},
                 std::string_view tail = {});
// Cuts off the first `count` iterations as NAME_first or, if it is negative, the last as NAME_last.
ir::Function peel(const ir::Function& function, ir::Op* loop, int64_t count);

// Makes two loops of the same name: over the statements before `second`, and over the rest. What the first part hands
// to the second goes through arrays with an element per iteration.
Verdict distribute_obstacle(Dependences& dependences, ir::Op* loop, ir::Op* second);
ir::Function distribute(const ir::Function& function, ir::Op* loop, ir::Op* second);

// Makes one loop, with the first's name, of two in one block. Iterations with equal coordinates go together, and
// statements between the two move before them.
Verdict fuse_obstacle(Dependences& dependences, ir::Op* first, ir::Op* second);
ir::Function fuse(Dependences& dependences, ir::Op* first, ir::Op* second);

// Replaces a loop whose extent has a small bound by that many copies of its body. If it may be shorter, the loop stays
// for that case, as NAME_rest.
Verdict unroll_obstacle(const ir::Op* loop);
ir::Function unroll(const ir::Function& function, ir::Op* loop);

}  // namespace tilery::transform::schedule
