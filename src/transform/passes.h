// The passes. Each takes a function and returns a new one; pipeline.cpp gives their order and the reasons for it.
#pragma once

#include "ir/ir.h"
#include "target/target.h"

namespace tilery::transform {

using Pass = ir::Function(const ir::Function&, const Target&);

// Specialises on how written arguments overlap the others. Identical views become one Param; the rest get their
// `group`, kSelfOverlap and kUnchanging.
Pass resolve_overlap;

// A Var that a Serial loop steps by a constant becomes a function of its index, and a While that only counts becomes a
// For.
//   for i < n { for j < m { y[k] = x[i, j]; k += 1 } }   =>   for i < n { for j < m { y[k + i * m + j] = x[i, j] } }
Pass replace_counters;

// Removes each Subscript and Check that the access maps prove, outright or by a guard, and settles the Min, Max and
// Select of slices where the loops around them decide. Loads of the Vars that a While changes get their ranges.
//   for i < n { j = subscript i, m; load x[j] }   =>   guard n <= m; for i < n { load x[i] }
Pass prove_bounds;

// Frees a Serial loop of the Vars that would keep it in order, if it can be freed of all. A flag, or an extreme that an
// If keeps, becomes a reduction. A value left for the next iteration, or for after the loop, is computed there again.
//   for i { y[i] = x[i] - last; last = x[i] }   =>   for i { y[i] = x[i] - (i > 0 ? x[i - 1] : last) }; last = x[n - 1]
Pass loosen_variables;

// Where a loop only accumulates into an element, it does so in a Var, which can be a register or a reduction.
//   for k { y[i] += x[k] }   =>   var s; for k { s += x[k] }; y[i] += s
Pass promote_accumulations;

// Leaves every For and Tile Serial or Parallel. A Grid loop that may race is a RaceError, except that Updates of one
// element become kAtomic. A Serial For becomes Parallel where that is proven the same.
Pass resolve_races;

// Carries out the steps of the user's schedule, or refuses one. The loops of the nests that it touches get kScheduled.
Pass apply_schedule;

// Interchanges two loops where the inner one jumps through memory, and runs two that both carry dependences along
// diagonals.
Pass arrange_loops;

// CPUs: where a subscript counts along with a parallel loop from a start that is data, as in a sparse row, the loop
// gets a second copy without its check or wrap, which runs whenever one test before it passes.
Pass hoist_checks;

// Turns each Tile into a For over intervals of a chosen size. Unless it is pinned, a tile may be as large as its
// extent: that leaves whole-array operations, which later passes tile for the target, and is chosen where it needs no
// temporary larger than the arguments.
Pass choose_tiles;

// Turns a local array that is only ever overwritten whole, in the block that declares it, into a series of tensors.
//   acc = tensor {0}; each { update acc, t }   =>   acc0 = tensor {0}; acc1 = tensor {acc0 + t}
Pass promote_arrays;

// To the loop stage. Each tensor is either evaluated where it is read, in the outermost loop that has its indices, or
// given memory because of a hazard or because evaluating it again would cost more. No Array loop is empty.
//   m = tensor(i) {reduce(k) x[i, k]}; each(i, j) {y[i, j] = x[i, j] - m[i]}
//   =>   for i { var m; for k { update m, x[i, k] }; for j { y[i, j] = x[i, j] - m } }
Pass fuse;

// Within parallel loops, an element of an argument that is the same in every round of a While is read before it. Back
// ends cannot do that, since lanes leave the loop at different times.
Pass hoist_loads;

// Statements that reduce the same rows or columns, or go on to use them, share their outer loops.
//   for j { s[j] = sum(x[:, j]) }; for j { m[j] = max(x[:, j]) }   =>   for j { s[j] = ...; m[j] = ... }
Pass merge_nests;

// Reductions down the columns of a large matrix move up into an earlier statement's sweep along its rows.
//   for i { t[i] = sum(a[i] * v) }; for j { y[j] = sum(a[:, j] * t) }
//   =>   for band { for i in band { t[i] = sum(a[i] * v); p[band] += a[i] * t[i] } }; for j { y[j] = sum(p[:, j]) }
Pass merge_sweeps;

// A float32 temporary that is only ever read to be rounded to 16 bits, as a product's operands are, holds those.
Pass narrow_temporaries;

// Devices: a parallel loop around large matrix products becomes Serial, so that each of them is tiled for the device.
Pass expose_products;

// CPUs: products and the row-wise statements between them run one block of rows at a time, so their temporaries never
// exist whole. Blocks skip the columns that an affine mask rules out.
Pass block_rows;

// Devices: a product of little depth and the row-wise statements after it become one nest, with no temporaries. Each
// sweep along a row computes the product's elements again.
//   for i { for j { s[i, j] = contract(k) ... } }; for i { for j { m[i] max= s[i, j] } }
//   =>   for i { for j { m[i] max= contract(k) ... } }
Pass inline_rows;

// Statements that pass large temporaries to each other's neighbourhoods, and time loops of such statements, run in
// overlapping tiles that stay in the cache, or in a device's shared memory.
Pass tile_stencils;

// Loops that accumulate at computed places, such as histograms. A long one over small arrays gives each CPU thread, or
// each group of a device, its own copies. On a device, a Serial one becomes Parallel, with atomics.
Pass share_accumulations;

// What each iteration stores for the next stays in a variable, so that the chain does not go through memory.
//   for j { v[j + 1] = f(v[j]) }   =>   last = v[0]; for j { last = f(last); v[j + 1] = last }
Pass forward_stores;

// To the flat stage: subscripts become offsets, and a Subscript becomes a Check. An array declared in a loop is padded
// to a size that does not depend on the loop.
Pass flatten;

// Merges neighbouring Array loops that every access walks evenly. Where strides are only known at launch, the space
// is simplified then, and walked by indexers.
Pass simplify_spaces;

// Leaves no complex number: values, variables and temporaries become pairs of reals, arguments and outputs interleave
// them, and a product of complex matrices becomes one of real matrices.
Pass split_complex;

// Devices: the nests that inline_rows has marked become Launches on warpgroups.
Pass stream_rows;

// Leaves no Contract: products of matrices are tiled for the target (contraction.h); the rest become reductions.
Pass lower_contractions;

// CPUs: a parallel loop that divides its index becomes a nest that counts the quotient and the remainder.
//   for p < n * m { y[p] = x[p // m] }   =>   for i < n { for j < m { y[i * m + j] = x[i] } }
Pass split_quotients;

// CPUs: cuts a parallel loop where a choice, an extreme or a remainder in its subscripts changes, so that each range
// reads neighbours.
//   for i < n { y[i] = x[(i + 1) % n] }   =>   for i < n - 1 { y[i] = x[i + 1] }; y[n - 1] = x[0]
Pass split_ranges;

// Unrolls loops over small constant extents, so that lanes can run across the loop around them.
Pass unroll_small_loops;

// Turns small local arrays into one Var per element.
Pass scalarise;

// Merges independent innermost loops over one extent that read the same array.
Pass merge_loops;

// Where the loops over one row compute a value again, the first keeps it in a local array for the others.
//   for k { s += exp(x[k]) }; for j { y[j] = exp(x[j]) / s }
//   =>   for k { e[k] = exp(x[k]); s += e[k] }; for j { y[j] = e[j] / s }
Pass reuse_rows;

// CPUs: where a row takes several passes, the busy ones fetch the next row, so that memory is never idle.
// The rows of a triangle each fetch the next.
Pass prefetch_rows;

// Exposes the parallelism of long reductions: pieces reduce into partial results, which are then combined in a fixed
// order. A variance, a sum of exponentials or an argmax goes through each piece together with the reduction that it
// depends on. A parallel loop with a few long iterations becomes Serial, so that the loops in it get the threads.
Pass split_reductions;

// Where a nest reads an array across its grain, it runs in square tiles, each transposed through a local array.
Pass stage_transposes;

// Devices: where each thread would store a record of its own, a group gathers them and stores them side by side.
Pass stage_records;

// Marks divisions and functions whose results are only kept in 16 bits, and hoists the reciprocals of divisors there.
Pass relax_half_results;

// CPUs: outermost parallel loops become Tasks, one parallel loop on each path gets Lanes, and the rest are Serial.
Pass schedule_threads;

// CPUs: a Serial loop that only reads ahead of what it writes gets Lanes.
//   for j { v[j] = v[j] + v[j + 1] }
// And a sum that begins with what the round before stored runs its Lanes backwards.
//   for n { for k { s += a[k] * y[n - 1 - k] }; y[n] = s }
Pass give_lanes_in_order;

// CPUs: library functions that feed a Serial loop's chain, or only follow from it, run on vectors before and after it,
// a stretch at a time.
//   for i { s = s * a + exp(x[i]); y[i] = log(s) }
//   =>   for i { t[i] = exp(x[i]) }; for i { s = s * a + t[i]; u[i] = s }; for i { y[i] = log(u[i]) }
Pass split_recurrences;

// CPUs: a sequential loop that changes something only under a condition, as a search or a running best does, tests that
// on vectors, and passes over the stretches where it never holds.
Pass skip_quiet_rounds;

// CPUs: a Lanes loop that does little but look up checked keys runs as unrolled scalar code. A hardware gather is no
// quicker, and leaves no issue slots for the check.
Pass unroll_lookups;

// CPUs: a sequential loop whose keys index a table too large for the cache fetches the entries of later keys.
Pass prefetch_lookups;

// CPUs: in scalar loops, a key is wrapped only if it is out of range as it stands.
Pass defer_wraps;

// Devices: a number that the host would fetch in each round of a loop, only to hand it to later kernels, lives in the
// device's memory.
//   for t { launch { s[0] = ... }; launch { ... v ... }; v = s[0] }   =>   the same with c[0] for v
Pass carry_on_device;

// Devices: everything that touches device memory, but for lone Loads, moves into Launches.
Pass map_to_device;

// Devices: a kernel reads for itself what the host would otherwise wait for only to pass it on.
Pass sink_device_reads;

// Devices: a large launch takes its groups in the opposite order to the one before, and so starts on what that left in
// the cache.
Pass alternate_directions;

// Devices: the host queues kernels without waiting to hear of a failed check, so a kernel that may follow one leaves at
// once. It would otherwise use indices that were refused, or memory that was never written.
Pass stop_after_failure;

// Runs each Lanes loop on vectors, with masks for its tail and for divergent control flow.
Pass vectorise;

// Devices: scalar loads that together fill an aligned vector become one load.
Pass widen_loads;

// Hopper: atomic additions of float32 that together fill an aligned vector become one.
Pass widen_atomics;

// Leaves no Update or parallel loop, and each Alloc is on the stack or is freed after its last use.
Pass lower_memory;

// a * b + c in one rounding, but never in a difference of two products.
Pass fuse_multiply_add;

// To the lane stage. Spells what back ends lack in terms of what they have: FloorDiv, Mod, some casts and atomics and,
// on a CPU, inline exp, log and tanh. Works on any number of lanes.
Pass expand_math;

// CUDA: a long loop that does little but read main memory is marked to be unrolled further than NVRTC would.
Pass unroll_reads;

}  // namespace tilery::transform
