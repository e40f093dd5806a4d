// Factorisations of matrices whose size is a constant, as arithmetic on scalars. Choices are Selects, so that lanes can
// run across many matrices.
#pragma once

#include "frontend/value.h"
#include "ir/builder.h"

namespace tilery::frontend {

using Rows = std::vector<Ops>;

Rows identity_rows(ir::Builder& b, ir::Type type, size_t size);
Rows transposed(const Rows& rows);

// What ranks the candidates for a pivot: the absolute value, or the sum of those of a complex number's parts.
Op* pivot_size(ir::Builder& b, Op* element);

// Gaussian elimination with partial pivoting.
class Elimination {
 public:
  // Columns past the square part are right-hand sides.
  Elimination(ir::Builder& builder, Rows rows);

  // Their product is the determinant.
  Ops signed_pivots() const;
  Op* is_regular() const;
  Rows solution() const;

 private:
  void bring_up_pivot(size_t k);

  ir::Builder& b_;
  Rows rows_;
  Ops reciprocals_;
  Op* odd_;
};

struct Cholesky {
  Rows lower;
  Op* is_definite;
};
// Reads the lower triangle.
Cholesky factor_definite(ir::Builder& b, Rows rows);

// The rest take real matrices. One that is not finite gives NaN for all its values.

struct SingularValues {
  Rows u;      // Square.
  Ops values;  // Descending, and not negative.
  Rows vh;     // Square.
  Op* has_nan;
};
SingularValues singular_values(ir::Builder& b, const Rows& rows);

struct Eigensystem {
  Ops values;    // Ascending.
  Rows vectors;  // In columns.
};
// Reads the lower triangle.
Eigensystem symmetric_eigensystem(ir::Builder& b, Rows rows);

}  // namespace tilery::frontend
