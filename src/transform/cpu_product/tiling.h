// How a product is cut into blocks, slabs and register tiles, and how its operands get there.
#pragma once

#include "transform/cpu_product/product.h"

namespace tilery::transform::cpu_product {

enum class Packing : uint8_t {
  None,        // It is read where it is.
  Copied,      // In the order in which it lies.
  Transposed,  // The right operand, in registers.
  Banded,      // The left operand, several strips at a time, with its rows side by side.
};

// The rows of a matrix register, and also the steps and columns that it holds.
inline constexpr int kMatrixSide = 16;

struct Tiling {
  Tiling(ir::Builder& b, const Product& product, const Target& target);

  int64_t panel() const { return unit.lanes * vectors; }  // The columns of a register tile.

  model::Multiplier unit;  // On matrices, that of one row and one step, by which operands are packed.
  bool on_matrices;
  int64_t vectors;
  int64_t rows;  // Of a strip.
  int64_t unrolling;
  Packing left;
  Packing right;
  bool flips_left;      // Its bytes change their signedness, and the sums start from what makes up for that.
  bool fetches_ahead;   // While a strip is multiplied, the next is fetched from memory.
  bool sums_in_result;  // There is no epilogue, so registers go straight to the result.
  bool narrow_tiles;    // The last panel may be narrow, and has code of its own.
  bool whole_panels;    // No panel is narrow.
  bool whole_strips;    // No strip is short.

  // These are positive, and have bounded ranges.
  ir::Op* slab;
  ir::Op* block_rows;
  ir::Op* block_columns;
};

}  // namespace tilery::transform::cpu_product
