// Each task owns a block of the result. For each slab of the depth it packs the right operand into panels that stay in
// the second-level cache, then takes a strip of rows at a time, packed for the first, against every panel.
#include <algorithm>

#include "ir/remarks.h"
#include "transform/contraction.h"

namespace tilery::transform {

using namespace ir;

namespace {

constexpr int64_t kMostStrips = 96;  // In a block.

struct Tiling {
  int lanes;
  int vectors;  // Across a register tile.
  int rows;     // Of a register tile.
  int64_t depth;
  int64_t columns;
  int64_t panel() const { return static_cast<int64_t>(lanes) * vectors; }
};

Tiling choose_tiling(Builder& b, const ContractionNest& product, const Target& target) {
  const int bytes = bytes_of(product.sum_type);
  Tiling tiling{.lanes = target.vector_bytes / bytes, .vectors = target.vector_registers / 8};
  while (tiling.vectors > 1 && holds(b, b.le(product.columns, b.index(tiling.panel() / 2)))) tiling.vectors /= 2;
  // Beside the sums: one row of the panel, a broadcast, and a product where it cannot be fused.
  tiling.rows = std::min(8, (target.vector_registers - tiling.vectors - 2) / tiling.vectors);
  tiling.depth = 1024 / std::max(bytes, 4);
  tiling.columns =
      std::clamp<int64_t>(target.l2_bytes / 2 / (tiling.depth * bytes), 128, 512) / tiling.panel() * tiling.panel();
  tiling.columns = std::max(tiling.columns, tiling.panel());
  return tiling;
}

// The size of blocks, a multiple of `unit`, that cuts `extent` most evenly into at least `blocks` of at most `most`.
Op* even_block(Builder& b, Op* extent, Op* blocks, int64_t most, int64_t unit) {
  Op* units = b.ceil_div(extent, unit);
  Op* count = b.max(b.max(b.ceil_div(units, most / unit), blocks), b.index(1));
  return b.mul(b.assume(b.max(b.ceil_div(units, count), b.index(1)), {1, most / unit}), unit);
}

class VectorProduct {
 public:
  VectorProduct(Rewriter& rewriter, const ContractionNest& product, const Target& target)
      : b(rewriter.builder()), product_(product), target_(target), tiling_(choose_tiling(b, product, target)) {}

  void build() {
    Op* one = b.index(1);
    block_columns_ = even_block(b, product_.columns, one, tiling_.columns, tiling_.panel());
    Op* column_blocks = b.ceil_div(product_.columns, block_columns_);
    Op* others = b.max(b.mul(b.product(product_.batch), column_blocks), one);
    block_rows_ = even_block(b, product_.rows, row_blocks(others), kMostStrips * tiling_.rows, tiling_.rows);
    slab_ = even_block(b, product_.depth, one, tiling_.depth, 1);
    Ops extents = product_.batch;
    extents.push_back(column_blocks);
    extents.push_back(b.ceil_div(product_.rows, block_rows_));
    b.loops(extents, Mode::Parallel, [&](const Ops& indices) {
      batch_ = {indices.begin(), indices.end() - 2};
      block(b.mul(indices.back(), block_rows_), b.mul(indices[indices.size() - 2], block_columns_));
    });
  }

 private:
  // How many blocks of rows finish soonest, when each is a task for each of `others` and threads take whole tasks.
  Op* row_blocks(Op* others) {
    constexpr int64_t kPackingInStrips = 4;  // What packing its panels adds to a block.
    Op* strips = b.ceil_div(product_.rows, tiling_.rows);
    Op* for_threads = b.min(b.ceil_div(b.index(target_.cores), others), b.floor_div(strips, 2 * kPackingInStrips));
    Op* fewest = b.max(b.max(b.ceil_div(strips, kMostStrips), for_threads), b.index(1));
    const auto time = [&](Op* blocks) {
      return b.mul(b.ceil_div(b.mul(others, blocks), target_.cores),
                   b.add(b.ceil_div(strips, blocks), kPackingInStrips));
    };
    Op* best = fewest;
    for (Op* blocks : {b.add(fewest, 1), b.mul(fewest, 2)})
      best = b.select(b.lt(time(blocks), time(best)), blocks, best);
    return best;
  }

  Op* remaining(Op* extent, Op* first, Op* most) { return b.min(most, b.sub(extent, first)); }

  void block(Op* first_row, Op* first_column) {
    Op* rows = remaining(product_.rows, first_row, block_rows_);
    Op* columns = remaining(product_.columns, first_column, block_columns_);
    Op* slabs = b.max(b.ceil_div(product_.depth, slab_), b.index(1));
    // With one slab, a strip's sums are finished at once, and the next strip reuses their place.
    Op* single = b.eq(slabs, b.index(1));
    panels_ = b.alloc(product_.sum_type, {slab_, block_columns_});
    strip_ = b.alloc(product_.sum_type, {b.index(tiling_.rows * strip_stride())});
    sums_ = b.alloc(product_.sum_type, {b.select(single, b.index(tiling_.rows), block_rows_), block_columns_});
    b.loop(slabs, Mode::Serial, [&](Op* slab) {
      Op* first_k = b.mul(slab, slab_);
      Op* depth = remaining(product_.depth, first_k, slab_);
      pack_panels(first_k, depth, first_column, columns);
      b.loop(b.ceil_div(rows, tiling_.rows), Mode::Serial, [&](Op* strip) {
        Op* row = b.add(first_row, b.mul(strip, tiling_.rows));
        Op* sums_at = b.select(single, b.index(0), b.mul(b.mul(strip, tiling_.rows), block_columns_));
        pack_strip(row, first_k, depth);
        b.loop(b.ceil_div(columns, tiling_.panel()), Mode::Serial, [&](Op* panel) {
          multiply(panel, depth, b.add(sums_at, b.mul(panel, tiling_.panel())), b.eq(slab, b.index(0)));
        });
        b.when(b.eq(slab, b.add(slabs, -1)), [&] { finish_strip(row, first_column, columns, sums_at); });
      });
    });
  }

  int64_t strip_stride() const { return tiling_.depth + tiling_.lanes; }  // Rows must not share cache sets.

  Op* panel_row(Op* panel, Op* k) { return b.mul(b.add(b.mul(panel, slab_), k), tiling_.panel()); }

  void store_vector(Op* array, Op* value, Op* offset) {
    b.make(Kind::StoreLanes, {}, {array, value, offset}, {.flags = kAligned});
  }
  Type vector_type() const { return value_type(product_.sum_type, tiling_.lanes); }
  Op* load_vector(Op* array, Op* offset) {
    return b.make(Kind::LoadLanes, vector_type(), {array, offset}, {.flags = kAligned});
  }

  void pack_panels(Op* first_k, Op* depth, Op* first_column, Op* columns) {
    Op* panels = b.ceil_div(columns, tiling_.panel());
    b.loop(depth, Mode::Serial, [&](Op* k) {
      // Stale padding could be subnormal, which is slow.
      for (int v = 0; v < tiling_.vectors; ++v) {
        store_vector(panels_, b.integer(vector_type(), 0),
                     b.add(panel_row(b.add(panels, -1), k), static_cast<int64_t>(v) * tiling_.lanes));
      }
      b.loop(panels, Mode::Serial, [&](Op* panel) {
        Op* first = b.mul(panel, tiling_.panel());
        b.loop(remaining(columns, first, b.index(tiling_.panel())), Mode::Array, [&](Op* j) {
          Op* value = product_.right(batch_, b.add(first_k, k), b.add(b.add(first_column, first), j));
          b.store(panels_, b.cast(value, product_.sum_type), {b.add(panel_row(panel, k), j)});
        });
      });
    });
  }

  void pack_strip(Op* first_row, Op* first_k, Op* depth) {
    b.loop(b.index(tiling_.rows), Mode::Serial, [&](Op* r) {
      Op* row = b.min(b.add(first_row, r), b.add(product_.rows, -1));
      b.loop(depth, Mode::Array, [&](Op* k) {
        b.store(strip_, b.cast(product_.left(batch_, row, b.add(first_k, k)), product_.sum_type),
                {b.add(b.mul(r, strip_stride()), k)});
      });
    });
  }

  void each_sum(const std::function<void(int64_t row, int64_t column, size_t number)>& visit) const {
    size_t number = 0;
    for (int row = 0; row < tiling_.rows; ++row) {
      for (int64_t v = 0; v < tiling_.vectors; ++v) visit(row, v * tiling_.lanes, number++);
    }
  }

  // Each slab is summed from zero and then added, which keeps long sums accurate.
  void multiply(Op* panel, Op* depth, Op* sums_at, Op* is_first) {
    Ops tile;
    each_sum([&](int64_t, int64_t, size_t) { tile.push_back(b.var_holding(b.integer(vector_type(), 0))); });
    b.loop(depth, Mode::Serial, [&](Op* k) {
      each_sum([&](int64_t row, int64_t column, size_t number) {
        Op* right = load_vector(panels_, b.add(panel_row(panel, k), column));
        b.combine_into(Kind::Add, tile[number], b.mul(b.load(strip_, {b.add(k, row * strip_stride())}), right));
      });
    });
    const auto write_back = [&](bool add) {
      each_sum([&](int64_t row, int64_t column, size_t number) {
        Op* offset = b.add(b.add(sums_at, b.mul(block_columns_, row)), column);
        store_vector(sums_, add ? b.add(b.load(tile[number]), load_vector(sums_, offset)) : b.load(tile[number]),
                     offset);
      });
    };
    b.when(is_first, [&] { write_back(false); }, [&] { write_back(true); });
  }

  void finish_strip(Op* first_row, Op* first_column, Op* columns, Op* sums_at) {
    b.loop(remaining(product_.rows, first_row, b.index(tiling_.rows)), Mode::Serial, [&](Op* r) {
      b.loop(columns, Mode::Array, [&](Op* j) {
        Op* sum = b.load(sums_, {b.add(b.add(sums_at, b.mul(r, block_columns_)), j)});
        product_.finish(batch_, b.add(first_row, r), b.add(first_column, j), sum);
      });
    });
  }

  Builder& b;
  const ContractionNest& product_;
  const Target& target_;
  Tiling tiling_;
  Ops batch_;
  Op* block_rows_ = nullptr;
  Op* block_columns_ = nullptr;
  Op* slab_ = nullptr;
  Op* panels_ = nullptr;
  Op* strip_ = nullptr;
  Op* sums_ = nullptr;
};

}  // namespace

void lower_on_vector_registers(Rewriter& rewriter, const ContractionNest& product, const Target& target) {
  VectorProduct(rewriter, product, target).build();
}

}  // namespace tilery::transform
