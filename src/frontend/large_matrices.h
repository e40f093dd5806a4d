// Factorisations of matrices of any size, as loop nests on a working copy. Large ones go in blocks, which leaves most
// of the work to matrix products.
#pragma once

#include "frontend/emitter.h"

namespace tilery::frontend {

using Entry = std::function<Op*(Op* row, Op* column)>;
using EntrySink = std::function<void(Op* row, Op* column, Op* element)>;

// Whether a matrix is large enough for blocks, and for threads to share each step.
bool wants_blocks(Emitter& e, Op* size);

// Gaussian elimination with partial pivoting.
class LoopElimination {
 public:
  // There are `width` right-hand sides.
  LoopElimination(Emitter& emitter, DType dtype, Op* size, Op* width, const Entry& matrix, const Entry& sides);

  // Their product is the determinant.
  Op* signed_pivot(Op* k) const;
  Op* is_regular() const;
  void solve(const EntrySink& sink) const;

 private:
  void eliminate_in_blocks();
  void eliminate(Op* first, Op* count, Op* panel);

  Emitter& e;
  ir::Builder& b;
  DType dtype_;
  Op* size_;
  Op* width_;
  bool in_blocks_;
  Op* rows_;
  Op* pivot_rows_;  // The row that each step brought up.
};

// Reads the lower triangle, gives every element of the lower factor, and returns whether the matrix is definite.
Op* factor_definite_in_loops(Emitter& e, DType dtype, Op* size, const Entry& matrix, const EntrySink& sink);

}  // namespace tilery::frontend
