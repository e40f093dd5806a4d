// A product of 16-bit matrices on warpgroups. While they finish one tile, the next one's first slabs arrive.
// They share each tile, or take tiles in turn, so that one's epilogue runs beside the other's products. A
// pair of groups takes two tiles of one column, and reads their right operand once.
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
        in_turn_(choose_turns()),
        columns_(choose_columns()),
        paired_(choose_pairs()) {}

  void build() {
    constexpr int64_t kMostStages = 8;
    const int64_t room = target_.shared_bytes - kStagingBytes - kRoomForSignals;
    const auto stages = static_cast<int>(std::min(kMostStages, room / (int64_t{2} * (kRows + columns_) * kLine)));
    remark(b, Verdict::Tiled, product_.contract(), "{} x {} per group on warpgroups, {} deep, in {} stages", kRows,
           columns_, kLine, stages);
    const auto divides = [&](int size, Op* extent) { return holds(b, b.eq(b.mod(extent, size), b.index(0))); };
    whole_ = divides(item_rows(), product_.rows) && divides(columns_, product_.columns);
    band_ = choose(b, product_.contract(), "tile_band", 16, {4, 8, 32}, "a wave's operands then stay in the L2 cache",
                   Rounding::Same);

    const Roles roles(b, target_, tiles(columns_, item_rows()), paired_);
    left_.open(kRows, kLine, stages);
    right_.open(columns_, kLine, stages, roles.half());
    staging_ = b.alloc(DType::F32, {b.index(kStagingBytes / bytes_of(DType::F32))}, {.space = Space::Shared});
    Ring ring(b, stages, roles.thread(), in_turn_ ? kWarps / 2 : kWarps, paired_);
    if (in_turn_) turns_.emplace(b, roles.thread());
    roles.run([&] { copy(roles, ring); }, [&] { multiply(roles, ring); });
  }

 private:
  struct Tile {
    ContractionNest::Piece piece;
    Op* row;
    Op* column;
  };

  int item_rows() const { return paired_ ? 2 * kRows : kRows; }
  Op* tiles(int columns, int rows = kRows) const {
    return b.mul(b.mul(b.ceil_div(product_.rows, rows), b.ceil_div(product_.columns, columns)), product_.pieces());
  }
  Op* slabs(const Tile& tile) const { return modest(b, b.ceil_div(tile.piece.depth, kLine), 1); }

  bool choose_turns() const {
    constexpr int kShallow = 2048;
    constexpr int kSlowEpilogue = 12;
    const bool is_slow = product_.epilogue_cost() > kSlowEpilogue || !is_multiple(b, product_.columns, 4);
    Op* pays = b.both(b.le(product_.depth, b.index(is_slow ? kShallow : kShallow / 8)),
                      b.le(b.index(int64_t{4} * target_.cores), tiles(2 * kLine)));
    return choose_whether(b, product_.contract(), "take_turns", holds(b, pays),
                          "it pays if epilogues are a large share of many tiles", Rounding::Same);
  }

  bool choose_pairs() const {
    if (columns_ == kLine || target_.cores < 2) return false;
    const auto waves = [&](int rows) { return b.ceil_div(tiles(columns_, rows), target_.cores * kRows / rows); };
    Op* pays = b.both(b.lt(b.index(1), waves(kRows)), b.le(b.mul(waves(2 * kRows), 32), b.mul(waves(kRows), 33)));
    return choose_whether(b, product_.contract(), "paired_groups", in_turn_ && holds(b, pays),
                          "it pays for tiles that are taken in turn, unless more multiprocessors would idle",
                          Rounding::Same);
  }

  // A narrow tile reads more for each product, but leaves less of the last wave idle.
  int choose_columns() const {
    constexpr int kOverhead = 48;  // In columns.
    const auto time = [&](int columns) {
      return b.mul(b.ceil_div(tiles(columns), target_.cores), columns + kOverhead);
    };
    const int widest = in_turn_ ? kWidest / 2 : kWidest;
    int columns = widest;
    while (columns > kLine && holds(b, b.lt(time(columns / 2), time(columns)))) columns /= 2;
    return static_cast<int>(choose(b, product_.contract(), "tile_columns", columns, doublings(kLine, widest),
                                   "its waves of tiles end soonest", Rounding::Same));
  }

  Tile tile_of(const Roles& roles, Op* item) const {
    Op* down = modest(b, b.ceil_div(product_.rows, item_rows()), 1);
    Op* across = modest(b, b.ceil_div(product_.columns, columns_), 1);
    Op* per_product = modest(b, b.mul(down, across), 1);
    const auto [row, column] = place_in_bands(b, is_constant(product_.pieces(), 1) ? item : b.mod(item, per_product),
                                              down, across, band_ * kRows / item_rows());
    Op* own = paired_ ? b.add(b.mul(row, 2), roles.half()) : row;
    return {product_.piece(b.floor_div(item, per_product)), modest(b, b.mul(own, kRows)),
            modest(b, b.mul(column, columns_))};
  }

  void copy(const Roles& roles, Ring& ring) const {
    ring.start();
    roles.each_item([&](Op* item, Op*) {
      const Tile tile = tile_of(roles, item);
      b.loop(slabs(tile), Mode::Serial, [&](Op* slab) {
        Op* term = b.add(tile.piece.first, b.mul(slab, kLine));
        const Ops signal = ring.claim(left_.stage_bytes() + right_.stage_bytes());
        left_.fetch(ring.stage(), signal, tile.piece.batch, tile.row, term);
        right_.fetch(ring.stage(), signal, tile.piece.batch, tile.column, term);
        ring.advance();
      });
    });
  }

  void multiply(const Roles& roles, Ring& ring) {
    ring.start();
    if (turns_) turns_->start(roles.warpgroup());
    Ops sums(in_turn_ ? kRows / kOwnRows : 1);
    for (Op*& half : sums) half = b.var(value_type(DType::F32, columns_ / 2));
    Op* previous = b.var(value_type(DType::I32));
    const auto release_previous = [&] { ring.release(b.cast(b.load(previous), DType::Index)); };
    const auto take_slab = [&](Op* slab) {
      Op* stage = ring.stage();
      Op* continues = b.lt(b.index(0), slab);
      ring.await_full();
      b.make(Kind::StartProducts, {}, sums);
      for (int step = 0; step < right_.steps(); ++step) {
        for (int64_t half = 0; half < std::ssize(sums); ++half) {
          right_.multiply(sums[half], step == 0 ? continues : b.boolean(true), stage, step, left_, stage,
                          in_turn_ ? b.index(half) : roles.warpgroup());
        }
      }
      b.make(Kind::CommitProducts, {}, {});
      b.make(Kind::AwaitProducts, {}, {sums[0]}, {.flags = kStillRunning, .count = 1});
      b.when(continues, release_previous);
      b.store(previous, b.cast(stage, DType::I32));
      ring.advance();
    };
    roles.each_item([&](Op* item, Op* round) {
      const Tile tile = tile_of(roles, item);
      const auto take_tile = [&] {
        const auto all_slabs = [&] { b.loop(slabs(tile), Mode::Serial, take_slab); };
        turns_ ? turns_->take(all_slabs) : all_slabs();
        for (Op* half : sums) b.make(Kind::AwaitProducts, {}, {half});
        release_previous();
        for_each_line(roles, tile, sums);
      };
      b.when(in_turn_ ? b.eq(b.mod(round, 2), roles.warpgroup()) : b.boolean(true), take_tile,
             [&] { ring.skip(slabs(tile)); });
    });
  }

  // Each warp passes its sums through shared memory, a line of columns at a time, so that neighbouring threads finish
  // neighbouring columns and the epilogue is compiled once.
  void for_each_line(const Roles& roles, const Tile& tile, const Ops& sums) const {
    constexpr int kPerLine = kLine / 2;
    const int lines = columns_ / kLine;
    b.loop(b.index(lines * std::ssize(sums)), Mode::Serial, [&](Op* line) {
      for (int n = 0; n < lines * std::ssize(sums); ++n) {
        b.when(b.eq(line, b.index(n)), [&] {
          Op* all = b.load(sums[n / lines]);
          for (int lane = 0; lane < kPerLine; lane += 2) {
            Op* row = b.add(b.floor_div(roles.lane(), 4), lane / 2 % 2 * 8);
            Op* place = b.add(staged(roles, row, b.index(lane / 4)), b.mul(b.mod(roles.lane(), 4), 2));
            Op* pair = b.shuffle({all}, {n % lines * kPerLine + lane, n % lines * kPerLine + lane + 1});
            b.make(Kind::StoreLanes, {}, {staging_, pair, place}, {.flags = kAligned});
          }
        });
      }
      b.make(Kind::WarpBarrier, {}, {});
      Op* warp =
          in_turn_ ? b.add(b.mod(roles.warp(), kWarps / 2), b.mul(b.floor_div(line, lines), kWarps / 2)) : roles.warp();
      finish(roles, tile, b.add(tile.row, b.mul(warp, kWarpRows)),
             b.add(tile.column, b.mul(b.mod(line, lines), kLine)));
      b.make(Kind::WarpBarrier, {}, {});
    });
  }

  // Where a row's nth eight sums are. Neighbouring rows order theirs differently, to use different banks.
  Op* staged(const Roles& roles, Op* row, Op* n) const {
    Op* swizzled = b.mod(b.add(n, b.mod(row, 4)), kLine / 8);
    return b.add(b.mul(b.add(b.mul(roles.warp(), kWarpRows), row), kLine), b.mul(swizzled, 8));
  }

  void finish(const Roles& roles, const Tile& tile, Op* first_row, Op* first_column) const {
    constexpr int kLanes = 4;
    constexpr int kThreadsPerRow = kLine / kLanes;
    Op* own = b.mod(roles.lane(), kThreadsPerRow);
    Op* column = b.add(first_column, b.mul(own, kLanes));
    Op* count = whole_ ? b.index(kLanes) : b.max(b.min(b.sub(product_.columns, column), b.index(kLanes)), b.index(0));
    b.loop(b.index(kWarpRows * kThreadsPerRow / kWarp), Mode::Unrolled, [&](Op* pass) {
      Op* row = b.add(b.floor_div(roles.lane(), kThreadsPerRow), b.mul(pass, kWarp / kThreadsPerRow));
      Op* place = b.add(staged(roles, row, b.floor_div(own, 2)), b.mul(b.mod(own, 2), kLanes));
      Op* i = b.add(first_row, row);
      const auto one = [&](Op* lane) {
        product_.finish(tile.piece, i, b.add(column, lane), b.load(staging_, {b.add(place, lane)}));
      };
      b.when(whole_ ? b.boolean(true) : b.lt(i, product_.rows), [&] { b.loop(count, Mode::Lanes, one, kLanes); });
    });
  }

  Builder& b;
  const ContractionNest& product_;
  const Target& target_;
  Operand left_;
  Operand right_;
  bool in_turn_;
  std::optional<Turns> turns_;
  int columns_;  // Of a tile.
  bool paired_;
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
  Op* results = b.mul(b.mul(product.rows, product.columns), product.pieces());
  return holds(b, b.both(b.lt(b.index(kOwnRows), product.rows), b.le(b.index(kFewestResults), results))) &&
         serves(Side::Left, product.columns) && serves(Side::Right, product.rows);
}

}  // namespace
}  // namespace warpgroup

bool lower_on_warpgroups(Rewriter& rewriter, const ContractionNest& product, const Target& target) {
  using namespace warpgroup;
  if (!target.has_warpgroups || !is_half(product.operand_type)) return false;
  Builder& b = rewriter.builder();
  Op* most_tiles = b.mul(b.mul(b.ceil_div(product.rows, kRows), b.ceil_div(product.columns, kLine)), product.pieces());
  Op* longest = b.max(b.max(product.rows, product.columns), b.max(product.depth, most_tiles));
  if (!holds(b, b.both(b.lt(b.index(0), product.depth), b.le(longest, b.index(kMost / 2)))) ||
      !choose_whether(b, product.contract(), "warpgroups", pays(rewriter, product),
                      "they pay for large products, if any copy of an operand serves many"))
    return false;
  TiledProduct(rewriter, product, target).build();
  return true;
}

}  // namespace tilery::transform
