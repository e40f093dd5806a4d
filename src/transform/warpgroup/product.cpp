// A product of 16-bit matrices on warpgroups. While they finish one tile, the next one's first slabs arrive.
#include <algorithm>

#include "ir/choices.h"
#include "ir/remarks.h"
#include "transform/warpgroup/tiles.h"

namespace tilery::transform {

using namespace ir;

namespace warpgroup {
namespace {

constexpr int kWarpRows = 16;
constexpr int64_t kStagingBytes = int64_t{kWarps} * kWarpRows * kLine * sizeof(float);
constexpr int64_t kRoomForSignals = 2 << 10;

class TiledProduct {
 public:
  TiledProduct(Rewriter& rewriter, const ContractionNest& product, const Target& target)
      : b(rewriter.builder()),
        product_(product),
        target_(target),
        left_(rewriter, product.factor(Side::Left)),
        right_(rewriter, product.factor(Side::Right)),
        columns_(choose_columns()) {}

  void build() {
    constexpr int64_t kMostStages = 8;
    const int64_t room = target_.shared_bytes - kStagingBytes - kRoomForSignals;
    const auto stages = static_cast<int>(std::min(kMostStages, room / (int64_t{2} * (kRows + columns_) * kLine)));
    remark(b, Verdict::Tiled, product_.contract(), "{} x {} per group on warpgroups, {} deep, in {} stages", kRows,
           columns_, kLine, stages);
    const auto divides = [&](int size, Op* extent) { return holds(b, b.eq(b.mod(extent, size), b.index(0))); };
    whole_ = divides(kRows, product_.rows) && divides(columns_, product_.columns);
    band_ = choose(b, product_.contract(), "tile_band", 16, {4, 8, 32}, "a wave's operands then stay in the L2 cache",
                   Rounding::Same);

    const Roles roles(b, target_, tiles(columns_));
    left_.open(kRows, kLine, stages);
    right_.open(columns_, kLine, stages);
    staging_ = b.alloc(DType::F32, {b.index(kStagingBytes / bytes_of(DType::F32))}, {.space = Space::Shared});
    Ring ring(b, stages, roles.thread());
    roles.run([&] { copy(roles, ring); }, [&] { multiply(roles, ring); });
  }

 private:
  struct Tile {
    Ops batch;
    Op* row;
    Op* column;
  };

  Op* tiles(int columns) const {
    return b.mul(b.mul(b.ceil_div(product_.rows, kRows), b.ceil_div(product_.columns, columns)),
                 b.product(product_.batch));
  }
  Op* slabs() const { return modest(b, b.ceil_div(product_.depth, kLine), 1); }

  // A narrow tile reads more for each product, but leaves less of the last wave idle.
  int choose_columns() const {
    constexpr int kOverhead = 48;  // In columns.
    const auto time = [&](int columns) {
      return b.mul(b.ceil_div(tiles(columns), target_.cores), columns + kOverhead);
    };
    int columns = 4 * kLine;
    while (columns > kLine && holds(b, b.lt(time(columns / 2), time(columns)))) columns /= 2;
    return static_cast<int>(choose(b, product_.contract(), "tile_columns", columns,
                                   doublings(kLine, int64_t{4} * kLine), "its waves of tiles end soonest",
                                   Rounding::Same));
  }

  Tile tile_of(Op* item) const {
    Op* down = modest(b, b.ceil_div(product_.rows, kRows), 1);
    Op* across = modest(b, b.ceil_div(product_.columns, columns_), 1);
    Op* per_product = modest(b, b.mul(down, across), 1);
    const auto [row, column] =
        place_in_bands(b, product_.batch.empty() ? item : b.mod(item, per_product), down, across, band_);
    return {unflatten(b, b.floor_div(item, per_product), product_.batch), modest(b, b.mul(row, kRows)),
            modest(b, b.mul(column, columns_))};
  }

  void copy(const Roles& roles, Ring& ring) const {
    ring.start();
    roles.each_item([&](Op* item) {
      const Tile tile = tile_of(item);
      b.loop(slabs(), Mode::Serial, [&](Op* slab) {
        const Ops signal = ring.claim(left_.stage_bytes() + right_.stage_bytes());
        left_.fetch(ring.stage(), signal, tile.batch, tile.row, b.mul(slab, kLine));
        right_.fetch(ring.stage(), signal, tile.batch, tile.column, b.mul(slab, kLine));
        ring.advance();
      });
    });
  }

  void multiply(const Roles& roles, Ring& ring) const {
    ring.start();
    Op* sums = b.var(value_type(DType::F32, columns_ / 2));
    Op* previous = b.var(value_type(DType::I32));
    const auto release_previous = [&] { ring.release(b.cast(b.load(previous), DType::Index)); };
    roles.each_item([&](Op* item) {
      const Tile tile = tile_of(item);
      b.loop(slabs(), Mode::Serial, [&](Op* slab) {
        Op* stage = ring.stage();
        Op* continues = b.lt(b.index(0), slab);
        ring.await_full();
        b.make(Kind::StartProducts, {}, {sums});
        for (int step = 0; step < right_.steps(); ++step)
          right_.multiply(sums, step == 0 ? continues : b.boolean(true), stage, step, left_, stage, roles.warpgroup());
        b.make(Kind::CommitProducts, {}, {});
        b.make(Kind::AwaitProducts, {}, {sums}, {.flags = kStillRunning, .count = 1});
        b.when(continues, release_previous);
        b.store(previous, b.cast(stage, DType::I32));
        ring.advance();
      });
      b.make(Kind::AwaitProducts, {}, {sums});
      release_previous();
      for_each_line(roles, tile, sums);
    });
  }

  // Each warp passes its sums through shared memory, a line of columns at a time, so that neighbouring threads finish
  // neighbouring columns and the epilogue is compiled once.
  void for_each_line(const Roles& roles, const Tile& tile, Op* sums) const {
    constexpr int kPerLine = kLine / 2;
    b.loop(b.index(columns_ / kLine), Mode::Serial, [&](Op* line) {
      for (int n = 0; n < columns_ / kLine; ++n) {
        b.when(b.eq(line, b.index(n)), [&] {
          Op* all = b.load(sums);
          for (int lane = 0; lane < kPerLine; lane += 2) {
            Op* row = b.add(b.floor_div(roles.lane(), 4), lane / 2 % 2 * 8);
            Op* place = b.add(staged(roles, row, b.index(lane / 4)), b.mul(b.mod(roles.lane(), 4), 2));
            Op* pair = b.shuffle({all}, {n * kPerLine + lane, n * kPerLine + lane + 1});
            b.make(Kind::StoreLanes, {}, {staging_, pair, place}, {.flags = kAligned});
          }
        });
      }
      b.make(Kind::WarpBarrier, {}, {});
      finish(roles, tile, b.add(tile.column, b.mul(line, kLine)));
      b.make(Kind::WarpBarrier, {}, {});
    });
  }

  // Where a row's nth eight sums are. Neighbouring rows order theirs differently, to use different banks.
  Op* staged(const Roles& roles, Op* row, Op* n) const {
    Op* swizzled = b.mod(b.add(n, b.mod(row, 4)), kLine / 8);
    return b.add(b.mul(b.add(b.mul(roles.warp(), kWarpRows), row), kLine), b.mul(swizzled, 8));
  }

  void finish(const Roles& roles, const Tile& tile, Op* first_column) const {
    constexpr int kLanes = 4;
    constexpr int kThreadsPerRow = kLine / kLanes;
    Op* own = b.mod(roles.lane(), kThreadsPerRow);
    Op* column = b.add(first_column, b.mul(own, kLanes));
    Op* count = whole_ ? b.index(kLanes) : b.max(b.min(b.sub(product_.columns, column), b.index(kLanes)), b.index(0));
    b.loop(b.index(kWarpRows * kThreadsPerRow / kWarp), Mode::Unrolled, [&](Op* pass) {
      Op* row = b.add(b.floor_div(roles.lane(), kThreadsPerRow), b.mul(pass, kWarp / kThreadsPerRow));
      Op* place = b.add(staged(roles, row, b.floor_div(own, 2)), b.mul(b.mod(own, 2), kLanes));
      Op* i = b.add(b.add(tile.row, b.mul(roles.warp(), kWarpRows)), row);
      const auto one = [&](Op* lane) {
        product_.finish(tile.batch, i, b.add(column, lane), b.load(staging_, {b.add(place, lane)}));
      };
      b.when(whole_ ? b.boolean(true) : b.lt(i, product_.rows), [&] { b.loop(count, Mode::Lanes, one, kLanes); });
    });
  }

  Builder& b;
  const ContractionNest& product_;
  const Target& target_;
  Operand left_;
  Operand right_;
  int columns_;         // Of a tile.
  bool whole_ = false;  // No tile is ragged.
  int64_t band_ = 1;
  Op* staging_ = nullptr;
};

// Small products gain more from smaller tiles, and a copy of an operand must serve enough products.
bool pays(Rewriter& rewriter, const ContractionNest& product) {
  constexpr int64_t kFewestResults = 1 << 18;
  constexpr int64_t kUsesThatRepayPacking = 512;
  Builder& b = rewriter.builder();
  const auto serves = [&](Side side, Op* uses) {
    return Operand::can_be_copied(rewriter, product.factor(side)) ||
           holds(b, b.le(b.index(kUsesThatRepayPacking), uses));
  };
  Op* results = b.mul(b.mul(product.rows, product.columns), b.product(product.batch));
  return holds(b, b.both(b.lt(b.index(kOwnRows), product.rows), b.le(b.index(kFewestResults), results))) &&
         serves(Side::Left, product.columns) && serves(Side::Right, product.rows);
}

}  // namespace
}  // namespace warpgroup

bool lower_on_warpgroups(Rewriter& rewriter, const ContractionNest& product, const Target& target) {
  using namespace warpgroup;
  if (!target.has_warpgroups || !is_half(product.operand_type)) return false;
  Builder& b = rewriter.builder();
  Op* most_tiles =
      b.mul(b.mul(b.ceil_div(product.rows, kRows), b.ceil_div(product.columns, kLine)), b.product(product.batch));
  Op* longest = b.max(b.max(product.rows, product.columns), b.max(product.depth, most_tiles));
  if (!holds(b, b.both(b.lt(b.index(0), product.depth), b.le(longest, b.index(kMost / 2)))) ||
      !choose_whether(b, product.contract(), "warpgroups", pays(rewriter, product),
                      "they pay for large products, if any copy of an operand serves many"))
    return false;
  TiledProduct(rewriter, product, target).build();
  return true;
}

}  // namespace tilery::transform
