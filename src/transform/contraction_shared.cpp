// A group computes one square tile of the result, a slab of the depth at a time through shared memory. Each thread
// keeps a square of sums, in blocks of four by four, and holds its share of the next slab while it multiplies this one.

#include <algorithm>
#include <numeric>

#include "ir/choices.h"
#include "ir/remarks.h"
#include "transform/contraction.h"

namespace tilery::transform {

using namespace ir;

namespace {

constexpr int kBlock = 4;
constexpr int64_t kMostGroups = (int64_t{1} << 31) - 2;  // No device has the memory for more results.
constexpr int64_t kSlabBytes = 64;                       // Of each row or column, in a tile of single blocks.

class SharedProduct {
 public:
  SharedProduct(Rewriter& rewriter, const ContractionNest& product, const Target& target)
      : b(rewriter.builder()),
        product_(product),
        side_(target.max_group >= 256  ? 16
              : target.max_group >= 64 ? 8
                                       : 4),
        blocks_(blocks_per_side(target)),
        tile_(side_ * kBlock * blocks_),
        slab_(kSlabBytes / std::max(bytes_of(product.sum_type), 4) / blocks_) {}

  void build() {
    remark(b, Verdict::Tiled, product_.contract(), "{0} x {0} per group, through shared memory, {1} deep", tile_,
           slab_);
    Ops extents{product_.pieces()};
    extents.push_back(b.ceil_div(product_.rows, tile_));
    extents.push_back(b.ceil_div(product_.columns, tile_));
    Operand left = operand_of(Side::Left);
    Operand right = operand_of(Side::Right);
    // Single elements have too many addresses for half the registers, and 64-bit sums fill them.
    const int resident = left.run > 1 && right.run > 1 && blocks_ * bytes_of(product_.sum_type) <= 8 ? 2 : 0;
    const Ops ids =
        b.begin(Kind::Launch, {}, {b.product(extents)}, {.slot = resident, .count = side_ * side_})->body().args;
    thread_ = ids[1];
    const Ops place = unflatten(b, b.assume(ids[0], {0, kMostGroups}), extents);
    piece_ = product_.piece(place[0]);
    left.first = b.mul(place[1], tile_);
    right.first = b.mul(place[2], tile_);
    for (Operand* operand : {&left, &right}) {
      operand->stages = b.alloc(product_.sum_type, {b.index(2 * slab_ * pitch())}, {.space = Space::Shared});
      for (int64_t n = 0; n < per_thread(); n += operand->run)
        operand->held.push_back(b.var(value_type(product_.sum_type, operand->run)));
      fetch(*operand, b.index(0));
    }
    Ops sums(static_cast<size_t>(kBlock) * blocks_ * blocks_);
    for (Op*& sum : sums) sum = b.var_holding(b.integer(value_type(product_.sum_type, kBlock), 0));

    // With two stages, one barrier a slab keeps any thread from overwriting what another still reads.
    b.loop(b.ceil_div(piece_.depth, slab_), Mode::Serial, [&](Op* slab) {
      Op* stage = b.mul(b.mod(slab, 2), slab_ * pitch());
      for (const Operand* operand : {&left, &right}) put(*operand, stage);
      // After the barrier, the compiler would delay these loads until the products are almost done.
      for (const Operand* operand : {&left, &right}) fetch(*operand, b.mul(b.add(slab, 1), slab_));
      b.make(Kind::Barrier, {}, {});
      b.loop(b.index(slab_), Mode::Unrolled,
             [&](Op* k) { multiply(left, right, b.add(stage, b.mul(k, pitch())), sums); });
    });
    finish(left, right, sums);
    b.end();
  }

 private:
  struct Operand {
    Side side;
    Op* extent;  // Its rows or columns.
    bool along_depth;
    int run;  // The neighbours that a thread fetches together.
    Op* first = nullptr;
    Op* stages = nullptr;  // Each is [k][row or column].
    Ops held;              // Vars, on their way there.
  };

  // Larger tiles read half as much for each product, if there are enough of them and their sums fit the registers.
  int64_t blocks_per_side(const Target& target) const {
    const int64_t large = side_ * kBlock * 2;
    Op* tiles =
        b.mul(b.mul(b.floor_div(product_.rows, large), b.floor_div(product_.columns, large)), product_.pieces());
    const bool fills = holds(b, b.le(b.index(target.cores * 3 / 4), tiles));
    return choose(b, product_.contract(), "thread_sums", fills ? 8 : 4, {4, 8},
                  "the largest tiles that give most multiprocessors one", Rounding::Same) /
           kBlock;
  }

  int64_t pitch() const { return tile_ + kBlock; }  // Keeps a column's elements in different banks, and rows aligned.

  int64_t per_thread() const { return tile_ * slab_ / (side_ * side_); }

  Operand operand_of(Side side) const {
    const Grain grain = product_.grain(side);
    const bool along_depth = grain == Grain::Depth || (grain == Grain::Neither && side == Side::Left);
    Op* extent = side == Side::Left ? product_.rows : product_.columns;
    const bool in_runs = per_thread() % kBlock == 0 && is_multiple(b, along_depth ? product_.depth : extent, kBlock);
    return {side, extent, along_depth, in_runs ? kBlock : 1};
  }

  // The start of a thread's nth run in a slab, as a row or column and a term. Neighbouring threads follow the grain.
  std::pair<Op*, Op*> share(const Operand& operand, size_t n) const {
    Op* number = b.add(thread_, static_cast<int64_t>(n) * side_ * side_);
    const int64_t runs = (operand.along_depth ? slab_ : tile_) / operand.run;
    Op* along = b.mul(b.mod(number, runs), operand.run);
    Op* across = b.floor_div(number, runs);
    return operand.along_depth ? std::pair(across, along) : std::pair(along, across);
  }

  // Past the depth there are zeros. Past the other edge, the last rows or columns are repeated.
  void fetch(const Operand& operand, Op* first_term) const {
    std::vector<int> lanes(operand.run);
    std::iota(lanes.begin(), lanes.end(), 0);
    for (size_t n = 0; n < operand.held.size(); ++n) {
      const auto [within, term] = share(operand, n);
      Op* outer = b.min(b.add(operand.first, within), b.add(operand.extent, operand.along_depth ? -1 : -operand.run));
      Op* k = b.add(b.add(piece_.first, first_term), term);
      b.store(operand.held[n], b.integer(value_type(product_.sum_type, operand.run), 0));
      b.when(b.lt(b.add(first_term, term), piece_.depth), [&] {
        Ops values;
        for (const int lane : lanes) {
          Op* own = b.add(outer, operand.along_depth ? 0 : lane);
          Op* own_k = b.add(k, operand.along_depth ? lane : 0);
          Op* value = operand.side == Side::Left ? product_.left(piece_.batch, own, own_k)
                                                 : product_.right(piece_.batch, own_k, own);
          values.push_back(b.cast(value, product_.sum_type));
        }
        b.store(operand.held[n], b.shuffle(values, lanes));
      });
    }
  }

  void put(const Operand& operand, Op* stage) const {
    for (size_t n = 0; n < operand.held.size(); ++n) {
      const auto [within, term] = share(operand, n);
      Op* place = b.add(stage, b.add(b.mul(term, pitch()), within));
      Op* values = b.load(operand.held[n]);
      if (operand.run > 1 && !operand.along_depth) {
        b.make(Kind::StoreLanes, {}, {operand.stages, values, place}, {.flags = kAligned});
        continue;
      }
      for (int lane = 0; lane < operand.run; ++lane)
        b.store(operand.stages, b.shuffle({values}, {lane}), {b.add(place, lane * pitch())});
    }
  }

  // Where a thread's nth block of rows or columns starts in the tile.
  Op* block_of(const Operand& operand, int64_t n) const {
    Op* own = operand.side == Side::Left ? b.floor_div(thread_, side_) : b.mod(thread_, side_);
    return b.mul(b.add(own, n * side_), kBlock);
  }

  void multiply(const Operand& left, const Operand& right, Op* start, const Ops& sums) const {
    const auto read = [&](const Operand& operand, int64_t n) {
      return b.make(Kind::LoadLanes, value_type(product_.sum_type, kBlock),
                    {operand.stages, b.add(start, block_of(operand, n))}, {.flags = kAligned});
    };
    auto sum = sums.begin();
    for (int64_t row = 0; row < kBlock * blocks_; ++row) {
      Op* factor = b.shuffle({read(left, row / kBlock)}, std::vector(kBlock, static_cast<int>(row % kBlock)));
      for (int64_t n = 0; n < blocks_; ++n) b.combine_into(Kind::Add, *sum++, b.mul(factor, read(right, n)));
    }
  }

  void finish(const Operand& left, const Operand& right, const Ops& sums) const {
    // Through a thread's own memory, the epilogue is compiled once.
    Op* all = b.alloc(product_.sum_type, {b.index(std::ssize(sums) * kBlock)}, {.space = Space::Private});
    for (int64_t n = 0; n < std::ssize(sums); ++n)
      b.make(Kind::StoreLanes, {}, {all, b.load(sums[n]), b.index(n * kBlock)});
    b.loop(b.index(std::ssize(sums)), Mode::Serial, [&](Op* n) {
      Op* row = b.floor_div(n, blocks_);
      Op* i = b.add(b.add(left.first, block_of(left, 0)),
                    b.add(b.mul(b.floor_div(row, kBlock), side_ * kBlock), b.mod(row, kBlock)));
      Op* j = b.add(b.add(right.first, block_of(right, 0)), b.mul(b.mod(n, blocks_), side_ * kBlock));
      Op* count = b.max(b.min(b.sub(product_.columns, j), b.index(kBlock)), b.index(0));
      const auto one = [&](Op* lane) {
        product_.finish(piece_, i, b.add(j, lane), b.load(all, {b.add(b.mul(n, kBlock), lane)}));
      };
      b.when(b.lt(i, product_.rows), [&] { b.loop(count, Mode::Lanes, one, kBlock); });
    });
  }

  Builder& b;
  const ContractionNest& product_;
  int64_t side_;  // Threads.
  int64_t blocks_;
  int64_t tile_;
  int64_t slab_;
  Op* thread_ = nullptr;
  ContractionNest::Piece piece_{};
};

}  // namespace

void lower_on_shared_memory(Rewriter& rewriter, const ContractionNest& product, const Target& target) {
  SharedProduct(rewriter, product, target).build();
}

}  // namespace tilery::transform
