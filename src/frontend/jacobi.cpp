// Singular values and eigenvalues of small real matrices, by sweeps of Jacobi's rotations.
#include <cmath>
#include <utility>

#include "frontend/small_matrices.h"

namespace tilery::frontend {
namespace {

constexpr int64_t kMostSweeps = 16;  // They converge quadratically: 3 x 3 takes three or four.

struct Format {
  DType bits;
  int fraction;  // Bits.
  int bias;
  // The largest element is scaled to about this power of two: subnormals become normal, and fourth powers stay finite.
  int headroom;
  double tiny;  // Its square is still normal.
};

constexpr Format kSingle{DType::I32, 23, 127, 24, 0x1p-60};
constexpr Format kDouble{DType::I64, 52, 1023, 200, 0x1p-500};

// Turns (x, y) into (c x - s y, s x + c y).
struct Rotation {
  Op* c;
  Op* s;
};

class Jacobi {
 public:
  Jacobi(ir::Builder& builder, ir::Type type)
      : b(builder), type_(type), format_(type.dtype == DType::F32 ? kSingle : kDouble) {}

  // Rotates the columns of a matrix that is not wide until they are orthogonal. They are then U times S.
  SingularValues decompose(const Rows& rows) {
    const size_t count = rows[0].size();
    Op* has_nan = b.boolean(false);
    for (const Ops& row : rows) {
      for (Op* element : row) has_nan = b.either(has_nan, b.ne(element, element));
    }
    Rows columns = transposed(normalised(rows));
    Rows vh = identity_rows(b, type_, count);
    const auto product = [&](size_t p, size_t q) { return dot(columns[p], columns[q]); };
    sweep(columns, vh, product, [&](size_t p, size_t q) {
      const Rotation turn = diagonalising(product(p, p), product(q, q), product(p, q)).first;
      rotate(turn, columns[p], columns[q]);
      rotate(turn, vh[p], vh[q]);
    });
    Ops keys;
    for (size_t k = 0; k < count; ++k) keys.push_back(negative(product(k, k)));
    sort(keys, {&columns, &vh});

    // Dividing the columns by their lengths would fail on those that are zero or only noise; a QR factorisation cannot.
    Rows r = transposed(columns);
    Rows ut = identity_rows(b, type_, r.size());
    Ops values;
    for (size_t k = 0; k < count; ++k) {
      for (size_t below = k + 1; below < r.size(); ++below) {
        const Rotation turn = clearing(r[k][k], r[below][k]);
        rotate(turn, r[k], r[below]);
        rotate(turn, ut[k], ut[below]);
      }
      Op* sign = b.apply(Kind::CopySign, {real(1), r[k][k]});
      for (Op*& element : ut[k]) element = b.mul(element, sign);
      // Rounding must not put equal values out of order.
      values.push_back(k == 0 ? absolute(r[k][k]) : b.apply(Kind::Lesser, {absolute(r[k][k]), values.back()}));
    }
    return {transposed(ut), restored(values), std::move(vh), has_nan};
  }

  // `lower` has only the lower triangle: row k is k + 1 long.
  Eigensystem diagonalise(Rows lower) {
    const size_t size = lower.size();
    lower = normalised(lower);
    Rows vectors = identity_rows(b, type_, size);
    const auto at = [&](size_t p, size_t q) -> Op*& { return lower[std::max(p, q)][std::min(p, q)]; };
    sweep(lower, vectors, at, [&](size_t p, size_t q) {
      const auto [turn, shift] = diagonalising(at(p, p), at(q, q), at(p, q));
      at(p, p) = b.sub(at(p, p), shift);
      at(q, q) = b.add(at(q, q), shift);
      at(p, q) = real(0);
      for (size_t k = 0; k < size; ++k) {
        if (k != p && k != q) rotate(turn, at(k, p), at(k, q));
      }
      rotate(turn, vectors[p], vectors[q]);
    });
    Ops values;
    for (size_t k = 0; k < size; ++k) values.push_back(at(k, k));
    sort(values, {&vectors});
    return {restored(values), transposed(vectors)};
  }

 private:
  Op* real(double value) { return b.real(type_, value); }
  Op* absolute(Op* x) { return b.apply(Kind::Abs, {x}); }
  Op* negative(Op* x) { return b.apply(Kind::Neg, {x}); }
  Op* greater(Op* x, Op* y) { return b.apply(Kind::Greater, {x, y}); }
  Op* fma(Op* x, Op* y, Op* z) { return b.apply(Kind::Fma, {x, y, z}); }
  Op* divide(Op* x, Op* y) { return b.apply(Kind::Div, {x, y}); }
  Op* length(Op* x, Op* y) { return b.apply(Kind::Sqrt, {fma(x, x, b.mul(y, y))}); }

  Op* dot(const Ops& x, const Ops& y) {
    Op* sum = b.mul(x[0], y[0]);
    for (size_t k = 1; k < x.size(); ++k) sum = fma(x[k], y[k], sum);
    return sum;
  }

  // Scales by powers of two, which round nothing. A matrix that is not finite becomes all NaN.
  Rows normalised(Rows rows) {
    const ir::Type bits = ir::value_type(format_.bits);
    const auto exponent = [&](int64_t biased) { return b.integer(bits, biased << format_.fraction); };
    Op* all_ones = exponent(2 * format_.bias + 1);
    Op* largest = exponent(1);
    for (const Ops& row : rows) {
      for (Op* element : row) largest = b.max(largest, b.both(b.bitcast(element, bits.dtype), all_ones));
    }
    Op* power = b.min(largest, exponent(2 * format_.bias - 1));
    scale_ = b.bitcast(power, type_.dtype);
    Op* inverse = b.bitcast(b.sub(exponent(int64_t{2} * format_.bias), power), type_.dtype);
    inverse = b.select(b.eq(largest, all_ones), real(std::nan("")), inverse);
    for (Ops& row : rows) {
      for (Op*& element : row) element = b.mul(b.mul(element, inverse), real(std::ldexp(1, format_.headroom)));
    }
    return rows;
  }

  Ops restored(Ops values) {
    for (Op*& value : values) value = b.mul(b.mul(value, real(std::ldexp(1, -format_.headroom))), scale_);
    return values;
  }

  void rotate(const Rotation& turn, Op*& x, Op*& y) {
    Op* first = fma(negative(turn.s), y, b.mul(turn.c, x));
    y = fma(turn.s, x, b.mul(turn.c, y));
    x = first;
  }

  void rotate(const Rotation& turn, Ops& x, Ops& y) {
    for (size_t k = 0; k < x.size(); ++k) rotate(turn, x[k], y[k]);
  }

  // The least rotation that makes a symmetric 2 x 2 diagonal, and what that moves from its first entry to its second.
  std::pair<Rotation, Op*> diagonalising(Op* first, Op* second, Op* off) {
    Op* gap = b.mul(b.sub(second, first), real(0.5));
    Op* along = b.add(b.add(absolute(gap), real(format_.tiny)), length(gap, off));
    Op* across = b.select(b.lt(gap, real(0)), negative(off), off);
    Op* unit = divide(real(1), length(along, across));
    return {{b.mul(along, unit), b.mul(across, unit)}, b.mul(divide(across, along), off)};
  }

  // The rotation that makes y zero.
  Rotation clearing(Op* x, Op* y) {
    Op* is_clear = b.le(absolute(y), real(format_.tiny));
    Op* unit = divide(real(1), length(x, y));
    return {b.select(is_clear, real(1), b.mul(x, unit)), b.select(is_clear, real(0), b.mul(negative(y), unit))};
  }

  static void each_pair(size_t size, const std::function<void(size_t, size_t)>& visit) {
    for (size_t p = 0; p < size; ++p) {
      for (size_t q = p + 1; q < size; ++q) visit(p, q);
    }
  }

  // Calls `step` on every pair, again and again, until the symmetric matrix that `entry` gives is diagonal. The steps
  // change `matrix` and `vectors`.
  void sweep(Rows& matrix, Rows& vectors, const std::function<Op*(size_t, size_t)>& entry,
             const std::function<void(size_t, size_t)>& step) {
    const size_t size = vectors.size();
    if (size <= 2) return each_pair(size, step);
    std::vector<std::pair<Op**, Op*>> carried;  // With their Vars.
    for (Rows* rows : {&matrix, &vectors}) {
      for (Ops& row : *rows) {
        for (Op*& element : row) carried.emplace_back(&element, b.var_holding(element));
      }
    }
    const auto reload = [&] {
      for (const auto& [element, var] : carried) *element = b.load(var);
    };
    Op* sweeps = b.var_holding(b.integer(ir::value_type(format_.bits), 0));
    b.begin(Kind::While, {}, {});
    reload();
    Op* unfinished = b.boolean(false);
    each_pair(size, [&](size_t p, size_t q) {
      Op* limit = fma(greater(absolute(entry(p, p)), absolute(entry(q, q))), real(std::ldexp(1, -format_.fraction)),
                      real(format_.tiny));
      unfinished = b.either(unfinished, b.lt(limit, absolute(entry(p, q))));
    });
    b.yield({b.both(unfinished, b.lt(b.load(sweeps), b.integer(ir::value_type(format_.bits), kMostSweeps)))});
    b.enter(1);
    reload();
    each_pair(size, step);
    for (const auto& [element, var] : carried) b.store(var, *element);
    b.store(sweeps, b.add(b.load(sweeps), 1));
    b.end();
    reload();
  }

  // Into ascending order; the rows of `companions` move with their keys.
  void sort(Ops& keys, std::initializer_list<Rows*> companions) {
    each_pair(keys.size(), [&](size_t p, size_t q) {
      Op* swaps = b.lt(keys[q], keys[p]);
      const auto order = [&](Op*& x, Op*& y) { y = b.select(swaps, std::exchange(x, b.select(swaps, y, x)), y); };
      order(keys[p], keys[q]);
      for (Rows* rows : companions) {
        for (size_t k = 0; k < (*rows)[p].size(); ++k) order((*rows)[p][k], (*rows)[q][k]);
      }
    });
  }

  ir::Builder& b;
  ir::Type type_;
  const Format& format_;
  Op* scale_ = nullptr;
};

}  // namespace

SingularValues singular_values(ir::Builder& b, const Rows& rows) {
  if (rows.size() >= rows[0].size()) return Jacobi(b, rows[0][0]->type).decompose(rows);
  const SingularValues tall = singular_values(b, transposed(rows));
  return {transposed(tall.vh), tall.values, transposed(tall.u), tall.has_nan};
}

Eigensystem symmetric_eigensystem(ir::Builder& b, Rows rows) {
  for (size_t k = 0; k < rows.size(); ++k) rows[k].resize(k + 1);
  const ir::Type type = rows[0][0]->type;
  return Jacobi(b, type).diagonalise(std::move(rows));
}

}  // namespace tilery::frontend
