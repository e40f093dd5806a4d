#include "target/tile_model.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <functional>

namespace tilery::model {
namespace {

constexpr int kMatrixRows = 16;
constexpr int64_t kMostRows = 8;  // Each needs a general register for its address.

int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0 ? 1 : 0); }

int64_t sums_in_flight(const Target& target) { return int64_t{target.fma_latency} * target.fma_ports; }

bool fits(const Target& target, const Multiplier& unit, int64_t rows, int64_t vectors) {
  return registers_needed(target, unit, rows, vectors) <= registers_available(target, unit);
}

template <class Predicate>
std::vector<int64_t> those_of(std::vector<int64_t> sizes, Predicate allowed) {
  std::erase_if(sizes, std::not_fn(allowed));
  return sizes;
}

}  // namespace

Multiplier multiplier(const Target& target, DType left, DType right, DType sum, bool may_flush) {
  const bool has_matrices = target.matrix_registers > 0;
  const auto dot = [&](DType x, DType y, DType total, bool on_matrices) {
    const int lanes = target.vector_bytes / 4;
    const int group = 4 / bytes_of(x);
    return on_matrices ? Multiplier{x, y, total, group * lanes, kMatrixRows, lanes}
                       : Multiplier{x, y, total, group, 1, lanes};
  };
  if (left == DType::BF16 && right == DType::BF16 && may_flush && (has_matrices || target.has_bfloat16_dot))
    return dot(left, right, sum, has_matrices);
  if (is_integer(sum) && bytes_of(sum) <= 4 && target.has_integer_dot) {
    // A sum that wraps depends only on as many bits of its factors as it has.
    const auto is_byte = [](DType dtype) { return bytes_of(dtype) == 1; };
    const auto is_short = [&](DType dtype) { return is_byte(dtype) || dtype == DType::I16 || bytes_of(sum) == 2; };
    if (is_byte(left) && is_byte(right)) {
      if (has_matrices) return dot(left, right, DType::I32, true);
      return is_signed(right) ? dot(DType::U8, DType::I8, DType::I32, false)
                              : dot(DType::I8, DType::U8, DType::I32, false);
    }
    if (is_short(left) && is_short(right)) return dot(DType::I16, DType::I16, DType::I32, false);
  }
  return {sum, sum, sum, 1, 1, target.vector_bytes / bytes_of(sum)};
}

Size independent_sums(const Target& target, int64_t chains, int64_t cost) {
  // Other work in the step hides latency just as well, and needs registers of its own.
  const int64_t busy = sums_in_flight(target);
  int64_t copies = 1;
  for (const int64_t more : {2, 4}) {
    if (chains > 0 && more * chains <= busy && more * more * cost <= 24 * busy) copies = more;
  }
  return {copies,
          {1, 2, 4, 8},
          fmt::format("{} additions can be in flight, and a step has {} in {} instructions", busy, chains, cost)};
}

// A polynomial is one long chain, and a core runs out of room for waiting instructions before it reaches enough later
// steps. Each vector in flight holds some four registers, and copies of a long step cost time to compile.
Size overlapped_functions(const Target& target, int64_t chains, int64_t cost) {
  constexpr int64_t kMostInstructions = 640;
  int64_t copies = 1;
  const auto fits = [&](int64_t more) {
    return more * (4 + chains) <= target.vector_registers && more * cost <= kMostInstructions;
  };
  // A short step overlaps with the next ones by itself.
  while (fits(2 * copies) && 2 * copies <= cost / 4) copies *= 2;
  return {copies, {1, 2, 4, 8}, fmt::format("a step is a long chain of {} instructions, and so many overlap", cost)};
}

int64_t registers_needed(const Target& target, const Multiplier& unit, int64_t rows, int64_t vectors) {
  // A row of the right operand stays while the left is broadcast an element at a time. A matrix takes too long to load
  // for its register to be reused at once.
  const int64_t left = unit.is_matrix() ? rows : 1;
  const bool fuses = unit.depth > 1 || (target.has_fma && is_float(unit.sum));
  return rows * vectors + vectors + left + (fuses ? 0 : 1);
}

int64_t registers_available(const Target& target, const Multiplier& unit) {
  return unit.is_matrix() ? target.matrix_registers : target.vector_registers;
}

Size tile_vectors(const Target& target, const Multiplier& unit, int64_t most_rows, int64_t most_columns) {
  int64_t vectors = unit.is_matrix() ? 2 : std::max(target.vector_registers / 8, most_rows == 1 ? 4 : 1);
  const int64_t widest = vectors;
  while (vectors > 1 && most_columns <= vectors / 2 * unit.lanes) vectors /= 2;
  return {vectors, those_of({vectors / 2, vectors * 2}, [&](int64_t n) { return n > 0 && fits(target, unit, 2, n); }),
          vectors < widest ? fmt::format("there are at most {} columns", most_columns)
                           : "a tile that is about as wide as high loads least per product"};
}

Size tile_rows(const Target& target, const Multiplier& unit, int64_t vectors, int64_t most_rows) {
  const int64_t wanted = ceil_div(most_rows, unit.rows);
  int64_t rows = std::min(kMostRows, wanted);
  while (rows > 1 && !fits(target, unit, rows, vectors)) --rows;
  const int64_t most = rows;
  // Few rows are shared evenly among the strips.
  while (wanted <= 2 * kMostRows && wanted % rows != 0 && (rows - 1) * vectors >= sums_in_flight(target)) --rows;
  return {rows, those_of({most, most - 1, most - 2}, [](int64_t n) { return n > 0; }),
          fmt::format("sums and operands take {} of {} registers", registers_needed(target, unit, rows, vectors),
                      registers_available(target, unit))};
}

Size dot_tile_side(const Target& target, int64_t other_side, int64_t most) {
  const auto fits_beside = [&](int64_t side) {
    return side * other_side + std::min(side, other_side) + 2 <= target.vector_registers;
  };
  int64_t side = 4;
  while (side > 1 && (!fits_beside(side) || side / 2 >= most)) side /= 2;
  return {side, those_of({1, 2, 4, 8}, fits_beside),
          fmt::format("{} sums fit in {} registers beside their operands", side * other_side, target.vector_registers)};
}

Size slab_depth(const Target& target, const Multiplier& unit, int64_t rows) {
  constexpr int64_t kUnit = 64;
  const int64_t strip = std::max<int64_t>(rows * unit.rows, 6) * bytes_of(unit.left);
  // Matrices of sums take as long to load and store as several steps do.
  const int64_t share = unit.is_matrix() ? 2 : 4;
  const int64_t depth = std::max(target.l1_bytes / share / strip / kUnit, int64_t{2}) * kUnit;
  return {depth,
          {depth / 2 / kUnit * kUnit, depth * 3 / 2 / kUnit * kUnit, depth * 2},
          fmt::format("a strip of the left operand fills 1/{} of the {} KiB first-level cache", share,
                      target.l1_bytes >> 10)};
}

Size streamed_slab_depth(int64_t rows, bool share_sets) {
  const std::vector<int64_t> others = {4, 8, 16, 32, 64, 128};
  if (rows == 1 && share_sets) return {8, others, "more rows of the right operand would not fit one set of the cache"};
  return {rows == 1 ? 32 : 64, others, "the prefetcher follows that many rows of the right operand"};
}

Size panel_kib(const Target& target) {
  const int64_t kib = target.l2_bytes >> 10;
  return {kib / 2, {kib / 4, kib * 3 / 8, kib * 3 / 4}, fmt::format("half of the {} KiB second-level cache", kib)};
}

Size row_block_kib(const Target& target) {
  const int64_t kib = target.l2_bytes >> 10;
  return {kib / 4,
          {kib / 16, kib / 8, kib / 2, kib},
          fmt::format("a quarter of the {} KiB second-level cache, which leaves room for the operands", kib)};
}

Size product_tile_side(const Target& target, bool innermost) {
  constexpr int64_t kRows = 96;
  if (!innermost) return {kRows, {48, 64, 192, 384}, "whole register tiles, and enough of them to repay packing"};
  const auto side = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(target.l2_bytes / 4 / kRows / 4)));
  return {
      side, {side / 8, side / 4, side / 2, side * 2}, "a tile of sums fills up to a quarter of the second-level cache"};
}

Size depth_unrolling(const Target& target, int64_t rows, int64_t vectors) {
  constexpr int64_t kLoopInstructions = 3;
  if (rows == 1) return {8, {1, 2, 4}, "the prefetcher follows a row best if it has load instructions of its own"};
  const int64_t instructions = rows * vectors + rows + vectors + kLoopInstructions;
  const int64_t slots = std::max(rows * vectors / target.fma_ports, int64_t{target.fma_latency}) * target.issue_width;
  const bool crowded = 10 * instructions > 9 * slots;
  return {crowded ? 2 : 1, {1, 2, 4}, fmt::format("a step fills {} of {} issue slots", instructions, slots)};
}

}  // namespace tilery::model
