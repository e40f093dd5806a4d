// Products of 16-bit matrices on tensor cores.
//
// A group computes one tile of the result. It walks the depth in slabs, copying later slabs of both operands into a
// ring of stages in shared memory while it multiplies the current one. Each warp keeps its part of the tile in
// registers, as 16 x 8 fragments, and reads the operands' next fragments while it multiplies these.
//
// Fragments are made of 8 x 8 matrices. Of each, thread t of the warp holds two neighbours: at row (or, in the right
// operand, column) t / 4, and at 2 (t % 4) and the next along the other axis. The matrices come in this order:
//
//   left, 16 x 16    right, 16 x 8    sums, 16 x 8
//       0 2                0               0
//       1 3                1               1
#include <utility>

#include "ir/choices.h"
#include "ir/remarks.h"
#include "transform/contraction.h"

namespace tilery::transform {
namespace {

using namespace ir;

constexpr int kChunk = 8;      // The elements in 16 bytes, and the side of a matrix.
constexpr int kFragment = 16;  // The side of what one LoadMatrices reads.
constexpr int kSlab = 64;
constexpr int kSteps = kSlab / kFragment;
constexpr int kBand = 16;  // Rows of tiles that run together, so that both operands stay in the L2 cache.

struct Tiling {
  int rows;
  int columns;
  int warp_rows;
  int warp_columns;
  int stages;

  int threads() const { return kWarp * (rows / warp_rows) * (columns / warp_columns); }
  int64_t shared_bytes() const { return int64_t{2} * stages * (rows + columns) * kSlab; }
};

constexpr Tiling kLarge[] = {{128, 256, 64, 64, 4}, {128, 256, 64, 64, 3}};
constexpr Tiling kMedium{128, 128, 64, 32, 3};
constexpr Tiling kSmall{64, 64, 32, 32, 3};

Op* clamp(Builder& b, Op* x, int64_t most) { return b.max(b.min(x, b.index(most)), b.index(0)); }

// How an operand lies in memory. "Outer" is the rows of the left one and the columns of the right one.
struct Placement {
  bool along_depth;  // Which axis is contiguous, there and in shared memory.
  bool copyable;     // Whether aligned chunks can be copied as they are; if not, elements go through registers.
};

Placement placement_of(Builder& b, const ContractionNest& product, bool left) {
  const auto plain_at = [&](const Ops& batch) { return left ? product.plain_left(batch) : product.plain_right(batch); };
  // A stand-in for the launch gives batch indices of which nothing is known.
  Op* group = b.begin(Kind::For, {}, {b.product(product.batch)})->body().args[0];
  Placement placement{.along_depth = left, .copyable = false};
  if (const auto plain = plain_at(unflatten(b, group, product.batch))) {
    const auto is_unit = [&](Op* stride) { return holds(b, b.eq(stride, b.index(1))); };
    const bool along_depth = is_unit(plain->depth_stride);
    if (along_depth || is_unit(plain->outer_stride)) {
      Op* line_stride = along_depth ? plain->outer_stride : plain->depth_stride;
      placement = {along_depth, is_aligned(b, plain->array) && is_multiple(b, line_stride, kChunk) &&
                                    is_multiple(b, plain->offset, kChunk)};
    }
  }
  b.abandon();
  placement.copyable = placement.copyable && choose_whether(b, product.contract(), "copy_async", true,
                                                            "the operand's rows are aligned", Rounding::Same);
  return placement;
}

// The largest tiles that still give most multiprocessors one.
Tiling choose_tiling(Builder& b, const ContractionNest& product, const Target& target, bool all_copyable) {
  const auto suits = [&](const Tiling& tiling) {
    if (tiling.shared_bytes() > target.shared_bytes) return false;
    Op* tiles = b.mul(b.mul(b.floor_div(product.rows, tiling.rows), b.floor_div(product.columns, tiling.columns)),
                      product.pieces());
    return holds(b, b.le(b.index(target.cores * 3 / 4), tiles));
  };
  // Large tiles leave no registers to pass elements through.
  for (const Tiling& tiling : kLarge) {
    if (all_copyable && suits(tiling)) return tiling;
  }
  return suits(kMedium) ? kMedium : kSmall;
}

// What the parts of one thread's program share.
struct Tile {
  Builder& b;
  const ContractionNest& product;
  Tiling tiling;
  bool whole;  // No tile or slab is ragged.
  ContractionNest::Piece piece;
  Op* thread;

  Op* lane() const { return b.mod(thread, kWarp); }
  Op* slabs() const { return b.ceil_div(piece.depth, kSlab); }
  Op* first_term(Op* slab) const { return b.add(piece.first, b.mul(slab, kSlab)); }
};

// The part of the rows, or of the columns, that a group and a warp work on.
struct Span {
  int size;
  int warp_size;
  Op* origin;
  Op* valid;        // How many lie inside the result.
  Op* warp_origin;  // Within the group's.
};

// One operand's way from main memory to fragments. A stage holds lines along the contiguous axis. Chunk c of line l
// lies at c ^ (l % 8), so that neither eight chunks of one line nor one chunk of eight lines share a bank.
class Operand {
 public:
  Operand(const Tile& tile, bool left, Placement placement, const Span& span)
      : b(tile.b),
        tile_(tile),
        left_(left),
        placement_(placement),
        span_(span),
        width_(placement.along_depth ? kSlab : span.size),
        ring_(b.alloc(tile.product.operand_type, {b.index(tile.tiling.stages * stage_size())},
                      {.space = Space::Shared})) {
    if (!placement.copyable) {
      held_ = b.alloc(ring_->dtype(), {b.index(stage_size() / tile.tiling.threads())}, {.space = Space::Private});
    }
  }

  // Filling a stage is spread over this many parts, to go between multiplications. A slab past the end is harmless.
  static constexpr int kParts = kSteps - 1;
  void fill(Op* stage, Op* slab, int part) const {
    if (placement_.copyable) return copy_chunks(stage, slab, part);
    if (part == 0) compute_elements(slab);
    if (part == kParts - 1) store_elements(stage);
  }

  // The warp's fragments for one step through a slab. Those of the right operand come two side by side.
  Ops read(Op* stage, int step) const {
    Op* row = b.mod(tile_.lane(), kChunk);
    Op* matrix = b.floor_div(tile_.lane(), kChunk);
    Op* minor = b.mod(matrix, 2);
    Op* major = b.floor_div(matrix, 2);
    Ops fragments;
    for (int first = 0; first < span_.warp_size; first += kFragment) {
      Op* outer = b.add(b.floor_div(span_.warp_origin, kChunk), b.add(left_ ? minor : major, first / kChunk));
      Op* depth = b.add(left_ ? major : minor, step * kFragment / kChunk);
      const auto [line, chunk] = orient(outer, depth);
      fragments.push_back(b.make(Kind::LoadMatrices, value_type(ring_->dtype(), 8),
                                 {ring_, offset_of_chunk(stage, b.add(b.mul(line, kChunk), row), chunk)},
                                 {.axis = placement_.along_depth ? 0 : 1}));
    }
    return fragments;
  }

  void release() const { b.make(Kind::Free, {}, {ring_}); }

 private:
  int64_t stage_size() const { return int64_t{span_.size} * kSlab; }

  // From (outer, depth) to (line, place in the line), or back.
  std::pair<Op*, Op*> orient(Op* first, Op* second) const {
    return placement_.along_depth ? std::pair(first, second) : std::pair(second, first);
  }

  // Lines a multiple of eight apart are swizzled alike, so they differ by a constant that an instruction can hold.
  Op* offset_of_chunk(Op* stage, Op* line, Op* chunk) const {
    Linear sum = linear_form(line);
    sum.constant %= kChunk;
    Op* swizzled = b.apply(Kind::Xor, {chunk, b.mod(b.build(sum), kChunk)});
    return b.add(b.add(b.mul(stage, stage_size()), b.mul(line, width_)), b.mul(swizzled, kChunk));
  }

  Op* valid_depth(Op* slab) const { return clamp(b, b.sub(tile_.piece.depth, b.mul(slab, kSlab)), kSlab); }

  void copy_chunks(Op* stage, Op* slab, int part) const {
    const auto plain =
        left_ ? tile_.product.plain_left(tile_.piece.batch) : tile_.product.plain_right(tile_.piece.batch);
    if (!plain) throw InternalError("a plain operand is no longer one");
    // Without ragged edges, reading the last slab again is cheaper than any test.
    if (tile_.whole) slab = b.min(slab, b.add(tile_.slabs(), -1));
    const auto [valid_lines, valid_places] = orient(span_.valid, tile_.whole ? b.index(kSlab) : valid_depth(slab));
    const auto [first_line, first_place] = orient(span_.origin, tile_.first_term(slab));
    Op* line_stride = orient(plain->outer_stride, plain->depth_stride).first;

    const int chunks = width_ / kChunk;
    const int lines_per_pass = tile_.tiling.threads() / chunks;
    const int passes = static_cast<int>(stage_size() / width_ / lines_per_pass);
    Op* chunk = b.mod(tile_.thread, chunks);
    Op* place = b.mul(chunk, kChunk);
    Op* own_line = b.floor_div(tile_.thread, chunks);
    Op* from = b.add(b.add(plain->offset, b.add(first_place, place)),
                     b.add(b.mul(first_line, line_stride), b.mul(own_line, line_stride)));
    for (int pass = passes * part / kParts; pass < passes * (part + 1) / kParts; ++pass) {
      const int64_t further = int64_t{pass} * lines_per_pass;
      Op* line = b.add(own_line, further);
      Op* count = b.select(b.lt(line, valid_lines), clamp(b, b.sub(valid_places, place), kChunk), b.index(0));
      b.make(
          Kind::CopyAsync, {},
          {ring_, offset_of_chunk(stage, line, chunk), plain->array, b.add(from, b.mul(line_stride, further)), count});
    }
  }

  // A warp takes whole lines, so that its accesses coalesce and a thread's share few addresses.
  void each_element(const std::function<void(Op* number, Op* line, Op* place)>& visit) const {
    const int warps = tile_.tiling.threads() / kWarp;
    const int parts = width_ / kWarp;
    b.loops(Ops{b.index(stage_size() / width_ / warps), b.index(parts)}, Mode::Unrolled, [&](const Ops& at) {
      visit(b.add(b.mul(at[0], parts), at[1]), b.add(b.floor_div(tile_.thread, kWarp), b.mul(at[0], warps)),
            b.add(tile_.lane(), b.mul(at[1], kWarp)));
    });
  }

  void compute_elements(Op* slab) const {
    each_element([&](Op* number, Op* line, Op* place) {
      const std::pair<Op*, Op*> within = orient(line, place);
      b.store(held_, b.real(value_type(held_->dtype()), 0), {number});
      b.when(b.both(b.lt(within.first, span_.valid), b.lt(within.second, valid_depth(slab))), [&] {
        Op* outer = b.add(span_.origin, within.first);
        Op* k = b.add(tile_.first_term(slab), within.second);
        Op* element =
            left_ ? tile_.product.left(tile_.piece.batch, outer, k) : tile_.product.right(tile_.piece.batch, k, outer);
        expect(element->dtype() == held_->dtype(), "the operands of a product differ in type");
        b.store(held_, element, {number});
      });
    });
  }

  void store_elements(Op* stage) const {
    each_element([&](Op* number, Op* line, Op* place) {
      Op* offset = b.add(offset_of_chunk(stage, line, b.floor_div(place, kChunk)), b.mod(place, kChunk));
      b.store(ring_, b.load(held_, {number}), {offset});
    });
  }

  Builder& b;
  const Tile& tile_;
  bool left_;
  Placement placement_;
  Span span_;
  int width_;  // Of a line.
  Op* ring_;
  Op* held_ = nullptr;  // Elements on their way to a stage.
};

Ops variables_holding(Builder& b, Ops values) {
  for (Op*& value : values) value = b.var_holding(value);
  return values;
}

Ops load_all(Builder& b, Ops variables) {
  for (Op*& variable : variables) variable = b.load(variable);
  return variables;
}

void store_all(Builder& b, const Ops& variables, const Ops& values) {
  for (size_t i = 0; i < values.size(); ++i) b.store(variables[i], values[i]);
}

void multiply(Builder& b, const Ops& lefts, const Ops& rights, Ops& sums) {
  auto sum = sums.begin();
  for (Op* left : lefts) {
    for (Op* two : rights) {
      for (Op* right : {b.shuffle({two}, {0, 1, 2, 3}), b.shuffle({two}, {4, 5, 6, 7})}) {
        *sum = b.make(Kind::MatrixFma, (*sum)->type, {left, right, *sum});
        ++sum;
      }
    }
  }
}

// Returns the warp's fragments of sums, row by row.
Ops accumulate(const Tile& tile, const Operand& left, const Operand& right) {
  Builder& b = tile.b;
  const int stages = tile.tiling.stages;
  const auto fill = [&](Op* stage, Op* slab, int part) {
    left.fill(stage, slab, part);
    right.fill(stage, slab, part);
    if (part == Operand::kParts - 1) b.make(Kind::CommitCopies, {}, {});
  };
  const auto await_all_but = [&](int batches) {
    b.make(Kind::AwaitCopies, {}, {}, {.count = batches});
    b.make(Kind::Barrier, {}, {});
  };

  b.loop(b.index(stages - 1), Mode::Serial, [&](Op* slab) {
    for (int part = 0; part < Operand::kParts; ++part) fill(slab, slab, part);
  });
  await_all_but(stages - 2);
  const Ops next_lefts = variables_holding(b, left.read(b.index(0), 0));
  const Ops next_rights = variables_holding(b, right.read(b.index(0), 0));
  const Ops totals =
      variables_holding(b, Ops(2 * next_lefts.size() * next_rights.size(), b.real(value_type(DType::F32, 4), 0)));
  Op* current = b.var_holding(b.integer(value_type(DType::I32), 0));

  b.loop(tile.slabs(), Mode::Serial, [&](Op* slab) {
    Op* stage = b.assume(b.cast(b.load(current), DType::Index), {0, stages - 1});
    Op* next = b.select(b.eq(stage, b.index(stages - 1)), b.index(0), b.min(b.add(stage, 1), b.index(stages - 1)));
    // Every warp read the last of this one before the latest barrier.
    Op* vacant = b.select(b.eq(stage, b.index(0)), b.index(stages - 1), b.max(b.add(stage, -1), b.index(0)));
    Ops sums = load_all(b, totals);
    Ops lefts = load_all(b, next_lefts);
    Ops rights = load_all(b, next_rights);
    for (int step = 0; step < kSteps; ++step) {
      const bool is_last = step == kSteps - 1;
      if (is_last) await_all_but(stages - 2);
      Ops later_lefts = left.read(is_last ? next : stage, (step + 1) % kSteps);
      Ops later_rights = right.read(is_last ? next : stage, (step + 1) % kSteps);
      if (!is_last) fill(vacant, b.add(slab, stages - 1), step);
      multiply(b, std::exchange(lefts, std::move(later_lefts)), std::exchange(rights, std::move(later_rights)), sums);
    }
    store_all(b, totals, sums);
    store_all(b, next_lefts, lefts);
    store_all(b, next_rights, rights);
    b.store(current, b.cast(next, DType::I32));
  });
  await_all_but(0);
  left.release();
  right.release();
  return load_all(b, totals);
}

// The sums pass through shared memory, so that neighbouring threads finish neighbouring columns.
void finish(const Tile& tile, const Span& rows, const Span& columns, const Ops& sums) {
  constexpr int kLanes = 4;
  Builder& b = tile.b;
  const int64_t pitch = columns.size + kChunk;  // Puts the rows of a matrix in different banks.
  Op* results = b.alloc(DType::F32, {b.index(rows.size * pitch)}, {.space = Space::Shared});
  Op* first = b.add(b.mul(b.add(rows.warp_origin, b.floor_div(tile.lane(), 4)), pitch),
                    b.add(columns.warp_origin, b.mul(b.mod(tile.lane(), 4), 2)));
  auto sum = sums.begin();
  for (int row = 0; row < rows.warp_size; row += kFragment) {
    for (int column = 0; column < columns.warp_size; column += kChunk, ++sum) {
      for (const int matrix : {0, 1}) {
        b.make(Kind::StoreLanes, {},
               {results, b.shuffle({*sum}, {2 * matrix, 2 * matrix + 1}),
                b.add(first, (row + kChunk * matrix) * pitch + column)},
               {.flags = kAligned});
      }
    }
  }
  b.make(Kind::Barrier, {}, {});

  const int threads_per_row = columns.size / kLanes;
  const int rows_per_pass = tile.tiling.threads() / threads_per_row;
  Op* own_column = b.mul(b.mod(tile.thread, threads_per_row), kLanes);
  b.loop(b.index(rows.size / rows_per_pass), Mode::Serial, [&](Op* pass) {
    Op* row = b.add(b.floor_div(tile.thread, threads_per_row), b.mul(pass, rows_per_pass));
    const auto finish_one = [&](Op* lane) {
      Op* column = b.add(own_column, lane);
      tile.product.finish(tile.piece, b.add(rows.origin, row), b.add(columns.origin, column),
                          b.load(results, {b.add(b.mul(row, pitch), column)}));
    };
    b.when(b.lt(row, rows.valid),
           [&] { b.loop(clamp(b, b.sub(columns.valid, own_column), kLanes), Mode::Lanes, finish_one, kLanes); });
  });
}

}  // namespace

bool lower_on_tensor_cores(Rewriter& rewriter, const ContractionNest& product, const Target& target) {
  if (!target.has_tensor_cores || !is_half(product.operand_type)) return false;
  Builder& b = rewriter.builder();
  const Placement left = placement_of(b, product, true);
  const Placement right = placement_of(b, product, false);
  const Tiling tiling = choose_tiling(b, product, target, left.copyable && right.copyable);
  remark(b, Verdict::Tiled, product.contract(), "{} x {} per group on tensor cores, {} deep, in {} stages", tiling.rows,
         tiling.columns, kSlab, tiling.stages);
  const auto divides = [&](int size, Op* extent) { return b.eq(b.mod(extent, size), b.index(0)); };
  const bool whole =
      holds(b, b.both(b.both(divides(tiling.rows, product.rows), divides(tiling.columns, product.columns)),
                      b.both(divides(kSlab, product.depth), b.lt(b.index(0), product.depth))));

  Op* down = b.ceil_div(product.rows, tiling.rows);
  Op* across = b.ceil_div(product.columns, tiling.columns);
  Op* per_product = b.mul(down, across);
  const Ops args =
      b.begin(Kind::Launch, {}, {b.mul(per_product, product.pieces())}, {.count = tiling.threads()})->body().args;
  const Tile tile{b, product, tiling, whole, product.piece(b.floor_div(args[0], per_product)), args[1]};

  const auto [tile_row, tile_column] = place_in_bands(b, b.mod(args[0], per_product), down, across, kBand);
  const auto span = [&](Op* extent, int size, int warp_size, Op* tile_number, Op* warp_number) {
    Op* origin = b.mul(tile_number, size);
    return Span{size, warp_size, origin, whole ? b.index(size) : clamp(b, b.sub(extent, origin), size),
                b.mul(warp_number, warp_size)};
  };
  Op* warp = b.floor_div(tile.thread, kWarp);
  const int warps_down = tiling.rows / tiling.warp_rows;
  const Span rows = span(product.rows, tiling.rows, tiling.warp_rows, tile_row, b.mod(warp, warps_down));
  const Span columns =
      span(product.columns, tiling.columns, tiling.warp_columns, tile_column, b.floor_div(warp, warps_down));

  const Operand left_operand(tile, true, left, rows);
  const Operand right_operand(tile, false, right, columns);
  finish(tile, rows, columns, accumulate(tile, left_operand, right_operand));
  b.end();
  return true;
}

}  // namespace tilery::transform
