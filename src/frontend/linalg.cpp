#include "frontend/linalg.h"

#include <fmt/core.h>

#include "frontend/arguments.h"
#include "frontend/arrays.h"
#include "frontend/dtypes.h"
#include "frontend/ufuncs.h"
#include "frontend/views.h"

namespace tilery::frontend {
namespace {

constexpr int kLargestMatrix = 8;

using Rows = std::vector<Ops>;

int static_extent(Emitter& e, Op* extent) {
  const int64_t size = specialise(e, python_number(extent), "the size of a matrix in np.linalg").scalar->attrs.bits;
  if (size < 1 || size > kLargestMatrix) {
    e.refuse(fmt::format("np.linalg in a kernel takes matrices of size 1 to {}, not {}; call it outside the kernel",
                         kLargestMatrix, size));
  }
  return static_cast<int>(size);
}

int square_size(Emitter& e, const Value& matrices) {
  if (matrices.rank() < 2) e.refuse("np.linalg needs an array with at least two axes", ErrorKind::LinAlgError);
  const int size = static_extent(e, matrices.axes.back().extent);
  same_extent(e, matrices.axes[matrices.rank() - 2].extent, e.b.index(size),
              Message("the last two axes must be square, not those of ") << matrices.shape(), ErrorKind::LinAlgError);
  return size;
}

DType real_type(const Value& value) { return is_float(value.dtype) ? value.dtype : DType::F64; }

Rows load_rows(Emitter& e, const Value& matrices, Ops index, int height, int width, DType dtype) {
  Rows rows(height);
  index.resize(index.size() + 2);
  for (int r = 0; r < height; ++r) {
    for (int c = 0; c < width; ++c) {
      index[index.size() - 2] = e.b.index(r);
      index.back() = e.b.index(c);
      rows[r].push_back(widen(e.b, e.load(matrices, index), dtype));
    }
  }
  return rows;
}

// Gaussian elimination with partial pivoting. Rows are exchanged by Select, so that lanes never diverge.
class Elimination {
 public:
  // Columns past the square part are right-hand sides.
  Elimination(ir::Builder& builder, Rows rows) : b_(builder), rows_(std::move(rows)), odd_(b_.boolean(false)) {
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

  Op* determinant() const {
    Op* product = rows_[0][0];
    for (size_t k = 1; k < rows_.size(); ++k) product = b_.mul(product, rows_[k][k]);
    return b_.select(odd_, b_.apply(Kind::Neg, {product}), product);
  }

  Op* is_regular() const {
    Op* regular = b_.boolean(true);
    for (size_t k = 0; k < rows_.size(); ++k) regular = b_.both(regular, truth(b_, rows_[k][k]));
    return regular;
  }

  Rows solution() const {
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

 private:
  void bring_up_pivot(size_t k) {
    for (size_t r = k + 1; r < rows_.size(); ++r) {
      Op* larger = b_.lt(b_.apply(Kind::Abs, {rows_[k][k]}), b_.apply(Kind::Abs, {rows_[r][k]}));
      odd_ = b_.apply(Kind::Xor, {odd_, larger});
      for (size_t c = k; c < rows_[r].size(); ++c) {
        Op* upper = rows_[k][c];
        rows_[k][c] = b_.select(larger, rows_[r][c], upper);
        rows_[r][c] = b_.select(larger, upper, rows_[r][c]);
      }
    }
  }

  ir::Builder& b_;
  Rows rows_;
  Ops reciprocals_;
  Op* odd_;
};

// Solves for the columns that `right_sides` gives at each index of the matrices' leading axes.
Value solve_each(Emitter& e, const Value& matrices, int size, int width, DType dtype,
                 const std::function<Rows(const Ops&)>& right_sides) {
  ir::Builder& b = e.b;
  const auto solve_at = [&](const Ops& batch) {
    Rows rows = load_rows(e, matrices, batch, size, size, dtype);
    const Rows sides = right_sides(batch);
    for (int r = 0; r < size; ++r) rows[r].insert(rows[r].end(), sides[r].begin(), sides[r].end());
    const Elimination elimination(b, std::move(rows));
    e.check(elimination.is_regular(), ErrorKind::LinAlgError, Message("Singular matrix"));
    return elimination.solution();
  };
  Ops shape = matrices.shape();
  shape[shape.size() - 2] = b.index(size);
  shape.back() = b.index(width);
  const Rows single = matrices.rank() == 2 ? solve_at({}) : Rows{};
  return e.generate(dtype, shape, [&](const Ops& index) {
    Ops column;
    for (const Ops& row : single.empty() ? solve_at({index.begin(), index.end() - 2}) : single)
      column.push_back(pick(b, index.back(), row));
    return pick(b, index[index.size() - 2], column);
  });
}

Value flat(Emitter& e, const Value& value) {
  return value.rank() == 1 ? value : reshape(e, value, {python_number(e.b.index(-1))});
}

}  // namespace

Value det(Emitter& e, const Value& matrices) {
  const int size = square_size(e, matrices);
  const DType dtype = real_type(matrices);
  const auto element = [&](const Ops& batch) {
    return Elimination(e.b, load_rows(e, matrices, batch, size, size, dtype)).determinant();
  };
  const Ops shape = leading_axes(matrices, 2).shape();
  return shape.empty() ? numpy_scalar(element({}), dtype) : e.generate(dtype, shape, element);
}

Value inv(Emitter& e, const Value& matrices) {
  const int size = square_size(e, matrices);
  const DType dtype = real_type(matrices);
  const ir::Type type = ir::value_type(compute_type(dtype));
  Rows identity(size, Ops(size, e.b.real(type, 0)));
  for (int k = 0; k < size; ++k) identity[k][k] = e.b.real(type, 1);
  return solve_each(e, matrices, size, size, dtype, [&](const Ops&) { return identity; });
}

Value solve(Emitter& e, const Value& matrices, const Value& right) {
  const int size = square_size(e, matrices);
  if (right.rank() == 0) e.refuse("np.linalg.solve needs a vector or matrix on the right", ErrorKind::ValueError);
  Value left = matrices;
  Value sides = right.rank() == 1 ? expand_dims(e, right, 1) : right;
  same_extent(e, sides.axes[sides.rank() - 2].extent, e.b.index(size),
              Message("solve: shapes ") << matrices.shape() << " and " << right.shape() << " do not match");
  const int width = static_extent(e, sides.axes.back().extent);
  broadcast_leading(e, left, 2, sides, 2);
  const DType dtype = promote(real_type(matrices), real_type(right));
  const Value x = solve_each(e, left, size, width, dtype,
                             [&](const Ops& batch) { return load_rows(e, sides, batch, size, width, dtype); });
  return right.rank() == 1 ? take(e, x, x.rank() - 1, e.b.index(0)) : x;
}

Value cross(Emitter& e, const Value& left, const Value& right) {
  for (const Value* vectors : {&left, &right}) {
    if (vectors->rank() == 0) e.refuse("np.cross needs vectors, not numbers", ErrorKind::ValueError);
    same_extent(e, vectors->axes.back().extent, e.b.index(3),
                Message("np.cross needs vectors of length 3, not shape ") << vectors->shape());
  }
  const auto part = [&](const Value& vectors, int k) { return take(e, vectors, vectors.rank() - 1, e.b.index(k % 3)); };
  const auto product = [&](int i, int j) { return ufunc(e, "multiply", {part(left, i), part(right, j)}); };
  Values parts;
  for (int k = 0; k < 3; ++k) parts.push_back(ufunc(e, "subtract", {product(k + 1, k + 2), product(k + 2, k + 1)}));
  return stack(e, parts, -1, std::nullopt);
}

Value outer(Emitter& e, const Value& left, const Value& right) {
  return ufunc(e, "multiply", {expand_dims(e, flat(e, left), 1), flat(e, right)});
}

Value diagonal(Emitter& e, const Value& value) {
  if (value.rank() < 2) e.refuse("a diagonal needs an array with at least two axes", ErrorKind::ValueError);
  Ops shape = value.shape();
  shape.push_back(e.b.min(shape[0], shape[1]));
  shape.erase(shape.begin(), shape.begin() + 2);
  Value result = e.generate(value.dtype, shape, [&](Ops index) {
    Op* position = index.back();
    index.pop_back();
    index.insert(index.begin(), 2, position);
    return e.load(value, index);
  });
  e.copies.record({{result.storage, value}});
  result.read_only = true;
  return result;
}

Value diag(Emitter& e, const Value& value) {
  if (value.rank() == 2) return diagonal(e, value);
  if (value.rank() != 1) e.refuse("np.diag needs one or two axes", ErrorKind::ValueError);
  return e.generate(value.dtype, Ops(2, value.axes[0].extent), [&](const Ops& index) {
    Op* element = e.load(value, {index[0]});
    return e.b.select(e.b.eq(index[0], index[1]), element, e.b.integer(element->type, 0));
  });
}

}  // namespace tilery::frontend
