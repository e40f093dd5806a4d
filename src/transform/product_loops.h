// Finds the loop nests that are products of matrices.
#pragma once

#include "transform/loops.h"

namespace tilery::transform {

// Parallel loops whose last two run over rows and columns, around a reduction of a term with two operands. The left is
// the same in every column, and the right in every row.
struct ProductLoops {
  Nest nest;
  ir::Op* contract;  // A Contract, or else the For around `update`.
  ir::Op* left;
  ir::Op* right;
  const ir::Op* update = nullptr;  // Of a Var, by a few operations on the operands, such as a squared difference.
  bool has_rows = true;            // If not, the left operand is a vector, and only the last loop is the product's.
};

// Whole-array products: of two matrices, and of a vector and a matrix in either order.
std::optional<ProductLoops> find_product(ir::Op* loop);
std::optional<ProductLoops> find_vector_product(ir::Op* loop);

// Products that are written out as loops or as a reduction of a broadcast. Specialises on whether they are large
// enough.
std::optional<ProductLoops> find_written_product(ir::Rewriter& rewriter, ir::Op* loop);

// Where such a product accumulates in memory, under a loop over the depth, makes that loop the innermost. Empty if
// there is none.
//   for i { for k { for j { c[i, j] += a[i, k] * b[k, j] } } }
//   =>   for i { for j { var s; for k {...}; c[i, j] += s } }
std::optional<ir::Function> sink_depth_loops(const ir::Function& function);

}  // namespace tilery::transform
