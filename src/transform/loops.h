// What the scheduling passes need to know about loops, and ways to rebuild them.
#pragma once

#include "ir/rewriter.h"

namespace tilery::transform {

// Dimensions up to this are constants, and loops over them are unrolled.
inline constexpr int64_t kSmallExtent = 16;
// Local arrays of up to this many elements live in registers.
inline constexpr int64_t kSmallArray = 64;

inline bool is_small(const ir::Op* extent) {
  return ir::constant_of(extent).value_or(kSmallExtent + 1) <= kSmallExtent;
}
inline bool is_parallel_loop(const ir::Op* op) { return op->is(ir::Kind::For) && ir::is_parallel(op->attrs.mode); }
inline bool is_loop(const ir::Op* op) { return op->is(ir::Kind::For) || op->is(ir::Kind::While); }
inline bool is_memory_access(const ir::Op* op) { return ir::is_access(op) && !ir::array_of(op)->is(ir::Kind::Var); }
inline bool writes_memory(const ir::Op* op) { return op->has(ir::kWrites) && is_memory_access(op); }
inline ir::Op* offset_of(const ir::Op* flat_access) { return flat_access->operands.back(); }

// Whether the operation only computes, reads or checks, so that it may be repeated.
inline bool is_light(const ir::Op* op) { return op->has(ir::kPure | ir::kFails) || op->is(ir::Kind::Load); }

// The flags with which the user's schedule has mapped a loop.
inline int mapping_of(const ir::Op* op) { return op->attrs.flags & (ir::kOnThreads | ir::kOnGroups | ir::kOnLanes); }
// Whether a loop within this one is mapped with one of the flags.
inline bool holds_mapped(const ir::Op* loop, int flags) {
  return loop->flag(ir::kScheduled) && any_op(loop->body(), [&](const ir::Op* op) { return op->flag(flags); });
}

// Whether a loop, tile loop or thread region encloses the operation.
bool in_loop(const ir::Op* op);

// Whether a device computes or owns this, rather than the host.
bool is_in_launch(const ir::Op* op);

bool is_in_lanes(const ir::Op* op);

// Whether no parallel loop encloses it.
bool reached_by_host(const ir::Op* op);

// A variable from outside a parallel loop that the loop reduces into.
struct Accumulator {
  ir::Op* var;
  ir::Kind combiner;
};
std::vector<Accumulator> accumulators_of(const ir::Op* loop);

// An unscheduled loop of a whole-array statement that reduces into nothing outside it, and has no check, effect or
// atomic.
bool is_plain_array_loop(const ir::Op* op);

// Parallel loops, outermost first, with only light operations between one and the next.
struct Nest {
  explicit Nest(ir::Op* outermost);

  ir::Op* innermost() const { return loops.back(); }
  ir::Block& body() const { return innermost()->body(); }
  ir::Ops extents() const;

  // Binds the indices of the outer loops and copies the light operations within them.
  void enter(ir::Rewriter& rewriter, std::span<ir::Op* const> indices) const;
  // Copies one whole iteration.
  void run(ir::Rewriter& rewriter, const ir::Ops& indices) const;

  ir::Ops loops;
};

// The straight-line parallel loops directly in a loop that run over one long, fixed extent: its passes over a row.
ir::Ops row_loops(const ir::Function& function, const ir::Op* loop);

// The indices, in C's order, of iteration `flat` of loops with these extents.
ir::Ops unflatten(ir::Builder& b, ir::Op* flat, std::span<ir::Op* const> extents);

// A nest's iterations as numbered pieces: each is one iteration of the outer loops and `length` of the innermost.
class Pieces {
 public:
  Pieces(ir::Rewriter& rewriter, const Nest& nest, int64_t length);

  ir::Op* count() const { return count_; }
  ir::Op* length_of(ir::Op* piece) const;
  // Copies a piece's iterations as a loop with these attributes.
  void run(ir::Op* piece, const ir::Attributes& loop) const;
  // Tells the pieces that the length divides the innermost extent.
  void assume_whole() { whole_ = true; }

 private:
  ir::Rewriter& rewriter_;
  const Nest& nest_;
  int64_t length_;
  bool whole_ = false;
  ir::Op* innermost_extent_;
  ir::Ops extents_;
  ir::Op* count_;
};

// Whether the guards so far show that two indices are equal.
bool known_equal(const ir::Function& function, ir::Op* a, ir::Op* b);

// Whether an index follows from invariants and the indices of loops alone.
bool is_counted(const ir::Op* index);

// Whether a condition is invariant and true of the call being compiled; specialises on it if it is invariant.
inline bool holds(ir::Builder& b, ir::Op* condition) {
  if (b.context().reach != ir::Reach::Example) return ir::is_constant(condition, 1);
  return condition->invariant() && b.decide(condition);
}
// A constant, by a guard, unless the condition varies or the function is the last resort of an export.
inline ir::Op* settled_if_possible(ir::Builder& b, ir::Op* condition) {
  return condition->invariant() && b.context().reach != ir::Reach::AnyStrides ? b.boolean(b.decide(condition))
                                                                              : condition;
}

// Whether an index of the new function is a multiple of a power of two; may specialise.
bool is_multiple(ir::Builder& b, ir::Op* index, int64_t of);
// Whether element zero of a flat array of the new function is aligned to 16 bytes; may specialise.
bool is_aligned(ir::Builder& b, const ir::Op* array);

// The following take old indices and give new ones.

// A bound on `index` that uses nothing defined deeper than `depth`; null if none is known.
ir::Op* upper_bound(ir::Rewriter& rewriter, ir::Op* index, int depth);
// An invariant bound on the iterations of a nest; null if none is known.
ir::Op* most_iterations(ir::Rewriter& rewriter, const Nest& nest);
// An invariant bound that is a constant if a small one is known, as suits the size of memory or of a team.
ir::Op* capacity_for(ir::Rewriter& rewriter, ir::Op* extent);

// How far `offset` moves per step of a loop's index, if by an invariant amount; else null.
ir::Op* stride_along(ir::Rewriter& rewriter, ir::Op* offset, const ir::Op* index);

// Roughly how many scalar instructions one run of a block takes, in terms of what is defined no deeper than `depth`.
ir::Op* work_of(ir::Rewriter& rewriter, const ir::Block& block, int depth);

// Whether `value` is computed from `index`, or may be.
bool depends_on(const ir::Op* value, const ir::Op* index);

}  // namespace tilery::transform
