// Cuts rows that start anywhere into vectors that are aligned in memory, and the single elements at either end.
#pragma once

#include "transform/loops.h"

namespace tilery::transform {

// Where long rows do not all start on a whole vector: the old offset, in a row's first iteration, of the access that
// should be aligned. Accesses to the `ignored` arrays do not count.
std::optional<ir::Linear> anchor_of(ir::Rewriter& rewriter, const ir::Op* loop, int width, const ir::Ops& ignored);

class AlignedPieces {
 public:
  // The loops around `loop` must have been entered.
  AlignedPieces(ir::Rewriter& rewriter, const ir::Op* loop, int width, const ir::Linear& anchor);

  // Bounds for any row. Only the last of its vectors may be missing.
  static ir::Op* most_vectors(ir::Builder& b, ir::Op* extent, int width) {
    return b.floor_div(b.max(extent, b.index(0)), width);
  }
  static int most_singles(int width) { return 2 * width; }

  ir::Op* vectors() const { return most_vectors(b, b.sub(extent_, head_), width_); }
  ir::Op* first_of(ir::Op* vector) const;
  void run_vector(ir::Op* vector) const;

  ir::Op* index_of(ir::Op* single) const;  // Beyond the row, if that has fewer.

 private:
  ir::Rewriter& rewriter_;
  ir::Builder& b;
  const ir::Op* loop_;
  int width_;
  ir::Op* extent_;
  ir::Op* head_;  // The elements before the first vector.
};

}  // namespace tilery::transform
