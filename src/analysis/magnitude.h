// Bounds on the size of an index that need no affine form, for products of variables and for overflow.
#pragma once

#include <unordered_map>

#include "ir/rewriter.h"

namespace tilery::analysis {

// A bound is an invariant float64 in the function that the rewriter builds: it cannot overflow, and is exact below
// 2^53. It is null where the index may be anything.
class Magnitudes {
 public:
  explicit Magnitudes(ir::Rewriter& rewriter) : rewriter_(rewriter) {}

  ir::Op* of(ir::Op* index);
  ir::Op* of(ir::Kind arithmetic, ir::Op* x, ir::Op* y);

 private:
  ir::Op* by_structure(ir::Op* index);
  ir::Op* real(double value);

  ir::Rewriter& rewriter_;
  std::unordered_map<const ir::Op*, ir::Op*> bounds_;
};

}  // namespace tilery::analysis
