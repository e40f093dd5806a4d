#include "target/tile_model.h"

#include <gtest/gtest.h>

namespace tilery::model {
namespace {

using enum DType;

Target avx2() { return target_named("cpu:x86-64-v3"); }
Target avx512() { return target_named("cpu:x86-64-v4"); }

Target with_dots() {
  Target target = avx512();
  target.has_bfloat16_dot = target.has_integer_dot = true;
  return target;
}

Target amx() {
  Target target = avx512();
  target.has_integer_dot = true;
  target.matrix_registers = 8;
  target.l1_bytes = 48 << 10;
  target.l2_bytes = 2 << 20;
  return target;
}

Target neon() {
  return {.vector_bytes = 16,
          .has_fma = true,
          .vector_registers = 32,
          .fma_ports = 4,
          .issue_width = 8,
          .l1_bytes = 64 << 10,
          .l2_bytes = 1 << 20};
}

std::vector<int64_t> options(Size size) {
  size.others.push_back(size.value);
  return size.others;
}

struct Tile {
  int64_t rows;
  int64_t vectors;
  bool operator==(const Tile&) const = default;
};

Tile tile_for(const Target& target, const Multiplier& unit, int64_t rows = kUnbounded, int64_t columns = kUnbounded) {
  const int64_t vectors = tile_vectors(target, unit, rows, columns).value;
  return {tile_rows(target, unit, vectors, rows).value, vectors};
}

template <class Visit>
void each_case(Visit visit) {
  const std::pair<DType, DType> types[] = {{F32, F32}, {F64, F64}, {BF16, F32}, {I8, I32}, {I16, I32}, {I64, I64}};
  for (const Target& target : {target_named("cpu:x86-64"), avx2(), avx512(), with_dots(), amx(), neon()}) {
    for (const auto& [factor, sum] : types) {
      SCOPED_TRACE(testing::Message() << info(factor).name << " on " << target.vector_registers << " registers of "
                                      << target.vector_bytes << " bytes, " << target.matrix_registers << " matrices");
      visit(target, multiplier(target, factor, factor, sum, true));
    }
  }
}

TEST(TileModel, EveryOfferedTileFitsTheRegistersWithItsOperands) {
  each_case([](const Target& target, const Multiplier& unit) {
    const int64_t file = unit.is_matrix() ? target.matrix_registers : target.vector_registers;
    for (const int64_t most : {int64_t{1}, int64_t{4}, int64_t{16}, kUnbounded}) {
      for (const int64_t vectors : options(tile_vectors(target, unit, most, kUnbounded))) {
        for (const int64_t rows : options(tile_rows(target, unit, vectors, most))) {
          EXPECT_GE(rows, 1);
          EXPECT_LE(rows * vectors + vectors + (unit.is_matrix() ? rows : 1), file);
        }
      }
    }
  });
}

TEST(TileModel, SumsHideTheLatencyOfTheMultiplier) {
  each_case([](const Target& target, const Multiplier& unit) {
    const Tile tile = tile_for(target, unit);
    EXPECT_GE(tile.rows * unit.rows * tile.vectors, target.fma_latency * target.fma_ports);
  });
}

TEST(TileModel, StripsAndPanelsFitTheirCaches) {
  each_case([](const Target& target, const Multiplier& unit) {
    const Tile tile = tile_for(target, unit);
    const Size slab = slab_depth(target, unit, tile.rows);
    EXPECT_LE(tile.rows * unit.rows * slab.value * bytes_of(unit.left), target.l1_bytes / 2);
    EXPECT_LE(tile.vectors * unit.lanes * slab.value * bytes_of(unit.right), panel_kib(target).value << 10);
    EXPECT_LT(panel_kib(target).value << 10, target.l2_bytes);
    for (const int64_t depth : options(slab)) EXPECT_TRUE(depth > 0 && depth % unit.depth == 0);
  });
}

TEST(TileModel, TheTileFollowsTheRegisterFile) {
  const auto single = [](const Target& target) { return multiplier(target, F32, F32, F32, true); };
  EXPECT_EQ(tile_for(avx2(), single(avx2())), (Tile{6, 2}));
  EXPECT_EQ(tile_for(avx512(), single(avx512())), (Tile{6, 4}));
  EXPECT_EQ(tile_for(neon(), single(neon())), (Tile{6, 4}));
  EXPECT_EQ(tile_for(amx(), multiplier(amx(), BF16, BF16, F32, true)), (Tile{2, 2}));
  EXPECT_EQ(tile_for(avx512(), single(avx512()), 8), (Tile{4, 4}));
  EXPECT_EQ(tile_for(avx512(), single(avx512()), kUnbounded, 16), (Tile{8, 1}));
}

TEST(TileModel, NarrowFactorsTakeSeveralTermsAStep) {
  EXPECT_EQ(multiplier(avx512(), BF16, BF16, F32, true).depth, 1);
  EXPECT_EQ(multiplier(with_dots(), BF16, BF16, F32, true).depth, 2);
  EXPECT_EQ(multiplier(with_dots(), BF16, BF16, F32, false).depth, 1);
  EXPECT_EQ(multiplier(with_dots(), U8, I8, I32, false).depth, 4);
  EXPECT_EQ(multiplier(with_dots(), I16, U8, I32, false).depth, 2);
  EXPECT_EQ(multiplier(with_dots(), U16, I8, I32, false).depth, 1);
  EXPECT_EQ(multiplier(amx(), BF16, BF16, F32, true).depth, 32);
  EXPECT_EQ(multiplier(amx(), I8, I8, I32, true).depth, 64);
  EXPECT_EQ(multiplier(amx(), F32, F32, F32, true).depth, 1);
}

TEST(TileModel, DotProductsFitTheRegisters) {
  for (const Target& target : {avx2(), avx512(), neon()}) {
    for (const int64_t rows : options(dot_tile_side(target, 2, kUnbounded))) {
      for (const int64_t columns : options(dot_tile_side(target, rows, kUnbounded)))
        EXPECT_LE(rows * columns + std::min(rows, columns) + 1, target.vector_registers);
    }
  }
}

TEST(TileModel, ShortReductionsGetIndependentSums) {
  EXPECT_EQ(independent_sums(avx2(), 1, 4).value, 4);
  EXPECT_EQ(independent_sums(avx2(), 4, 12).value, 2);
  EXPECT_EQ(independent_sums(neon(), 4, 12).value, 4);
  EXPECT_EQ(independent_sums(avx2(), 1, 100).value, 1);
  EXPECT_EQ(independent_sums(avx2(), 0, 4).value, 1);
}

TEST(TileModel, MathsFunctionsOverlapAsFarAsRegistersAllow) {
  EXPECT_EQ(overlapped_functions(avx512(), 0, 40).value, 8);
  EXPECT_EQ(overlapped_functions(avx512(), 1, 40).value, 4);
  EXPECT_EQ(overlapped_functions(avx2(), 0, 40).value, 4);
  EXPECT_EQ(overlapped_functions(avx512(), 0, 1000).value, 1);
}

TEST(TileModel, OnlyACrowdedLoopIsUnrolled) {
  EXPECT_EQ(depth_unrolling(avx2(), 6, 2).value, 2);
  EXPECT_EQ(depth_unrolling(avx512(), 6, 4).value, 1);
}

}  // namespace
}  // namespace tilery::model
