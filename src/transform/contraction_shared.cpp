// A group computes one square tile of the result, a slab of the depth at a time through shared memory. Each thread
// keeps a square of sums, in blocks of four by four, and holds its share of the next slab while it multiplies this one.
// Tensor cores take float64: each warp then keeps 16 x 8 fragments of sums, laid out as in tensor_cores.cpp.

#include <algorithm>
#include <numeric>

#include "ir/choices.h"
#include "ir/remarks.h"
#include "transform/contraction.h"

namespace tilery::transform {

using namespace ir;

namespace {

constexpr int kBlock = 4;
constexpr int64_t kFragmentRows = 16;
constexpr int64_t kFragmentColumns = 8;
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
        in_fragments_(target.has_tensor_cores && product.sum_type == DType::F64 && b.context().reorder),
        blocks_(blocks_per_side(target)),
        tile_(side_ * kBlock * blocks_),
        slab_(in_fragments_ ? kFragmentRows : kSlabBytes / std::max(bytes_of(product.sum_type), 4) / blocks_) {}

  void build() {
    remark(b, Verdict::Tiled, product_.contract(), "{0} x {0} per group, through shared memory{2}, {1} deep", tile_,
           slab_, in_fragments_ ? " to tensor cores" : "");
    Ops extents{product_.pieces()};
    extents.push_back(b.ceil_div(product_.rows, tile_));
    extents.push_back(b.ceil_div(product_.columns, tile_));
    Operand left = operand_of(Side::Left);
    Operand right = operand_of(Side::Right);
    // Single elements have too many addresses for half the registers, and 64-bit sums fill them. Without any
    // bound, ptxas may give fragments 32 registers and spill the rest.
    const int resident = left.run > 1 && right.run > 1 && blocks_ * bytes_of(product_.sum_type) <= 8 ? 2
                         : in_fragments_                                                             ? 1
                                                                                                     : 0;
    const Ops ids =
        b.begin(Kind::Launch, {}, {b.product(extents)}, {.slot = resident, .count = side_ * side_})->body().args;
    thread_ = ids[1];
    const Ops at = unflatten(b, b.assume(ids[0], {0, kMostGroups}), extents);
    piece_ = product_.piece(at[0]);
    left.first = b.mul(at[1], tile_);
    right.first = b.mul(at[2], tile_);
    for (Operand* operand : {&left, &right}) {
      operand->stages = b.alloc(product_.sum_type, {b.index(2 * stage_size(*operand))}, {.space = Space::Shared});
      for (int64_t n = 0; n < per_thread(); n += operand->run)
        operand->held.push_back(b.var(value_type(product_.sum_type, operand->run)));
    }
    const auto advance = [&](Op* slab) {
      for (const Operand* operand : {&left, &right}) put(*operand, slab);
      for (const Operand* operand : {&left, &right}) fetch(*operand, b.add(slab, 1));
    };
    b.when(b.lt(b.index(0), piece_.depth), [&] {
      for (const Operand* operand : {&left, &right}) fetch(*operand, b.index(0));
      advance(b.index(0));
    });
    Ops sums(static_cast<size_t>(kBlock) * blocks_ * blocks_);
    for (Op*& sum : sums) sum = b.var_holding(b.integer(value_type(product_.sum_type, kBlock), 0));

    // With two stages, one barrier a slab keeps any thread from overwriting what another still reads.
    b.loop(b.ceil_div(piece_.depth, slab_), Mode::Serial, [&](Op* slab) {
      Op* stage = b.mod(slab, 2);
      b.make(Kind::Barrier, {}, {});
      const int64_t step = in_fragments_ ? kBlock : 1;
      for (int64_t k = 0; k < slab_; k += step) {
        // Amid the products, this hides behind them.
        if (k == slab_ / 4) advance(b.add(slab, 1));
        in_fragments_ ? multiply_fragments(left, right, stage, b.index(k), sums)
                      : multiply(left, right, stage, b.index(k), sums);
      }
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
    Op* stages = nullptr;
    Ops held;  // Vars, on their way there.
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

  // A stage has a line for each term. Fragments can also be read from lines that run along the depth.
  bool has_deep_lines(const Operand& operand) const { return in_fragments_ && operand.along_depth; }
  // Keeps a column's elements in different banks, and lines aligned.
  int64_t pitch(const Operand& operand) const { return (has_deep_lines(operand) ? slab_ : tile_) + kBlock; }
  int64_t stage_size(const Operand& operand) const {
    return (has_deep_lines(operand) ? tile_ : slab_) * pitch(operand);
  }

  Op* place(const Operand& operand, Op* stage, Op* within, Op* term) const {
    if (has_deep_lines(operand)) std::swap(within, term);
    return b.add(b.mul(stage, stage_size(operand)), b.add(b.mul(term, pitch(operand)), within));
  }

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

  // Past an edge, the last rows, columns or terms are repeated, which needs no branch.
  void fetch(const Operand& operand, Op* slab) const {
    std::vector<int> lanes(operand.run);
    std::iota(lanes.begin(), lanes.end(), 0);
    for (size_t n = 0; n < operand.held.size(); ++n) {
      const auto [within, term] = share(operand, n);
      Op* outer = b.min(b.add(operand.first, within), b.add(operand.extent, operand.along_depth ? -1 : -operand.run));
      Op* k = b.add(piece_.first, b.min(b.add(b.mul(slab, slab_), term),
                                        b.add(piece_.depth, operand.along_depth ? -operand.run : -1)));
      Ops values;
      for (const int lane : lanes) {
        Op* own = b.add(outer, operand.along_depth ? 0 : lane);
        Op* own_k = b.add(k, operand.along_depth ? lane : 0);
        Op* value = operand.side == Side::Left ? product_.left(piece_.batch, own, own_k)
                                               : product_.right(piece_.batch, own_k, own);
        values.push_back(b.cast(value, product_.sum_type));
      }
      b.store(operand.held[n], b.shuffle(values, lanes));
    }
  }

  // Terms past the depth become zeros.
  void put(const Operand& operand, Op* slab) const {
    Op* stage = b.mod(slab, 2);
    for (size_t n = 0; n < operand.held.size(); ++n) {
      const auto [within, term] = share(operand, n);
      Op* first = place(operand, stage, within, term);
      Op* values = b.load(operand.held[n]);
      if (!is_multiple(b, product_.depth, slab_))
        values = b.select(b.lt(b.add(b.mul(slab, slab_), term), piece_.depth), values, b.integer(values->type, 0));
      if (operand.run > 1 && operand.along_depth == has_deep_lines(operand)) {
        b.make(Kind::StoreLanes, {}, {operand.stages, values, first}, {.flags = kAligned});
        continue;
      }
      for (int lane = 0; lane < operand.run; ++lane)
        b.store(operand.stages, b.shuffle({values}, {lane}), {b.add(first, lane * pitch(operand))});
    }
  }

  // Where a thread's nth block of rows or columns starts in the tile.
  Op* block_of(const Operand& operand, int64_t n) const {
    Op* own = operand.side == Side::Left ? b.floor_div(thread_, side_) : b.mod(thread_, side_);
    return b.mul(b.add(own, n * side_), kBlock);
  }

  void multiply(const Operand& left, const Operand& right, Op* stage, Op* term, const Ops& sums) const {
    const auto read = [&](const Operand& operand, int64_t n) {
      return b.make(Kind::LoadLanes, value_type(product_.sum_type, kBlock),
                    {operand.stages, place(operand, stage, block_of(operand, n), term)}, {.flags = kAligned});
    };
    auto sum = sums.begin();
    for (int64_t row = 0; row < kBlock * blocks_; ++row) {
      Op* factor = b.shuffle({read(left, row / kBlock)}, std::vector(kBlock, static_cast<int>(row % kBlock)));
      for (int64_t n = 0; n < blocks_; ++n) b.combine_into(Kind::Add, *sum++, b.mul(factor, read(right, n)));
    }
  }

  // The eight warps stand two by four. This is where a thread's part of its warp's nth fragment starts in the tile.
  Op* fragment_of(const Operand& operand, Op* n) const {
    Op* warp = b.floor_div(thread_, kWarp);
    return operand.side == Side::Left ? b.add(b.mul(b.mod(warp, 2), tile_ / 2), b.mul(n, kFragmentRows))
                                      : b.add(b.mul(b.floor_div(warp, 2), tile_ / 4), b.mul(n, kFragmentColumns));
  }

  Op* quad() const { return b.floor_div(b.mod(thread_, kWarp), kBlock); }

  void multiply_fragments(const Operand& left, const Operand& right, Op* stage, Op* first_term, const Ops& sums) const {
    const auto read = [&](const Operand& operand, int64_t n, int64_t further) {
      Op* within = b.add(b.add(fragment_of(operand, b.index(n)), quad()), further);
      return b.load(operand.stages, {place(operand, stage, within, b.add(first_term, b.mod(thread_, kBlock)))});
    };
    auto sum = sums.begin();
    for (int64_t row = 0; row < 2 * blocks_; ++row) {
      Op* factors = b.shuffle({read(left, row, 0), read(left, row, kFragmentRows / 2)}, {0, 1});
      for (int64_t column = 0; column < 2 * blocks_; ++column, ++sum) {
        Op* before = b.load(*sum);
        b.store(*sum, b.make(Kind::MatrixFma, before->type, {factors, read(right, column, 0), before}));
      }
    }
  }

  // The row and the first column, in the tile, of a thread's nth run of neighbouring sums.
  std::pair<Op*, Op*> run_of(const Operand& left, const Operand& right, Op* n) const {
    if (in_fragments_) {
      Op* fragment = b.floor_div(n, 2);
      Op* row = b.add(quad(), b.mul(b.mod(n, 2), kFragmentRows / 2));
      return {b.add(fragment_of(left, b.floor_div(fragment, 2 * blocks_)), row),
              b.add(fragment_of(right, b.mod(fragment, 2 * blocks_)), b.mul(b.mod(thread_, kBlock), 2))};
    }
    Op* row = b.floor_div(n, blocks_);
    return {b.add(block_of(left, 0), b.add(b.mul(b.floor_div(row, kBlock), side_ * kBlock), b.mod(row, kBlock))),
            b.add(block_of(right, 0), b.mul(b.mod(n, blocks_), side_ * kBlock))};
  }

  void finish(const Operand& left, const Operand& right, const Ops& sums) const {
    // Through a thread's own memory, the epilogue is compiled once.
    Op* all = b.alloc(product_.sum_type, {b.index(std::ssize(sums) * kBlock)}, {.space = Space::Private});
    for (int64_t n = 0; n < std::ssize(sums); ++n)
      b.make(Kind::StoreLanes, {}, {all, b.load(sums[n]), b.index(n * kBlock)});
    const int64_t run = in_fragments_ ? 2 : kBlock;
    b.loop(b.index(std::ssize(sums) * kBlock / run), Mode::Serial, [&](Op* n) {
      const auto [row, column] = run_of(left, right, n);
      Op* i = b.add(left.first, row);
      Op* j = b.add(right.first, column);
      Op* count = b.max(b.min(b.sub(product_.columns, j), b.index(run)), b.index(0));
      const auto one = [&](Op* lane) {
        product_.finish(piece_, i, b.add(j, lane), b.load(all, {b.add(b.mul(n, run), lane)}));
      };
      b.when(b.lt(i, product_.rows), [&] { b.loop(count, Mode::Lanes, one, run); });
    });
  }

  Builder& b;
  const ContractionNest& product_;
  int64_t side_;  // Threads.
  bool in_fragments_;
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
