#include "transform/cpu_product/tiling.h"

#include <algorithm>
#include <utility>

#include "ir/remarks.h"

namespace tilery::transform::cpu_product {

using namespace ir;

namespace {

constexpr int64_t kFewRows = 16;
constexpr int64_t kMostStrips = 256;  // In a block.
constexpr int64_t kMostColumns = 4096;
constexpr int64_t kStepsWorthAThread = 25'000;  // Multiplying instructions: a few microseconds.

model::Multiplier multiplier_for(Builder& b, const Product& product, const Target& target) {
  constexpr int64_t kTermsThatFit32Bits = 1 << 15;
  const DType left = product.nest.narrowest_type(Side::Left);
  const DType right = product.nest.narrowest_type(Side::Right);
  DType sum = product.nest.sum_type;
  if (is_integer(sum) && bytes_of(sum) == 8 && bytes_of(left) == 1 && bytes_of(right) == 1 &&
      at_most(b, product.most_depth, kTermsThatFit32Bits))
    sum = DType::I32;
  const model::Multiplier unit = model::multiplier(target, left, right, sum, b.context().reorder);
  if (!unit.is_matrix()) return unit;
  const bool fills = holds(
      b, b.both(b.lt(b.index(unit.rows / 4), product.most_rows), b.le(b.index(unit.depth / 2), product.most_depth)));
  if (obtain_matrix_registers() &&
      choose_whether(b, product.nest.contract(), "matrix_registers", fills, "they pay unless they are mostly padding"))
    return unit;
  Target without = target;
  without.matrix_registers = 0;
  return model::multiplier(without, left, right, sum, b.context().reorder);
}

bool spans_at_most(Builder& b, Op* stride, DType dtype, int64_t bytes) {
  return at_most(b, b.apply(Kind::Abs, {stride}), bytes / bytes_of(dtype));
}

Packing left_packing(Builder& b, const Product& product, const Tiling& tiling, const Target& target) {
  const model::Multiplier& unit = tiling.unit;
  const bool across = product.nest.grain(Side::Left) == Grain::Outer && tiling.rows > 1;
  const auto plain = product.layout(Side::Left);
  const bool usable = plain && !tiling.flips_left && is_float(unit.left) == is_float(plain->array->dtype()) &&
                      bytes_of(plain->array->dtype()) == bytes_of(unit.left);
  if (tiling.on_matrices) return Packing::Copied;
  if (unit.depth > 1) {
    if (across) return Packing::Banded;
    const bool whole = usable && is_constant(plain->depth_stride, 1) && is_multiple(b, product.nest.depth, unit.depth);
    return whole ? Packing::None : Packing::Copied;
  }
  if (!across) return usable ? Packing::None : Packing::Copied;
  // Each term is in another cache line, which must stay until the next strips have used the rest of it.
  const bool stays =
      usable && (at_most(b, b.mul(product.most_rows, product.most_depth), target.l2_bytes / 2 / bytes_of(unit.left)) ||
                 spans_at_most(b, plain->depth_stride, unit.left, 512));
  return stays ? Packing::None : Packing::Banded;
}

// Whether the right operand could be read where it is.
bool is_ready(Builder& b, const Product& product, const model::Multiplier& unit, const Target& target) {
  const auto plain = product.layout(Side::Right);
  if (!plain || unit.depth > 1 || plain->array->dtype() != unit.right || !is_constant(plain->outer_stride, 1))
    return false;
  const bool masks = target.smallest_masked_bytes > 0 && target.smallest_masked_bytes <= bytes_of(unit.right);
  return masks || is_multiple(b, product.columns, unit.lanes);
}

Op* positive(Builder& b, Op* value, int64_t most) { return b.min(b.max(value, b.index(1)), b.index(most)); }
Op* round_up(Builder& b, Op* value, Op* unit) { return b.mul(b.ceil_div(value, unit), unit); }

// Of the grids of blocks that suit the caches, takes the one that finishes soonest when threads take whole blocks.
void choose_blocks(Builder& b, const Product& product, Tiling& tiling, Op* most_panels, int64_t cores) {
  constexpr int64_t kPlenty = int64_t{1} << 31;
  const int64_t packing_in_strips = tiling.right == Packing::None ? 0 : 4;
  Op* panels = b.max(b.ceil_div(product.most_columns, tiling.panel()), b.index(1));
  Op* strips = b.max(b.ceil_div(product.most_rows, tiling.rows), b.index(1));
  Op* matrices = positive(b, b.product(product.batch), kPlenty);
  // A strip of few rows waits for memory, and takes as long as a full one.
  Op* steps = b.mul(b.mul(positive(b, b.mul(panels, strips), kPlenty), product.most_depth),
                    std::max<int64_t>(tiling.rows, 4) * tiling.vectors);
  Op* pieces = positive(
      b, b.min(b.floor_div(steps, kStepsWorthAThread * tiling.unit.depth), b.ceil_div(b.index(cores), matrices)),
      cores);
  Op* fewest_across = b.max(b.ceil_div(panels, most_panels), b.index(1));
  Op* fewest_down = b.max(b.ceil_div(strips, kMostStrips), b.index(1));

  Op* best_time = nullptr;
  Op* width = nullptr;
  Op* height = nullptr;
  for (Op* multiple : {b.index(1), b.min(pieces, b.index(4)), pieces}) {
    Op* across = round_up(b, fewest_across, multiple);
    Op* shared = positive(b, b.both(across, b.mul(across, -1)), cores);  // Its largest power of two.
    Op* down = b.max(round_up(b, fewest_down, positive(b, b.ceil_div(pieces, shared), cores)), b.index(1));
    Op* wide = positive(b, b.ceil_div(panels, b.max(across, b.index(1))), kMostColumns / tiling.panel());
    Op* high = positive(b, b.ceil_div(strips, down), kMostStrips);
    Op* time = b.mul(b.mul(b.ceil_div(b.mul(across, down), pieces), wide), b.add(high, packing_in_strips));
    Op* better = best_time ? b.lt(time, best_time) : nullptr;
    width = better ? b.select(better, wide, width) : wide;
    height = better ? b.select(better, high, height) : high;
    best_time = better ? b.min(time, best_time) : time;
    if (multiple == pieces) break;
  }
  tiling.block_columns = b.mul(width, tiling.panel());
  tiling.block_rows = b.mul(height, tiling.rows);
}

std::string_view manner_of(Packing packing) {
  return packing == Packing::None ? "read in place" : packing == Packing::Copied ? "packed" : "packed transposed";
}

}  // namespace

Tiling::Tiling(Builder& b, const Product& product, const Target& target)
    : unit(multiplier_for(b, product, target)), on_matrices(unit.is_matrix()) {
  constexpr int64_t kRowsThatRepayPacking = 256;
  constexpr int64_t kPanelsThatHideAnEdge = 32;
  const Op* about = product.nest.contract();
  const int64_t most_rows = size_class(b, product.most_rows, 1, kFewRows);
  const int64_t most_columns = size_class(b, product.most_columns, unit.lanes, int64_t{2} * unit.lanes);
  vectors = choose(b, about, "register_vectors", model::tile_vectors(target, unit, most_rows, most_columns));
  rows = choose(b, about, "register_rows", model::tile_rows(target, unit, vectors, most_rows));
  const model::Size slab_depth = model::slab_depth(target, unit, rows);
  if (on_matrices) {
    rows *= std::exchange(unit.rows, 1);
    unit.depth /= kMatrixSide;
  }
  unrolling = on_matrices ? 1 : choose(b, about, "depth_unrolling", model::depth_unrolling(target, rows, vectors));

  flips_left =
      unit.depth == 4 && bytes_of(product.nest.sum_type) > 1 && product.nest.narrowest_type(Side::Left) != unit.left;
  left = left_packing(b, product, *this, target);
  const bool along_depth = product.nest.grain(Side::Right) == Grain::Depth;
  right = along_depth && unit.lanes <= kSmallExtent ? Packing::Transposed : Packing::Copied;
  bool streams = false;
  if (is_ready(b, product, unit, target)) {
    const bool compact = spans_at_most(b, product.layout(Side::Right)->depth_stride, unit.right, 512);
    streams = !compact && most_rows <= kFewRows;
    if (streams || (compact && at_most(b, product.most_rows, kRowsThatRepayPacking))) right = Packing::None;
  }
  fetches_ahead =
      left == Packing::None && product.nest.grain(Side::Left) == Grain::Depth &&
      choose_whether(b, about, "fetch_strips",
                     !at_most(b, b.mul(product.most_rows, product.most_depth), target.l2_bytes / bytes_of(unit.left)),
                     "it pays if the left operand outgrows the second-level cache", Rounding::Same);
  // Only in the briefest tiles does keeping rows within the edge take long enough to be worth a variant.
  whole_strips = is_small(product.most_depth) && holds(b, b.eq(b.mod(product.rows, rows), b.index(0)));
  whole_panels = is_multiple(b, product.columns, panel());
  // Before AVX-512, masked stores are slow. Short slabs pass over the sums so often that threads would take each
  // other's cache lines.
  const auto result = product.plain_result(Ops(product.batch.size(), b.index(0)));
  sums_in_result = !streams && !on_matrices && result && result->array->dtype() == unit.sum &&
                   (whole_panels || target.smallest_masked_bytes == 1);
  narrow_tiles =
      !whole_panels && !on_matrices &&
      (right == Packing::None || (vectors > 1 && at_most(b, product.most_columns, kPanelsThatHideAnEdge * panel())));

  const bool share_sets =
      streams && is_multiple(b, product.layout(Side::Right)->depth_stride, kPageBytes / bytes_of(unit.right));
  const int64_t longest_slab = choose(
      b, about, "slab_depth", streams ? model::streamed_slab_depth(rows, share_sets) : slab_depth, Rounding::MayDiffer);
  // Slabs are even, and whole vectors long.
  const int64_t grain = std::min<int64_t>(longest_slab, int64_t{unit.lanes} * unit.depth);
  Op* slabs = b.max(b.ceil_div(product.most_depth, longest_slab), b.index(1));
  slab = b.mul(positive(b, b.ceil_div(b.ceil_div(product.most_depth, slabs), grain), longest_slab / grain), grain);
  const int64_t elements = (choose(b, about, "panel_kib", model::panel_kib(target)) << 10) / bytes_of(unit.right);
  Op* most_panels = positive(b, b.floor_div(b.index(elements / panel()), slab), kMostColumns / panel());
  choose_blocks(b, product, *this, most_panels, product.nest.is_on_host() ? target.cores : 1);
  remark(b, Verdict::Tiled, about, "{} x {} sums in {}registers{}; the left operand is {}, and the right {}", rows,
         panel(), on_matrices ? "matrix " : "",
         unit.depth > 1 && !on_matrices ? fmt::format(", {} terms an instruction", unit.depth) : "", manner_of(left),
         manner_of(right));
}

}  // namespace tilery::transform::cpu_product
