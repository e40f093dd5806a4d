// Each task owns a block of the result. For each slab of the depth, the right operand's panels stay in the second-level
// cache while one strip of rows at a time, which stays in the first, meets every panel in a tile of registers.
#include "transform/cpu_product/matrices.h"
#include "transform/lane_access.h"

namespace tilery::transform::cpu_product {

using namespace ir;

namespace {

class BlockProduct {
 public:
  BlockProduct(Builder& builder, const Product& product, const Tiling& tiling, const Target& target, const Ops& batch,
               Interval rows, Interval columns)
      : b(builder),
        product_(product),
        tiling_(tiling),
        batch_(batch),
        rows_(rows),
        columns_(columns),
        operands_(b, product, tiling, target, batch, rows, columns) {}

  void build() {
    Op* depth = product_.depth_of(batch_);
    Op* slabs = b.max(b.ceil_div(depth, tiling_.slab), b.index(1));
    // With one slab, a tile's sums are finished at once, and the next tile reuses their place.
    Op* single = b.le(product_.most_depth, b.index(tiling_.slab->range.high));
    const int64_t tile = tiling_.rows * tiling_.panel();
    if (tiling_.sums_in_result) {
      result_ = product_.plain_result(batch_);
      sums_ = result_->array;
    } else {
      Op* block = b.mul(capacity(b, tiling_.block_rows), capacity(b, tiling_.block_columns));
      sums_ = b.alloc(tiling_.unit.sum, {single->invariant() ? b.select(single, b.index(tile), block) : block});
    }
    Op* panels = b.ceil_div(columns_.count, tiling_.panel());
    if (tiling_.on_matrices) b.make(Kind::TakeMatrices, {}, {});
    b.loop(slabs, Mode::Serial, [&](Op* slab) {
      Op* first = b.mul(slab, tiling_.slab);
      operands_.start_slab({first, remaining(b, depth, first, tiling_.slab)});
      continues_ = b.both(b.invert(single), b.lt(b.index(0), slab));
      b.loop(b.ceil_div(rows_.count, tiling_.rows), Mode::Serial, [&](Op* strip) {
        operands_.start_strip(strip);
        b.loop(panels, Mode::Serial, [&](Op* panel) {
          place_ = b.select(single, b.index(0), b.mul(b.add(b.mul(strip, panels), panel), tile));
          tile_rows_ = part_of(rows_, strip, tiling_.rows);
          tile_columns_ = part_of(columns_, panel, tiling_.panel());
          if (tiling_.whole_strips) tile_rows_.count = b.index(tiling_.rows);
          if (tiling_.whole_panels) tile_columns_.count = b.index(tiling_.panel());
          b.when(continues_, [&] { prefetch_sums(); });
          multiply_panel(panel, tile_columns_.count);
          if (!result_) b.when(b.eq(slab, b.add(slabs, -1)), [&] { finish(); });
        });
      });
    });
    if (tiling_.on_matrices) b.make(Kind::LeaveMatrices, {}, {});
  }

 private:
  Interval part_of(Interval whole, Op* number, int64_t size) {
    Op* first = b.mul(number, size);
    return {b.add(whole.first, first), remaining(b, whole.count, first, size)};
  }

  // Where a row of the tile's sums is kept. In the result, rows past the edge stand for the last, which they equal.
  Op* place_of(Op* row) {
    if (!result_) return b.add(place_, b.mul(row, tiling_.panel()));
    Op* i = b.add(tile_rows_.first, is_constant(row, 0) ? row : b.min(row, b.add(tile_rows_.count, -1)));
    return b.add(b.add(result_->offset, b.mul(i, result_->row_stride)), tile_columns_.first);
  }

  void prefetch_sums() {
    const int64_t line = kCacheLine / bytes_of(tiling_.unit.sum);
    b.loop(tile_rows_.count, Mode::Serial, [&](Op* row) {
      for (int64_t at = 0; at < tiling_.panel() + (result_ ? line : 0); at += line)
        b.make(Kind::Prefetch, {}, {sums_, b.add(place_of(row), std::min(at, tiling_.panel() - 1))});
    });
  }

  // A narrow panel takes tiles of half the width, a quarter and so on. Only the narrowest ever masks its loads.
  void multiply_panel(Op* panel, Op* columns) {
    if (tiling_.on_matrices) return multiply_on_matrices(b, tiling_, operands_, panel, sums_, place_, continues_);
    const auto whole = [&] { multiply(panel, b.index(0), tiling_.vectors, nullptr); };
    if (!tiling_.narrow_tiles) return whole();
    const int64_t lanes = tiling_.unit.lanes;
    const bool masks = tiling_.right == Packing::None && product_.columns->range.multiple % lanes != 0;
    Op* vectors = b.ceil_div(columns, lanes);
    Op* unmasked = masks ? b.floor_div(columns, lanes) : vectors;
    const auto in_pieces = [&] {
      Op* done = b.index(0);
      for (int64_t width = tiling_.vectors / 2; width > 1; width /= 2) {
        Op* fits = b.le(b.add(done, width), unmasked);
        b.when(fits, [&] { multiply(panel, done, width, nullptr); });
        done = b.select(fits, b.add(done, width), done);
      }
      b.loop(b.sub(vectors, done), Mode::Serial, [&](Op* n) {
        Op* vector = b.add(done, n);
        multiply(panel, vector, 1, masks ? b.sub(columns, b.mul(vector, lanes)) : nullptr);
      });
    };
    b.when(tiling_.vectors == 1 ? b.boolean(false) : b.eq(unmasked, b.index(tiling_.vectors)), whole, in_pieces);
  }

  // Each slab is summed from zero and then added, which keeps long sums accurate.
  void multiply(Op* panel, Op* first_vector, int64_t vectors, Op* kept_columns) {
    Ops tile;
    for (int64_t n = 0; n < tiling_.rows * vectors; ++n)
      tile.push_back(b.var_holding(operands_.start_of_sums(panel, b.add(first_vector, n % vectors))));
    const auto take = [&](Op* step) {
      if (vectors == tiling_.vectors) operands_.fetch_ahead(panel, step);
      Ops right;
      for (int64_t v = 0; v < vectors; ++v)
        right.push_back(operands_.right(panel, b.add(first_vector, v), step, kept_columns));
      for (int64_t row = 0; row < tiling_.rows; ++row) {
        Op* left = operands_.left(row, step);
        for (int64_t v = 0; v < vectors; ++v) {
          Op* sum = tile[row * vectors + v];
          b.store(sum, operands_.multiply_add(b.load(sum), left, right[v]));
        }
      }
    };
    const int64_t unrolling = vectors == tiling_.vectors ? tiling_.unrolling : 1;
    Op* steps = b.max(operands_.steps(), b.index(0));
    Op* rounds = b.floor_div(steps, unrolling);
    b.loop(rounds, Mode::Serial, [&](Op* round) {
      for (int64_t n = 0; n < unrolling; ++n) take(b.add(b.mul(round, unrolling), n));
    });
    b.loop(b.mod(steps, unrolling), Mode::Serial, [&](Op* n) { take(b.add(b.mul(rounds, unrolling), n)); });

    // With its own stores in each branch, no sum has two definitions that LLVM might give different registers.
    b.when(continues_, [&] { write_back(tile, first_vector, true); }, [&] { write_back(tile, first_vector, false); });
  }

  void write_back(const Ops& tile, Op* first_vector, bool adds) {
    const int lanes = tiling_.unit.lanes;
    const int64_t vectors = std::ssize(tile) / tiling_.rows;
    const auto access = [&](Kind kind, Type type, Ops operands, int64_t n) {
      Op* column = b.mul(b.add(first_vector, n % vectors), lanes);
      operands.push_back(b.add(place_of(b.index(n / vectors)), column));
      // With narrow tiles, only a tile's last vector can cross the edge.
      if (result_ && !tiling_.whole_panels && (!tiling_.narrow_tiles || n % vectors == vectors - 1))
        operands.push_back(first_lanes(b, b.sub(tile_columns_.count, column), lanes));
      return b.make(kind, type, std::move(operands), {.flags = result_ ? 0 : kAligned});
    };
    Ops sums;
    for (int64_t n = 0; n < std::ssize(tile); ++n) {
      Op* sum = b.load(tile[n]);
      sums.push_back(adds ? b.apply(product_.nest.combiner(), {sum, access(Kind::LoadLanes, sum->type, {sums_}, n)})
                          : sum);
    }
    for (int64_t n = 0; n < std::ssize(tile); ++n) access(Kind::StoreLanes, {}, {sums_, sums[n]}, n);
  }

  // The epilogue is one loop over the tile while that is in the first-level cache, not a copy for each register.
  void finish() {
    b.loop(tile_rows_.count, Mode::Serial, [&](Op* row) {
      in_lanes(b, tile_columns_.count, [&](Op* j) {
        Op* sum = b.load(sums_, {b.add(place_of(row), j)});
        product_.finish(batch_, b.add(tile_rows_.first, row), b.add(tile_columns_.first, j), sum);
      });
    });
  }

  Builder& b;
  const Product& product_;
  const Tiling& tiling_;
  const Ops& batch_;
  Interval rows_;
  Interval columns_;
  Operands operands_;
  std::optional<ContractionNest::PlainResult> result_;
  Op* sums_ = nullptr;   // The result, or else a local array that holds tile after tile.
  Op* place_ = nullptr;  // Of the current tile in that.
  Interval tile_rows_{};
  Interval tile_columns_{};
  Op* continues_ = nullptr;  // Whether an earlier slab has left sums.
};

}  // namespace

void multiply_in_blocks(Builder& b, const Product& product, const Target& target) {
  const Tiling tiling(b, product, target);
  Ops extents = product.batch;
  extents.push_back(b.ceil_div(product.columns, tiling.block_columns));
  extents.push_back(b.ceil_div(product.rows, tiling.block_rows));
  const auto piece = [&](Op* extent, Op* number, Op* size) {
    Op* first = b.mul(number, size);
    return Interval{first, remaining(b, extent, first, size)};
  };
  in_tasks(b, extents, [&](const Ops& indices) {
    const Ops batch(indices.begin(), indices.end() - 2);
    BlockProduct(b, product, tiling, target, batch, piece(product.rows, indices.back(), tiling.block_rows),
                 piece(product.columns, indices[indices.size() - 2], tiling.block_columns))
        .build();
  });
}

}  // namespace tilery::transform::cpu_product
