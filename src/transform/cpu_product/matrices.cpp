#include "transform/cpu_product/matrices.h"

namespace tilery::transform::cpu_product {

using namespace ir;

// The registers hold the sums row by row, then the left operand's matrices, and then the right's.
void multiply_on_matrices(Builder& b, const Tiling& tiling, const Operands& operands, Op* panel, Op* sums, Op* place,
                          Op* continues) {
  const auto down = static_cast<int>(tiling.rows / kMatrixSide);
  const auto across = static_cast<int>(tiling.vectors);
  const int first_left = down * across;
  const int first_right = first_left + down;
  const auto each_sum = [&](Kind kind) {
    for (int n = 0; n < first_left; ++n) {
      Op* offset = b.add(place, (n / across * tiling.panel() + n % across) * kMatrixSide);
      b.make(kind, {}, kind == Kind::ClearMatrix ? Ops{} : Ops{sums, offset, b.index(tiling.panel())}, {.slot = n});
    }
  };
  b.when(continues, [&] { each_sum(Kind::LoadMatrix); }, [&] { each_sum(Kind::ClearMatrix); });
  b.loop(b.floor_div(operands.steps(), kMatrixSide), Mode::Serial, [&](Op* round) {
    Op* step = b.mul(round, kMatrixSide);
    for (int row = 0; row < down; ++row) {
      const Ops left = operands.left_matrix(int64_t{row} * kMatrixSide, step);
      b.make(Kind::LoadMatrix, {}, left, {.slot = first_left + row});
      for (int column = 0; column < across; ++column) {
        const Ops right = operands.right_matrix(panel, column, step);
        if (row == 0) b.make(Kind::LoadMatrix, {}, right, {.slot = first_right + column});
        b.make(Kind::MatrixDot, {}, {left[0], right[0]},
               {.slot = row * across + column, .lanes = {first_left + row, first_right + column}});
      }
    }
  });
  each_sum(Kind::StoreMatrix);
}

}  // namespace tilery::transform::cpu_product
