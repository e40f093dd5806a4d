// A nest of parallel loops around one Contract, seen as a batch of matrix products, and the ways to lower it.
#pragma once

#include "target/target.h"
#include "transform/loops.h"

namespace tilery::transform {

// For each batch index, row i and column j: finish(sum over k of left(i, k) * right(k, j)). Operands and the epilogue
// are arbitrary scalar code. All values here belong to the rewriter's new function, the builder stands where the nest
// did, and every index passed in must be in range. `depth` may be zero; the other extents are positive.
class ContractionNest {
 public:
  static std::optional<ContractionNest> match(ir::Rewriter& rewriter, ir::Op* loop);

  ir::Op* left(const ir::Ops& batch_index, ir::Op* i, ir::Op* k) const;
  ir::Op* right(const ir::Ops& batch_index, ir::Op* k, ir::Op* j) const;
  void finish(const ir::Ops& batch_index, ir::Op* i, ir::Op* j, ir::Op* sum) const;

  // An operand that is only a load: array[offset + (i or j) * outer_stride + k * depth_stride], with invariant strides.
  struct Plain {
    ir::Op* array;
    ir::Op* offset;
    ir::Op* outer_stride;
    ir::Op* depth_stride;
  };
  std::optional<Plain> plain_left(const ir::Ops& batch_index) const { return plain(batch_index, true); }
  std::optional<Plain> plain_right(const ir::Ops& batch_index) const { return plain(batch_index, false); }

  // Whether the operands or the epilogue hold a Check or Subscript.
  bool can_fail() const;

  const ir::Op* contract() const { return contract_; }

  ir::Ops batch;
  ir::Op* rows = nullptr;
  ir::Op* columns = nullptr;  // The innermost loop's: the result is usually contiguous along it.
  ir::Op* depth = nullptr;
  DType operand_type = DType::F32;
  DType sum_type = DType::F32;

 private:
  ContractionNest(ir::Rewriter& rewriter, Nest nest, ir::Op* contract, int left_side);
  void enter(const ir::Ops& batch_index, ir::Op* i, ir::Op* j) const;
  ir::Op* operand(int side, ir::Op* k) const;
  std::optional<Plain> plain(const ir::Ops& batch_index, bool left) const;

  ir::Rewriter& rewriter_;
  Nest nest_;
  ir::Op* contract_;
  int left_side_;  // Which of the Contract's two values is the left operand.
};

// Blocks for the caches, packs both operands and keeps a tile of sums in vector registers.
void lower_on_vector_registers(ir::Rewriter& rewriter, const ContractionNest& product, const Target& target);

// The next two build a Launch, for a nest that the host reaches and that cannot fail. Later scheduling passes leave a
// Launch as it is; they still lower its Update, FloorDiv and Mod operations and vectorise its Lanes loops.

// Stages operands in shared memory and keeps a tile of sums in each thread's registers.
void lower_on_shared_memory(ir::Rewriter& rewriter, const ContractionNest& product, const Target& target);

// Returns false, having built nothing, if the product does not suit the target's tensor cores.
bool lower_on_tensor_cores(ir::Rewriter& rewriter, const ContractionNest& product, const Target& target);

}  // namespace tilery::transform
