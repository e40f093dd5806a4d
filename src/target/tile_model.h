// Tile sizes for a CPU, each from its description and the operation alone. They are derived in steps, and later steps
// take what earlier ones gave, which a tuned configuration may have changed.
#pragma once

#include <limits>
#include <string>
#include <vector>

#include "support/dtype.h"
#include "target/target.h"

namespace tilery::model {

inline constexpr int64_t kUnbounded = std::numeric_limits<int64_t>::max();

struct Size {
  int64_t value;
  std::vector<int64_t> others;  // Worth trying, and within the machine's limits.
  std::string reason;
};

// Registers over reduced dimensions.

// The instruction that multiplies, and the types that operands are packed as for it.
struct Multiplier {
  DType left;
  DType right;
  DType sum;
  int depth;  // Terms that it adds to each sum. So many lie side by side in a packed operand.
  int rows;   // Of sums in a register.
  int lanes;

  bool is_matrix() const { return rows > 1; }
};

// `left` and `right` are the narrowest types that hold the factors. `may_flush` allows subnormals to count as zero.
Multiplier multiplier(const Target& target, DType left, DType right, DType sum, bool may_flush);

// How many copies of each of a loop's `chains` of dependent updates hide their latency, at `cost` instructions a step.
Size independent_sums(const Target& target, int64_t chains, int64_t cost);

// How many vectors to take at once through a step of `cost` instructions that calls maths functions.
Size overlapped_functions(const Target& target, int64_t chains, int64_t cost);

// Registers over parallel dimensions. A product's tile of sums is `rows` by `vectors` registers.

Size tile_vectors(const Target& target, const Multiplier& unit, int64_t most_rows, int64_t most_columns);
Size tile_rows(const Target& target, const Multiplier& unit, int64_t vectors, int64_t most_rows);
// For the sums and the operands together, and how many there are of their kind.
int64_t registers_needed(const Target& target, const Multiplier& unit, int64_t rows, int64_t vectors);
int64_t registers_available(const Target& target, const Multiplier& unit);

// Where lanes run along the depth, every sum has a register. This gives one side of their tile from the other.
Size dot_tile_side(const Target& target, int64_t other_side, int64_t most);

// Caches.

// The terms that a tile sums at a time.
Size slab_depth(const Target& target, const Multiplier& unit, int64_t rows);
// The same where the right operand is read in place, a long row apart per term. Rows may be whole pages apart.
Size streamed_slab_depth(int64_t rows, bool share_sets);
// The KiB of the right operand that are packed at a time.
Size panel_kib(const Target& target);
// The KiB of temporaries in one block of rows of a chain of products.
Size row_block_kib(const Target& target);
// The side of a user's tile that holds a product: the innermost of those that keep their order, or any other.
Size product_tile_side(const Target& target, bool innermost);

// Unrolling.

Size depth_unrolling(const Target& target, int64_t rows, int64_t vectors);

}  // namespace tilery::model
