// What each piece of a long reduction leaves behind, and how the pieces are combined. A reduction that depends on this
// one (dependent_reductions.h) goes through each piece straight after it.
#pragma once

#include <unordered_map>

#include "transform/dependent_reductions.h"

namespace tilery::transform {

class PartialResults {
 public:
  PartialResults(ir::Rewriter& rewriter, const ir::Function& old, ir::Op* loop);

  const ir::Ops& loops() const { return loops_; }
  void allocate(ir::Op* count);

  // Adds iterations of one of the loops, which `run` copies, to entry `offset`; `fresh` says that they are its first.
  // The entry stands for `length` iterations in all. The rewriter must pass each operation to rewrite() meanwhile.
  void reduce(const ir::Op* loop, ir::Op* offset, ir::Op* length, ir::Op* fresh, const std::function<void()>& run);
  // Fills an entry in one serial sweep through both loops, for a thread whose piece would not stay in any cache. The
  // piece has `length` iterations, of which `nth` gives the index.
  void reduce_at_once(ir::Op* offset, const std::function<ir::Op*(ir::Op*)>& nth, ir::Op* length);
  // Empty if the operation needs only the usual copy.
  std::optional<ir::Op*> rewrite(ir::Op* old);

  // Does what one of the loops would have, from `count` entries that are `stride` apart.
  void combine(const ir::Op* loop, ir::Op* count, ir::Op* stride, ir::Op* offset);

 private:
  struct Deviations {
    ir::Op* sums;
    ir::Op* counts;
    ir::Op* centres;
  };

  ir::Op* hold(ir::Op* entries, ir::Kind combiner);
  void centre_squares(const DependentSum& sum, ir::Op* centre, ir::Op* offset, ir::Op* length);
  void follow_extreme(const DependentSum& sum, ir::Op* before);
  void store_held(ir::Op* offset, ir::Op* fresh);
  ir::Op* own_centre(const DependentSum& sum, ir::Op* total, ir::Op* length);
  ir::Op* against(const DependentSum& sum, ir::Op* own, ir::Op* total, ir::Op* centre);
  ir::Op* corrected(const DependentSum& sum, ir::Op* entry);

  ir::Rewriter& rewriter_;
  ir::Builder& b;
  ir::Ops loops_;
  std::vector<Accumulator> first_;
  std::vector<DependentSum> second_;
  std::unordered_map<const ir::Op*, ir::Op*> entries_;        // By accumulator.
  std::unordered_map<const ir::Op*, Deviations> deviations_;  // By accumulator of squares.

  // Within a piece.
  std::vector<std::pair<ir::Op*, Accumulator>> held_;  // Entries, and the variables that gather what is new to them.
  std::unordered_map<const ir::Op*, ir::Op*> sums_;    // By accumulator.
  std::unordered_map<const ir::Op*, ir::Op*> deviation_sums_;  // Likewise.
  std::unordered_map<const ir::Op*, ir::Op*> centres_;         // By comparison.
};

}  // namespace tilery::transform
