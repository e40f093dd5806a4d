// A nest of parallel loops around one reduction, seen as a batch of matrix products, and the ways to lower it.
#pragma once

#include <array>

#include "target/target.h"
#include "transform/product_loops.h"

namespace tilery::transform {

enum class Side : uint8_t { Left, Right };

// The index along which an operand's memory runs: k, or else i for the left operand and j for the right.
enum class Grain : uint8_t { Depth, Outer, Neither };

// An operand of a product, as a function of the batch, a row or column, and a term.
struct Factor {
  const ir::Op* value;  // This and the indices are of the old function.
  ir::Ops indices;
  ir::Ops extents;
  Grain grain;
  std::function<ir::Op*(const ir::Ops& indices)> element;
};

ir::Op* is_all_finite(ir::Builder& b, const Factor& factor);

// Which of two indices an old value's loads run along, by a vote. `outer` may be null.
Grain grain_of(ir::Rewriter& rewriter, const ir::Ops& loads, const ir::Op* outer, const ir::Op* depth);

// The row and column of a grid's nth tile, going down a band of rows before going across it.
std::pair<ir::Op*, ir::Op*> place_in_bands(ir::Builder& b, ir::Op* n, ir::Op* down, ir::Op* across, int64_t band);

// For each batch index, row i and column j: finish(sum over k of left(i, k) * right(k, j)). Operands and the epilogue
// are arbitrary scalar code. All values here belong to the rewriter's new function, the builder stands where the nest
// did, and every index passed in must be in range. `depth` may be zero; the other extents are positive.
class ContractionNest {
 public:
  ContractionNest(ir::Rewriter& rewriter, const ProductLoops& loops);
  // Of find_product's loops.
  static std::optional<ContractionNest> match(ir::Rewriter& rewriter, ir::Op* loop);

  ir::Op* left(const ir::Ops& batch_index, ir::Op* i, ir::Op* k) const;
  ir::Op* right(const ir::Ops& batch_index, ir::Op* k, ir::Op* j) const;
  void finish(const ir::Ops& batch_index, ir::Op* i, ir::Op* j, ir::Op* sum) const;

  // On a device, the depth may be cut into pieces, which different groups sum. Their length is a multiple of
  // kDepthUnit.
  static constexpr int kDepthUnit = 64;
  struct Piece {
    ir::Ops batch;
    ir::Op* number;
    ir::Op* first;  // Its first term.
    ir::Op* depth;
  };
  // Within `lower`, finish() of a piece only keeps the sum. The epilogue then runs on the pieces' totals.
  void in_pieces(ir::Op* most, const std::function<void()>& lower);
  ir::Op* pieces() const;  // Of all the batch.
  Piece piece(ir::Op* n) const;
  void finish(const Piece& piece, ir::Op* i, ir::Op* j, ir::Op* sum) const;

  Factor factor(Side side) const;

  // Only CPUs meet anything here but zero, addition and a product. The operands may be vectors.
  ir::Op* empty_sum(ir::Type type) const;
  ir::Kind combiner() const { return update_ ? update_->attrs.combiner : ir::Kind::Add; }
  ir::Op* term(ir::Op* left, ir::Op* right) const;

  // Right after left() or right(): prefetches what that would read so many rows or columns, and terms, further on.
  void fetch_ahead(Side side, ir::Op* outer, ir::Op* terms) const;

  // An operand that is only a load: array[offset + (i or j) * outer_stride + k * depth_stride], with invariant strides.
  struct Plain {
    ir::Op* array;
    ir::Op* offset;
    ir::Op* outer_stride;
    ir::Op* depth_stride;
  };
  std::optional<Plain> plain_left(const ir::Ops& batch_index) const { return plain(batch_index, true); }
  std::optional<Plain> plain_right(const ir::Ops& batch_index) const { return plain(batch_index, false); }

  // Where the sums go if they are only stored, each to an element of its own: array[offset + i * row_stride + j].
  struct PlainResult {
    ir::Op* array;
    ir::Op* offset;
    ir::Op* row_stride;
  };
  std::optional<PlainResult> plain_result(const ir::Ops& batch_index) const;

  // Bounds on the rows, columns and depth, which are invariant wherever such bounds are known.
  std::array<ir::Op*, 3> largest_extents() const;
  Grain grain(Side side) const;
  // An operand's type before it was widened to another integer type.
  DType narrowest_type(Side side) const;

  bool is_on_host() const { return reached_by_host(nest_.loops[0]); }
  // Whether the operands or the epilogue hold a Check or Subscript.
  bool can_fail() const;
  int epilogue_cost() const;  // In instructions, roughly.

  const ir::Op* contract() const { return contract_; }

  ir::Ops batch;
  ir::Op* rows = nullptr;
  ir::Op* columns = nullptr;  // The innermost loop's: the result is usually contiguous along it.
  ir::Op* depth = nullptr;
  DType operand_type = DType::F32;
  DType sum_type = DType::F32;

 private:
  ir::Op* old_factor(Side side) const { return side == Side::Left ? left_ : right_; }
  ir::Ops moving_loads(Side side) const;     // Those that move with both of an operand's indices.
  const ir::Op* old_index(Side side) const;  // Null for the one row of a vector.
  void enter(const ir::Ops& batch_index, ir::Op* i, ir::Op* j) const;
  ir::Op* operand(Side side, ir::Op* k) const;
  std::optional<Plain> plain(const ir::Ops& batch_index, bool left) const;

  ir::Rewriter& rewriter_;
  Nest nest_;
  ir::Op* contract_;
  ir::Op* left_;
  ir::Op* right_;
  const ir::Op* update_;
  bool has_rows_;

  // Within in_pieces.
  ir::Op* piece_depth_ = nullptr;
  ir::Op* pieces_each_ = nullptr;  // For each matrix.
  ir::Op* piece_sums_ = nullptr;
};

// Keeps a tile of sums in vector registers. Returns false, having built nothing, if plain reductions are as good.
bool lower_on_vector_registers(ir::Rewriter& rewriter, const ContractionNest& product, const Target& target);

// On a device, for a nest within a kernel. Returns false, having built nothing, if the matrices are small.
bool lower_within_team(ir::Rewriter& rewriter, const ContractionNest& product);

// The rest build a Launch, for a nest that the host reaches and that cannot fail. Later scheduling passes leave a
// Launch as it is; they still lower its Update, FloorDiv and Mod operations and vectorise its Lanes loops.

// Stages operands in shared memory and keeps a tile of sums in each thread's registers.
void lower_on_shared_memory(ir::Rewriter& rewriter, const ContractionNest& product, const Target& target);

// Returns false, having built nothing, if the product does not suit the target's tensor cores.
bool lower_on_tensor_cores(ir::Rewriter& rewriter, const ContractionNest& product, const Target& target);
// The same with Hopper's warpgroups.
bool lower_on_warpgroups(ir::Rewriter& rewriter, const ContractionNest& product, const Target& target);

}  // namespace tilery::transform
