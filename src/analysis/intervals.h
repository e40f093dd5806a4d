// The least and the greatest value of an index that is not affine, such as i * m + j or p // m.
#pragma once

#include "ir/rewriter.h"

namespace tilery::analysis {

// Bounds are invariant indices of the function that the rewriter builds, or null if none is known. They hold wherever
// the index is computed, in calls where its magnitude (magnitude.h) fits 64 bits.
class Intervals {
 public:
  explicit Intervals(ir::Rewriter& rewriter) : rewriter_(rewriter), b(rewriter.builder()) {}

  ir::Op* lowest(ir::Op* index) { return bound(index, false); }
  ir::Op* highest(ir::Op* index) { return bound(index, true); }

 private:
  ir::Op* bound(ir::Op* index, bool upper);
  ir::Op* bound_of_atom(ir::Op* atom, bool upper);
  ir::Op* at_corners(ir::Op* op, bool upper);

  ir::Rewriter& rewriter_;
  ir::Builder& b;
  std::unordered_map<const ir::Op*, ir::Op*> known_[2];  // The lower bounds, and the upper.
};

// The extent that an index counts up to, if it is a loop's or the position in a loop that may stop early.
ir::Op* extent_of(const ir::Op* index);

}  // namespace tilery::analysis
