#include "frontend/linalg.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "frontend/arguments.h"
#include "frontend/arrays.h"
#include "frontend/dtypes.h"
#include "frontend/large_matrices.h"
#include "frontend/reductions.h"
#include "frontend/small_matrices.h"
#include "frontend/ufuncs.h"
#include "frontend/views.h"

namespace tilery::frontend {
namespace {

constexpr int kLargestInRegisters = 8;
constexpr int kLargestFused = 4;

// The extent as a number, if it is small enough for straight-line code.
std::optional<int> small_extent(Emitter& e, Op* extent) {
  ir::Builder& b = e.b;
  if (!e.known(b.both(b.lt(b.index(0), extent), b.le(extent, b.index(kLargestInRegisters))))) return std::nullopt;
  return static_cast<int>(specialise(e, python_number(extent), "the size of a matrix").scalar->attrs.bits);
}

void require_matrices(const Emitter& e, const Value& matrices) {
  if (matrices.rank() < 2) e.refuse("np.linalg needs an array with at least two axes", ErrorKind::LinAlgError);
}

Op* square_size(Emitter& e, const Value& matrices) {
  require_matrices(e, matrices);
  return same_extent(e, matrices.axes.back().extent, matrices.axes[matrices.rank() - 2].extent,
                     Message("the last two axes must be square, not those of ") << matrices.shape(),
                     ErrorKind::LinAlgError);
}

DType inexact_type(const Value& value) { return is_float(value.dtype) ? value.dtype : DType::F64; }
// NumPy factorises in double precision, which shows in the results for matrices that are not small.
DType double_type(DType dtype) { return is_complex(dtype) ? DType::C128 : DType::F64; }

Ops joined(Ops first, const Ops& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Ops stack_shape(const Value& matrices) { return leading_axes(matrices, 2).shape(); }

Entry entries_of(Emitter& e, const Value& matrices, const Ops& batch, DType dtype) {
  return [=, &e](Op* r, Op* c) { return widen(e.b, e.load(matrices, joined(batch, {r, c})), dtype); };
}

EntrySink sink_into(Emitter& e, const Value& matrices, const Ops& batch) {
  return [=, &e](Op* r, Op* c, Op* element) { e.store(matrices, joined(batch, {r, c}), element); };
}

Rows load_rows(Emitter& e, const Value& matrices, const Ops& batch, int height, int width, DType dtype) {
  const Entry entry = entries_of(e, matrices, batch, dtype);
  Rows rows(height);
  for (int r = 0; r < height; ++r) {
    for (int c = 0; c < width; ++c) rows[r].push_back(entry(e.b.index(r), e.b.index(c)));
  }
  return rows;
}

// Stores as much of a vector or matrix as the last axes of `stack` hold.
void store_vector(Emitter& e, const Value& stack, const Ops& batch, const Ops& elements) {
  for (int64_t k = 0; k < stack.axes.back().extent->attrs.bits; ++k)
    e.store(stack, joined(batch, {e.b.index(k)}), elements[k]);
}

void store_rows(Emitter& e, const Value& stack, const Ops& batch, const Rows& rows) {
  for (int64_t r = 0; r < stack.axes[stack.rank() - 2].extent->attrs.bits; ++r)
    store_vector(e, stack, joined(batch, {e.b.index(r)}), rows[r]);
}

Value new_stack(Emitter& e, const Value& matrices, const Ops& core, DType dtype) {
  return empty(e, joined(stack_shape(matrices), core), dtype);
}

void each_matrix(Emitter& e, const Value& matrices, const std::function<void(const Ops&)>& visit) {
  e.b.loops(stack_shape(matrices), ir::Mode::Parallel, visit);
}

// A lone matrix of moderate size gets a loop of one iteration: one thread, or one team on a device, takes all its
// steps.
void each_large_matrix(Emitter& e, const Value& matrices, Op* size, const std::function<void(const Ops&)>& visit) {
  if (matrices.rank() > 2 || e.parallel_loop() || wants_blocks(e, size)) return each_matrix(e, matrices, visit);
  e.b.begin(Kind::For, {}, {e.b.index(1)}, {.mode = ir::Mode::Parallel});
  visit({});
  e.b.end();
}

// The smallest matrices become a tensor, which fuses with its uses. Its loops must be unrolled to share their work.
Value generate_matrices(Emitter& e, const Value& matrices, int height, int width, DType dtype,
                        const std::function<Rows(const Ops&)>& rows_at) {
  ir::Builder& b = e.b;
  if (matrices.rank() > 2 && std::max(height, width) > kLargestFused) {
    const Value stack = new_stack(e, matrices, {b.index(height), b.index(width)}, dtype);
    each_matrix(e, matrices, [&](const Ops& batch) { store_rows(e, stack, batch, rows_at(batch)); });
    return stack;
  }
  const Rows single = matrices.rank() == 2 ? rows_at({}) : Rows{};
  return e.generate(dtype, joined(stack_shape(matrices), {b.index(height), b.index(width)}), [&](const Ops& index) {
    Ops column;
    for (const Ops& row : single.empty() ? rows_at({index.begin(), index.end() - 2}) : single)
      column.push_back(pick(b, index.back(), row));
    return pick(b, index[index.size() - 2], column);
  });
}

// A vector for each matrix, whose product is its determinant.
Value signed_pivots(Emitter& e, const Value& matrices) {
  Op* size = square_size(e, matrices);
  if (const std::optional<int> small = small_extent(e, size)) {
    const DType dtype = inexact_type(matrices);
    const Value rows = generate_matrices(e, matrices, 1, *small, dtype, [&](const Ops& batch) {
      return Rows{Elimination(e.b, load_rows(e, matrices, batch, *small, *small, dtype)).signed_pivots()};
    });
    return take(e, rows, rows.rank() - 2, e.b.index(0));
  }
  const DType dtype = double_type(matrices.dtype);
  const Value pivots = new_stack(e, matrices, {size}, dtype);
  each_large_matrix(e, matrices, size, [&](const Ops& batch) {
    const LoopElimination elimination(e, dtype, size, e.b.index(0), entries_of(e, matrices, batch, dtype), {});
    e.each({size}, ir::Mode::Array,
           [&](const Ops& k) { e.store(pivots, joined(batch, k), elimination.signed_pivot(k[0])); });
  });
  return pivots;
}

Value converted(Emitter& e, const Value& value, DType dtype) {
  return value.dtype == dtype ? value : astype(e, value, dtype);
}

// `sides` gives the right-hand sides for one index of the leading axes, in a type.
Value solve_each(Emitter& e, const Value& matrices, Op* size, Op* width, DType dtype,
                 const std::function<Entry(const Ops&, DType)>& sides) {
  const Message singular("Singular matrix");
  const std::optional<int> height = small_extent(e, size);
  if (const std::optional<int> columns = height ? small_extent(e, width) : std::nullopt) {
    return generate_matrices(e, matrices, *height, *columns, dtype, [&](const Ops& batch) {
      Rows rows = load_rows(e, matrices, batch, *height, *height, dtype);
      const Entry side = sides(batch, dtype);
      for (int r = 0; r < *height; ++r) {
        for (int c = 0; c < *columns; ++c) rows[r].push_back(side(e.b.index(r), e.b.index(c)));
      }
      const Elimination elimination(e.b, std::move(rows));
      e.check(elimination.is_regular(), ErrorKind::LinAlgError, singular);
      return elimination.solution();
    });
  }
  const DType working = double_type(dtype);
  const Value x = new_stack(e, matrices, {size, width}, dtype);
  each_large_matrix(e, matrices, size, [&](const Ops& batch) {
    const LoopElimination elimination(e, working, size, width, entries_of(e, matrices, batch, working),
                                      sides(batch, working));
    e.check(elimination.is_regular(), ErrorKind::LinAlgError, singular);
    elimination.solve(sink_into(e, x, batch));
  });
  return x;
}

int rotated_extent(Emitter& e, const Value& matrices, Op* extent) {
  const std::optional<int> small = small_extent(e, extent);
  if (!small || is_complex(matrices.dtype)) {
    e.refuse(
        fmt::format("in a kernel, singular values and eigenvalues need real matrices with 1 to {} rows and "
                    "columns; compute these outside, and pass them in",
                    kLargestInRegisters));
  }
  return *small;
}

}  // namespace

Value det(Emitter& e, const Value& matrices) {
  const DType dtype = inexact_type(matrices);
  const std::optional<int> size = small_extent(e, square_size(e, matrices));
  if (!size) {
    // A running product could overflow on the way.
    const Values parts = slogdet(e, converted(e, matrices, double_type(dtype)));
    return converted(e, ufunc(e, "multiply", {parts[0], ufunc(e, "exp", {parts[1]})}), dtype);
  }
  const auto element = [&](const Ops& batch) {
    const Ops pivots = Elimination(e.b, load_rows(e, matrices, batch, *size, *size, dtype)).signed_pivots();
    Op* product = pivots[0];
    for (int k = 1; k < *size; ++k) product = e.b.mul(product, pivots[k]);
    return product;
  };
  const Ops shape = stack_shape(matrices);
  return shape.empty() ? numpy_scalar(element({}), dtype) : e.generate(dtype, shape, element);
}

Values slogdet(Emitter& e, const Value& matrices) {
  const DType dtype = inexact_type(matrices);
  const Value pivots = signed_pivots(e, matrices);
  const Over last{std::vector{-1}};
  const Value sign = reduce(e, "prod", ufunc(e, "sign", {pivots}), last);
  const Value logarithm = reduce(e, "sum", ufunc(e, "log", {ufunc(e, "absolute", {pivots})}), last);
  return {converted(e, sign, dtype), converted(e, logarithm, part_type(dtype))};
}

Value inv(Emitter& e, const Value& matrices) {
  Op* size = square_size(e, matrices);
  return solve_each(e, matrices, size, size, inexact_type(matrices), [&](const Ops&, DType dtype) -> Entry {
    return [&e, dtype](Op* r, Op* c) { return widen(e.b, e.b.eq(r, c), dtype); };
  });
}

Value solve(Emitter& e, const Value& matrices, const Value& right) {
  Op* size = square_size(e, matrices);
  if (right.rank() == 0) e.refuse("np.linalg.solve needs a vector or matrix on the right", ErrorKind::ValueError);
  Value left = matrices;
  Value sides = right.rank() == 1 ? expand_dims(e, right, 1) : right;
  size = same_extent(e, size, sides.axes[sides.rank() - 2].extent,
                     Message("solve: shapes ") << matrices.shape() << " and " << right.shape() << " do not match");
  broadcast_leading(e, left, 2, sides, 2);
  const Value x = solve_each(e, left, size, sides.axes.back().extent, promote(inexact_type(left), inexact_type(right)),
                             [&](const Ops& batch, DType dtype) { return entries_of(e, sides, batch, dtype); });
  return right.rank() == 1 ? take(e, x, x.rank() - 1, e.b.index(0)) : x;
}

Value cholesky(Emitter& e, const Value& matrices) {
  const Message indefinite("Matrix is not positive definite");
  const DType dtype = inexact_type(matrices);
  Op* size = square_size(e, matrices);
  if (const std::optional<int> small = small_extent(e, size)) {
    return generate_matrices(e, matrices, *small, *small, dtype, [&](const Ops& batch) {
      const Cholesky factor = factor_definite(e.b, load_rows(e, matrices, batch, *small, *small, dtype));
      e.check(factor.is_definite, ErrorKind::LinAlgError, indefinite);
      return factor.lower;
    });
  }
  const DType working = double_type(dtype);
  const Value lower = new_stack(e, matrices, {size, size}, dtype);
  each_large_matrix(e, matrices, size, [&](const Ops& batch) {
    e.check(
        factor_definite_in_loops(e, working, size, entries_of(e, matrices, batch, working), sink_into(e, lower, batch)),
        ErrorKind::LinAlgError, indefinite);
  });
  return lower;
}

Values svd(Emitter& e, const Value& matrices, bool full_matrices) {
  require_matrices(e, matrices);
  const int height = rotated_extent(e, matrices, matrices.axes[matrices.rank() - 2].extent);
  const int width = rotated_extent(e, matrices, matrices.axes.back().extent);
  const int count = std::min(height, width);
  const DType dtype = inexact_type(matrices);
  ir::Builder& b = e.b;
  const Value u = new_stack(e, matrices, {b.index(height), b.index(full_matrices ? height : count)}, dtype);
  const Value values = new_stack(e, matrices, {b.index(count)}, dtype);
  const Value vh = new_stack(e, matrices, {b.index(full_matrices ? width : count), b.index(width)}, dtype);
  each_matrix(e, matrices, [&](const Ops& batch) {
    const SingularValues parts = singular_values(b, load_rows(e, matrices, batch, height, width, dtype));
    e.check(b.invert(parts.has_nan), ErrorKind::LinAlgError, Message("SVD did not converge"));
    store_rows(e, u, batch, parts.u);
    store_vector(e, values, batch, parts.values);
    store_rows(e, vh, batch, parts.vh);
  });
  return {u, values, vh};
}

Values eigh(Emitter& e, const Value& matrices) {
  const int size = rotated_extent(e, matrices, square_size(e, matrices));
  const DType dtype = inexact_type(matrices);
  const Value values = new_stack(e, matrices, {e.b.index(size)}, dtype);
  const Value vectors = new_stack(e, matrices, Ops(2, e.b.index(size)), dtype);
  each_matrix(e, matrices, [&](const Ops& batch) {
    const Eigensystem system = symmetric_eigensystem(e.b, load_rows(e, matrices, batch, size, size, dtype));
    store_vector(e, values, batch, system.values);
    store_rows(e, vectors, batch, system.vectors);
  });
  return {values, vectors};
}

Value matrix_norm(Emitter& e, const Value& matrices, std::optional<double> order) {
  require_matrices(e, matrices);
  const Over last{std::vector{-1}};
  if (!order) return reduce(e, "sum", svd(e, matrices, false)[1], last);
  const std::string_view extreme = *order > 0 ? "max" : "min";
  const double size = std::abs(*order);
  if (size == 2) return reduce(e, extreme, svd(e, matrices, false)[1], last);
  if (size != 1 && !std::isinf(size)) e.refuse("Invalid norm order for matrices.", ErrorKind::ValueError);
  const Value sizes = ufunc(e, "absolute", {converted(e, matrices, inexact_type(matrices))});
  return reduce(e, extreme, reduce(e, "sum", sizes, {std::vector{size == 1 ? -2 : -1}}), last);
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

}  // namespace tilery::frontend
