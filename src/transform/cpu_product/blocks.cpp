// Each task owns a block of the result. For each slab of the depth, the right operand's panels stay in the second-level
// cache while one strip of rows at a time, which stays in the first, meets every panel in a tile of registers.
#include "transform/cpu_product/operands.h"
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
    Op* block = b.mul(capacity(b, tiling_.block_rows), capacity(b, tiling_.block_columns));
    sums_ = b.alloc(tiling_.unit.sum, {single->invariant() ? b.select(single, b.index(tile), block) : block});
    Op* panels = b.ceil_div(columns_.count, tiling_.panel());
    b.loop(slabs, Mode::Serial, [&](Op* slab) {
      Op* first = b.mul(slab, tiling_.slab);
      operands_.start_slab({first, remaining(b, depth, first, tiling_.slab)});
      continues_ = b.both(b.invert(single), b.lt(b.index(0), slab));
      b.loop(b.ceil_div(rows_.count, tiling_.rows), Mode::Serial, [&](Op* strip) {
        operands_.start_strip(strip);
        b.loop(panels, Mode::Serial, [&](Op* panel) {
          place_ = b.select(single, b.index(0), b.mul(b.add(b.mul(strip, panels), panel), tile));
          Op* columns = tiling_.whole_panels
                            ? b.index(tiling_.panel())
                            : remaining(b, columns_.count, b.mul(panel, tiling_.panel()), tiling_.panel());
          b.when(continues_, [&] { prefetch_sums(); });
          multiply_panel(panel, columns);
          b.when(b.eq(slab, b.add(slabs, -1)), [&] { finish(strip, panel, columns); });
        });
      });
    });
  }

 private:
  void prefetch_sums() {
    const int64_t line = kCacheLine / bytes_of(tiling_.unit.sum);
    for (int64_t at = 0; at < tiling_.rows * tiling_.panel(); at += line)
      b.make(Kind::Prefetch, {}, {sums_, b.add(place_, at)});
  }

  // A narrow panel takes tiles of half the width, a quarter and so on. Only the narrowest ever masks its loads.
  void multiply_panel(Op* panel, Op* columns) {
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
    const int lanes = tiling_.unit.lanes;
    Ops tile;
    for (int64_t n = 0; n < tiling_.rows * vectors; ++n)
      tile.push_back(b.var_holding(operands_.start_of_sums(panel, b.add(first_vector, n % vectors))));
    const auto take = [&](Op* step) {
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

    const auto place = [&](int64_t n) {
      return b.add(b.add(place_, b.mul(first_vector, lanes)), n / vectors * tiling_.panel() + n % vectors * lanes);
    };
    // With its own stores in each branch, no sum has two definitions that LLVM might give different registers.
    const auto write_back = [&](bool adds) {
      for (int64_t n = 0; n < std::ssize(tile); ++n) {
        Op* sum = b.load(tile[n]);
        store_vector(b, sums_, adds ? b.add(sum, load_vector(b, sums_, place(n), lanes)) : sum, place(n));
      }
    };
    b.when(continues_, [&] { write_back(true); }, [&] { write_back(false); });
  }

  // The epilogue is one loop over the tile while that is in the first-level cache, not a copy for each register.
  void finish(Op* strip, Op* panel, Op* columns) {
    Op* first_row = b.mul(strip, tiling_.rows);
    Op* first_column = b.add(columns_.first, b.mul(panel, tiling_.panel()));
    b.loop(remaining(b, rows_.count, first_row, tiling_.rows), Mode::Serial, [&](Op* row) {
      in_lanes(b, columns, [&](Op* j) {
        Op* sum = b.load(sums_, {b.add(b.add(place_, b.mul(row, tiling_.panel())), j)});
        product_.finish(batch_, b.add(b.add(rows_.first, first_row), row), b.add(first_column, j), sum);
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
  Op* sums_ = nullptr;       // Tile after tile.
  Op* place_ = nullptr;      // Of the current tile there.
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
