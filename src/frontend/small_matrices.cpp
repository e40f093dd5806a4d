#include "frontend/small_matrices.h"

#include "frontend/dtypes.h"
#include "ir/complex.h"

namespace tilery::frontend {

Rows identity_rows(ir::Builder& b, ir::Type type, size_t size) {
  Rows rows(size, Ops(size, b.real(type, 0)));
  for (size_t k = 0; k < size; ++k) rows[k][k] = b.real(type, 1);
  return rows;
}

Rows transposed(const Rows& rows) {
  Rows columns(rows[0].size());
  for (const Ops& row : rows) {
    for (size_t c = 0; c < row.size(); ++c) columns[c].push_back(row[c]);
  }
  return columns;
}

Op* pivot_size(ir::Builder& b, Op* element) {
  Op* size = b.apply(Kind::Abs, {real_part(b, element)});
  return is_complex(element->dtype()) ? b.add(size, b.apply(Kind::Abs, {imaginary_part(b, element)})) : size;
}

Elimination::Elimination(ir::Builder& builder, Rows rows)
    : b_(builder), rows_(std::move(rows)), odd_(b_.boolean(false)) {
  for (size_t k = 0; k < rows_.size(); ++k) {
    bring_up_pivot(k);
    Op* pivot = rows_[k][k];
    Op* one = b_.real(pivot->type, 1);
    reciprocals_.push_back(b_.apply(Kind::Div, {one, b_.select(truth(b_, pivot), pivot, one)}));
    for (size_t r = k + 1; r < rows_.size(); ++r) {
      Op* factor = b_.mul(rows_[r][k], reciprocals_[k]);
      for (size_t c = k + 1; c < rows_[r].size(); ++c) rows_[r][c] = b_.sub(rows_[r][c], b_.mul(factor, rows_[k][c]));
    }
  }
}

void Elimination::bring_up_pivot(size_t k) {
  for (size_t r = k + 1; r < rows_.size(); ++r) {
    Op* larger = b_.lt(pivot_size(b_, rows_[k][k]), pivot_size(b_, rows_[r][k]));
    odd_ = b_.apply(Kind::Xor, {odd_, larger});
    for (size_t c = k; c < rows_[r].size(); ++c) {
      Op* upper = rows_[k][c];
      rows_[k][c] = b_.select(larger, rows_[r][c], upper);
      rows_[r][c] = b_.select(larger, upper, rows_[r][c]);
    }
  }
}

Ops Elimination::signed_pivots() const {
  Ops pivots;
  for (size_t k = 0; k < rows_.size(); ++k) pivots.push_back(rows_[k][k]);
  pivots[0] = b_.select(odd_, b_.apply(Kind::Neg, {pivots[0]}), pivots[0]);
  return pivots;
}

Op* Elimination::is_regular() const {
  Op* regular = b_.boolean(true);
  for (size_t k = 0; k < rows_.size(); ++k) regular = b_.both(regular, truth(b_, rows_[k][k]));
  return regular;
}

Rows Elimination::solution() const {
  const size_t size = rows_.size();
  Rows x(size);
  for (size_t r = size; r-- > 0;) {
    for (size_t c = size; c < rows_[r].size(); ++c) {
      Op* rest = rows_[r][c];
      for (size_t k = r + 1; k < size; ++k) rest = b_.sub(rest, b_.mul(rows_[r][k], x[k][c - size]));
      x[r].push_back(b_.mul(rest, reciprocals_[r]));
    }
  }
  return x;
}

Cholesky factor_definite(ir::Builder& b, Rows rows) {
  Op* fails = b.boolean(false);
  for (size_t c = 0; c < rows.size(); ++c) {
    for (size_t r = c; r < rows.size(); ++r) {
      for (size_t k = 0; k < c; ++k) rows[r][c] = b.sub(rows[r][c], b.mul(rows[r][k], conjugate(b, rows[c][k])));
    }
    const ir::Type type = rows[c][c]->type;
    Op* square = real_part(b, rows[c][c]);
    fails = b.either(fails, b.le(square, b.real(square->type, 0)));
    Op* root = b.apply(Kind::Sqrt, {square});
    Op* reciprocal = b.cast(b.apply(Kind::Div, {b.real(root->type, 1), root}), type.dtype);
    rows[c][c] = b.cast(root, type.dtype);
    for (size_t r = c + 1; r < rows.size(); ++r) {
      rows[r][c] = b.mul(rows[r][c], reciprocal);
      rows[c][r] = b.real(type, 0);
    }
  }
  return {std::move(rows), b.invert(fails)};
}

}  // namespace tilery::frontend
