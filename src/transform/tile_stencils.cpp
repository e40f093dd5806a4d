// Runs a chain of stencils tile by tile. Neighbouring tiles overlap, and each computes its overlap for itself, so they
// are independent and their temporaries never leave the cache.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "ir/choices.h"
#include "ir/remarks.h"
#include "transform/device_kernel.h"
#include "transform/lane_access.h"
#include "transform/loops.h"
#include "transform/passes.h"
#include "transform/stencil_chain.h"

namespace tilery::transform {

using namespace ir;

namespace {

constexpr int64_t kFewestRounds = 4;  // Fewer do not repay copying the arrays in and out.

// The elements of an array at one point of the grid.
int64_t elements_per_point(const GridArray& grid) {
  int64_t count = 1;
  for (const Op* extent : shape_of(grid.array)) count *= is_small(extent) ? extent->attrs.bits : 1;
  return count;
}

// An array's shape in memory order, with `sides` along the coordinates.
std::vector<int64_t> local_shape(const GridArray& grid, const std::vector<int64_t>& sides) {
  std::vector<int64_t> shape;
  auto side = sides.begin();
  for (const size_t axis : grid.order) {
    const Op* extent = shape_of(grid.array)[axis];
    shape.push_back(is_small(extent) ? extent->attrs.bits : *side++);
  }
  return shape;
}

// For each array that is not direct, the first that has the same local buffer.
std::vector<size_t> share_buffers(const StencilChain& chain) {
  const std::vector<int64_t> sides(chain.rank(), -1);
  std::vector<size_t> owners(chain.arrays.size());
  std::vector<size_t> busy_until(owners.size(), chain.stages.size());
  for (size_t k = 0; k < owners.size(); ++k) {
    const GridArray& grid = chain.arrays[k];
    owners[k] = k;
    if (grid.direct || grid.copied_in || grid.copied_out) continue;
    for (size_t other = 0; other < k && owners[k] == k; ++other) {
      const GridArray& earlier = chain.arrays[other];
      if (busy_until[other] < grid.first_stage && earlier.array->dtype() == grid.array->dtype() &&
          local_shape(earlier, sides) == local_shape(grid, sides))
        owners[k] = other;
    }
    busy_until[owners[k]] = grid.last_stage;
  }
  return owners;
}

// For each array, a column that is to start a cache line, so that most of a stage's loads are aligned when its store
// is.
std::vector<int64_t> aligned_columns(const StencilChain& chain) {
  std::vector<std::optional<int64_t>> columns(chain.arrays.size());
  for (const GridStage& stage : chain.stages) {
    std::vector<int64_t> votes{0};
    for (const GridStage::Touch& touch : stage.touches) {
      if (chain.arrays[touch.array].copied_in) columns[touch.array] = columns[touch.array].value_or(0);
      if (columns[touch.array]) votes.insert(votes.begin(), *columns[touch.array] - touch.offsets.back().low);
    }
    const int64_t best = std::ranges::max(votes, {}, [&](int64_t vote) { return std::ranges::count(votes, vote); });
    for (const GridStage::Touch& touch : stage.touches) {
      if (touch.writes) columns[touch.array] = columns[touch.array].value_or(best + touch.offsets.back().low);
    }
  }
  std::vector<int64_t> settled;
  for (const std::optional<int64_t>& column : columns) settled.push_back(column.value_or(0));
  return settled;
}

class StencilTiler : public Rewriter {
 public:
  StencilTiler(const Function& function, const Target& target) : Rewriter(function), target_(target) {}

 private:
  struct Span {
    Op* begin;
    Op* end;
  };
  using Box = std::vector<Span>;

  Op* rewrite(Op* old) override {
    if (chain_) return rewrite_in_tile(old);
    if (const auto done = done_.find(old); done != done_.end()) return done->second;
    const bool is_time_loop = old->is(Kind::For) && old->attrs.mode == Mode::Serial && !old->flag(kScheduled);
    if ((!is_time_loop && !old->is(Kind::Alloc)) || !reached_by_host(old) || declined_.contains(old)) return copy(old);
    const Ops& statements = old->parent->ops;
    const std::optional<StencilChain> chain =
        is_time_loop ? chain_in(old_function, old)
                     : chain_from(old_function, {std::ranges::find(statements, old), statements.end()});
    if (!chain) return copy(old);
    if (!plan(*chain, is_time_loop ? old : nullptr)) {
      declined_.insert(chain->statements.begin(), chain->statements.end());
      return copy(old);
    }
    is_time_loop ? tile_in_time(*chain, old) : tile_once(*chain);
    return done_[old];
  }

  Op* rewrite_in_tile(Op* old) {
    if (const auto clipped = clipped_.find(old); clipped != clipped_.end()) {
      const auto [begin, end] = clipped->second;
      if (target_.is_device()) return inline_block(old->body(), {begin}), nullptr;
      b.loop(b.sub(end, begin), Mode::Parallel, [&](Op* i) { inline_block(old->body(), {b.add(begin, i)}); });
      return nullptr;
    }
    const auto local = locals_.find(is_access(old) ? array_of(old) : old);
    if (local == locals_.end()) return copy(old);
    if (!is_access(old)) return nullptr;
    const Ops subscripts = in_window(*local->second.grid, map(subscripts_of(old)));
    Ops operands{local->second.buffer};
    if (old->has(kWrites)) operands.push_back(map(stored_value(old)));
    operands.insert(operands.end(), subscripts.begin(), subscripts.end());
    return b.make(old->kind, old->type, operands, old->attrs);
  }

  Ops in_window(const GridArray& grid, Ops subscripts) {
    for (size_t k = 0; k < corner_.size(); ++k)
      subscripts[grid.coordinates[k]] = b.sub(subscripts[grid.coordinates[k]], corner_[k]);
    Op*& column = subscripts[grid.coordinates.back()];
    const int64_t first = window_along(*chain_, corner_.size() - 1).low - aligned_[&grid - chain_->arrays.data()];
    if (!target_.is_device()) column = b.add(column, line_ + (first & (line_ - 1)));
    Ops ordered;
    for (const size_t axis : grid.order) ordered.push_back(subscripts[axis]);
    return ordered;
  }

  // Settles the window's sides and the rounds in a tile. False if tiles would not pay.
  bool plan(const StencilChain& chain, const Op* time_loop) {
    const size_t rank = chain.rank();
    owners_ = share_buffers(chain);
    aligned_ = aligned_columns(chain);
    int64_t point_bytes = 0;
    int widest = 1;
    extents_.assign(rank, b.index(0));
    for (size_t k = 0; k < chain.arrays.size(); ++k) {
      const GridArray& grid = chain.arrays[k];
      widest = std::max(widest, bytes_of(grid.array->dtype()));
      if (!grid.direct && owners_[k] == k) point_bytes += elements_per_point(grid) * bytes_of(grid.array->dtype());
      for (size_t axis = 0; axis < rank && (grid.direct || grid.copied_out); ++axis)
        extents_[axis] = b.max(extents_[axis], map(shape_of(grid.array)[grid.coordinates[axis]]));
    }
    if (point_bytes == 0 || !b.product(extents_)->invariant()) return false;
    if (time_loop && !holds(b, b.le(b.index(kFewestRounds), map(time_loop->operands[0])))) return false;
    if (time_loop && !sweeps_grid(chain)) return false;
    const Op* about = time_loop ? time_loop : chain.stages.back().statement;
    if (!(target_.is_device() ? fit_shared_memory(about, point_bytes) : fit_cache(about, point_bytes, widest)))
      return false;

    rounds_ = time_loop ? 32 : 1;
    while (rounds_ > kFewestRounds && overlap(chain) > 1.5) rounds_ /= 2;
    if (overlap(chain) > (target_.is_device() ? 3 : 2)) return false;
    if (time_loop) {
      rounds_ = choose(b, about, "stencil_rounds", rounds_, {std::max(rounds_ / 2, kFewestRounds), 2 * rounds_},
                       "more would make the tiles mostly overlap");
    }
    if (!std::isfinite(overlap(chain))) return false;
    remark(b, Verdict::Tiled, about, "{} statements run together in overlapping tiles of {}{}", chain.stages.size(),
           fmt::join(sides_, " x "), time_loop ? fmt::format(", {} rounds at a time", rounds_) : "");
    return true;
  }

  // Whether a round covers much of the arrays. Tiles copy all of them, which a walk from row to row would never repay.
  bool sweeps_grid(const StencilChain& chain) {
    constexpr int64_t kLeastShare = 4;
    Op* most = b.index(0);
    for (const GridStage& stage : chain.stages) {
      Op* points = b.index(1);
      for (const Op* loop : stage.loops) points = loop ? b.mul(points, map(loop->operands[0])) : points;
      most = b.max(most, points);
    }
    return holds(b, b.le(b.floor_div(b.product(extents_), kLeastShare), most));
  }

  bool fit_cache(const Op* about, int64_t point_bytes, int widest) {
    const size_t rank = extents_.size();
    const bool large = holds(b, b.lt(b.index(2 * target_.cores * target_.l2_bytes / point_bytes), b.product(extents_)));
    if (!choose_whether(
            b, about, "stencil_tiles", large,
            large ? "the arrays outgrow the threads' own caches" : "the arrays stay in the threads' own caches anyway"))
      return false;
    const int64_t room = rank == 1 ? target_.l1_bytes * 3 / 4 : target_.l2_bytes * 3 / 4;
    const int64_t points =
        choose(b, about, "stencil_tile_bytes", room, {room / 3, room * 2 / 3, room * 4 / 3, room * 2},
               "a tile's temporaries take three quarters of a core's cache") /
        point_bytes;
    line_ = kCacheLine / widest;
    const int64_t row = rank == 1 ? points / line_ * line_
                                  : choose(b, about, "stencil_row_bytes", rank == 2 ? 2048 : 1024,
                                           {512, 1024, 2048, 4096}, "rows are long enough for the prefetcher") /
                                        widest;
    // An odd number of lines keeps the rows of a window in different cache sets.
    sides_.assign(rank, rank == 3 ? static_cast<int64_t>(std::sqrt(points / row)) : points / std::max<int64_t>(row, 1));
    sides_.back() = row + line_;
    return true;
  }

  // In three dimensions, a window this small would be mostly overlap.
  bool fit_shared_memory(const Op* about, int64_t point_bytes) {
    const int64_t most = shared_for_arrays(target_);
    if (extents_.size() > 2 ||
        !choose_whether(b, about, "stencil_tiles",
                        holds(b, b.lt(b.index(target_.cores * most / point_bytes), b.product(extents_))),
                        "it pays if every multiprocessor gets a tile"))
      return false;
    const int64_t points = choose(b, about, "stencil_tile_bytes", most, {most / 2, most * 3 / 4},
                                  "two groups' tiles fit a multiprocessor") /
                           point_bytes;
    const auto side = extents_.size() == 1 ? points : static_cast<int64_t>(std::sqrt(points)) + kWarp - 1;
    const int64_t row = std::max<int64_t>(side / kWarp * kWarp, kWarp);
    line_ = 1;
    sides_.assign(extents_.size(), points / row);
    sides_.back() = row;
    strip_ = choose(b, about, "stencil_strip", 8, {1, 2, 4, 16}, "its rows share most of their loads");
    return row <= points;
  }

  Margin window_along(const StencilChain& chain, size_t k) const {
    return {chain.window[k].low + (rounds_ - 1) * chain.growth[k].low,
            chain.window[k].high + (rounds_ - 1) * chain.growth[k].high};
  }

  // The most of a coordinate that one tile can produce.
  int64_t capacity(const StencilChain& chain, size_t k) const {
    const Margin window = window_along(chain, k);
    const int64_t step = k + 1 == chain.rank() ? line_ : 1;
    return (sides_[k] - (window.high - window.low)) / step * step;
  }

  // A window's size over its tile's.
  double overlap(const StencilChain& chain) const {
    double ratio = 1;
    for (size_t k = 0; k < chain.rank(); ++k) {
      if (capacity(chain, k) <= 0) return std::numeric_limits<double>::infinity();
      ratio *= static_cast<double>(sides_[k]) / static_cast<double>(capacity(chain, k));
    }
    return ratio;
  }

  void tile_once(const StencilChain& chain) {
    for (Op* op : chain.statements) {
      const auto grid = std::ranges::find(chain.arrays, op, &GridArray::array);
      const bool stays =
          grid == chain.arrays.end() ? op->is(Kind::Load) || op->has(kDeclares) : grid->direct || grid->copied_out;
      if (op->has(kPure)) continue;
      const Origin origin(b, op);
      bind(op, done_[op] = stays ? copy(op) : nullptr);
    }
    each_tile(chain, {}, [&] {
      for (const GridStage& stage : chain.stages) run_stage(stage, b.index(0));
    });
  }

  void tile_in_time(const StencilChain& chain, const Op* loop) {
    Op* steps = map(loop->operands[0]);
    Op* groups = b.ceil_div(steps, rounds_);
    Op* per_group = b.ceil_div(steps, b.max(groups, b.index(1)));
    b.loop(groups, Mode::Serial, [&](Op* group) {
      Op* first = b.mul(group, per_group);
      Op* count = b.min(per_group, b.sub(steps, first));
      each_tile(chain, snapshots_of(chain), [&] {
        b.loop(count, Mode::Serial, [&](Op* round) {
          start_block(loop->body(), {b.add(first, round)});
          auto stage = chain.stages.begin();
          for (Op* op : chain.statements) {
            if (op == stage->statement) {
              run_stage(*stage++, b.sub(b.add(count, -1), round));
            } else if (!op->has(kPure)) {
              emit(op);
            }
          }
        });
      });
    });
  }

  // Tiles read their overlap from these, since their neighbours overwrite the arrays themselves.
  Ops snapshots_of(const StencilChain& chain) {
    Ops snapshots;
    for (const GridArray& grid : chain.arrays) {
      Op*& snapshot = snapshots.emplace_back();
      if (!grid.copied_in) continue;
      Ops shape;
      for (const size_t axis : grid.order) shape.push_back(map(shape_of(grid.array)[axis]));
      snapshot = b.alloc(grid.array->dtype(), shape);
      b.loops(shape, Mode::Parallel,
              [&](const Ops& at) { b.store(snapshot, b.load(map(grid.array), by_axis(grid, at)), at); });
    }
    return snapshots;
  }

  static Ops by_axis(const GridArray& grid, const Ops& ordered) {
    Ops subscripts(ordered.size());
    for (size_t k = 0; k < ordered.size(); ++k) subscripts[grid.order[k]] = ordered[k];
    return subscripts;
  }

  void each_tile(const StencilChain& chain, const Ops& snapshots, const std::function<void()>& body) {
    Ops counts;
    Ops lengths;
    for (size_t k = 0; k < chain.rank(); ++k) {
      // Tiles of equal size share out evenly.
      const int64_t most = capacity(chain, k);
      const int64_t step = k + 1 == chain.rank() ? line_ : 1;
      Op* even = b.ceil_div(extents_[k], b.max(b.ceil_div(extents_[k], most), b.index(1)));
      lengths.push_back(b.max(b.min(b.mul(b.ceil_div(even, step), step), b.index(most)), b.index(1)));
      counts.push_back(b.ceil_div(extents_[k], lengths.back()));
    }
    b.loops(counts, Mode::Parallel, [&](const Ops& number) {
      chain_ = &chain;
      Box window;
      for (size_t k = 0; k < chain.rank(); ++k) {
        Op* begin = b.mul(number[k], lengths[k]);
        tile_.push_back({begin, b.add(begin, lengths[k])});
        window.push_back({b.add(begin, window_along(chain, k).low), b.add(tile_[k].end, window_along(chain, k).high)});
        corner_.push_back(window[k].begin);
      }
      allocate_locals();
      for (size_t k = 0; k < snapshots.size(); ++k) {
        const GridArray& grid = chain.arrays[k];
        if (!grid.copied_in) continue;
        each_element(grid, window, [&](const Ops& at) {
          b.store(locals_.at(grid.array).buffer, b.load(snapshots[k], at), in_window(grid, by_axis(grid, at)));
        });
      }
      body();
      for (const GridArray& grid : chain.arrays) {
        if (!grid.copied_out) continue;
        each_element(grid, tile_, [&](const Ops& at) {
          const Ops subscripts = by_axis(grid, at);
          b.store(map(grid.array), b.load(locals_.at(grid.array).buffer, in_window(grid, subscripts)), subscripts);
        });
      }
      chain_ = nullptr;
    });
    tile_.clear(), corner_.clear(), locals_.clear(), clipped_.clear();
  }

  void allocate_locals() {
    std::vector<int64_t> padded = sides_;
    // For alignment, and for stages that run on to the ends of cache lines.
    if (!target_.is_device()) padded.back() += 4 * line_;
    for (size_t k = 0; k < chain_->arrays.size(); ++k) {
      const GridArray& grid = chain_->arrays[k];
      if (grid.direct) continue;
      Ops shape;
      for (const int64_t extent : local_shape(grid, padded)) shape.push_back(b.index(extent));
      Op* buffer =
          owners_[k] == k ? b.alloc(grid.array->dtype(), shape) : locals_.at(chain_->arrays[owners_[k]].array).buffer;
      locals_[grid.array] = {&grid, buffer};
    }
  }

  Span clip(Op* begin, Op* end, Op* extent) { return {b.max(begin, b.index(0)), b.min(end, extent)}; }

  // Visits an array's elements within a box, with subscripts in memory order.
  void each_element(const GridArray& grid, const Box& box, const std::function<void(const Ops&)>& visit) {
    Ops begins;
    Ops lengths;
    auto span = box.begin();
    for (const size_t axis : grid.order) {
      Op* extent = map(shape_of(grid.array)[axis]);
      Span range{b.index(0), extent};
      if (!is_small(shape_of(grid.array)[axis])) range = clip(span->begin, span->end, extent), ++span;
      begins.push_back(range.begin);
      lengths.push_back(b.sub(range.end, range.begin));
    }
    if (target_.is_device()) return share_among_threads(begins, lengths, local_shape(grid, sides_), visit);
    b.loops(lengths, Mode::Parallel, [&](Ops at) {
      for (size_t k = 0; k < at.size(); ++k) at[k] = b.add(at[k], begins[k]);
      visit(at);
    });
  }

  // Constant extents spare a device's threads their divisions. Each takes a strip of rows, whose loads overlap.
  void share_among_threads(const Ops& begins, const Ops& lengths, const std::vector<int64_t>& most,
                           const std::function<void(const Ops&)>& visit) {
    const int64_t strip = most.size() > 1 && most[0] >= 2 * strip_ ? strip_ : 1;
    Ops extents;
    for (const int64_t extent : most) extents.push_back(b.index(extent));
    if (strip > 1) extents[0] = b.ceil_div(extents[0], strip);
    b.loops(extents, Mode::Parallel, [&](Ops at) {
      if (strip > 1) at[0] = b.mul(at[0], strip);
      Op* exists = b.boolean(true);
      Ops left;
      for (size_t k = 0; k < at.size(); ++k) {
        left.push_back(b.sub(b.max(b.min(lengths[k], b.index(most[k])), b.index(0)), at[k]));
        exists = b.both(exists, b.lt(b.index(0), left[k]));
        at[k] = b.add(at[k], begins[k]);
      }
      const auto row = [&](Op* n) {
        Ops indices = at;
        indices[0] = b.add(at[0], n);
        visit(indices);
      };
      const auto whole = [&] {
        for (int64_t n = 0; n < strip; ++n) row(b.index(n));
      };
      b.when(exists, [&] {
        if (strip == 1) return visit(at);
        b.when(b.le(b.index(strip), left[0]), whole, [&] { b.loop(left[0], Mode::Serial, row); });
      });
    });
  }

  // Runs the part of a stage that the tile needs, with this many rounds still to come.
  void run_stage(const GridStage& stage, Op* later_rounds) {
    if (stage.runs.empty()) return;
    Op* any = b.boolean(true);
    for (size_t k = 0; k < chain_->rank(); ++k) {
      const Margin growth = stage.direct ? Margin{} : chain_->growth[k];
      Op* before = b.add(b.mul(later_rounds, growth.low), stage.runs[k].low);
      Op* after = b.add(b.mul(later_rounds, growth.high), stage.runs[k].high);
      const Op* loop = stage.loops[k];
      if (loop && !stage.direct && k + 1 == chain_->rank()) {
        // Whole lines are quicker. What this adds is wrong, but nothing needs it.
        const GridStage::Touch& write = *std::ranges::find_if(stage.touches, &GridStage::Touch::writes);
        const int64_t column = aligned_[write.array];
        before = b.sub(before, b.mod(b.add(before, -column), line_));
        after = b.add(after, b.mod(b.sub(b.index(column), after), line_));
      }
      Op* origin = map(stage.origins[k]);
      const Span span = clip(b.sub(b.add(tile_[k].begin, before), origin), b.sub(b.add(tile_[k].end, after), origin),
                             loop ? map(loop->operands[0]) : b.index(1));
      any = b.both(any, b.lt(span.begin, span.end));
      if (loop) clipped_[loop] = span;
    }
    b.when(any, [&] { target_.is_device() ? run_on_threads(stage) : emit(stage.statement); });
  }

  void run_on_threads(const GridStage& stage) {
    Ops loops;
    Ops begins;
    Ops lengths;
    std::vector<int64_t> most;
    for (size_t k = 0; k < chain_->rank(); ++k) {
      if (!stage.loops[k]) continue;
      const auto [begin, end] = clipped_.at(stage.loops[k]);
      const Margin growth = chain_->growth[k];
      const int64_t length = capacity(*chain_, k) + stage.runs[k].high - stage.runs[k].low +
                             (stage.direct ? 0 : (rounds_ - 1) * (growth.high - growth.low));
      loops.push_back(stage.loops[k]);
      begins.push_back(begin);
      lengths.push_back(b.sub(end, begin));
      // Whole warps along a row keep to different banks.
      most.push_back(k + 1 == chain_->rank() ? (length + kWarp - 1) / kWarp * kWarp : length);
    }
    share_among_threads(begins, lengths, most, [&](const Ops& at) {
      for (size_t k = 0; k < loops.size(); ++k) clipped_[loops[k]].begin = at[k];
      emit(stage.statement);
    });
  }

  struct Local {
    const GridArray* grid;
    Op* buffer;
  };

  const Target& target_;
  std::unordered_map<const Op*, Op*> done_;  // The values of statements that a chain has taken.
  std::unordered_set<const Op*> declined_;

  // The plan.
  std::vector<size_t> owners_;
  std::vector<int64_t> aligned_;
  Ops extents_;
  std::vector<int64_t> sides_;
  int64_t line_ = 1;  // Elements in a cache line.
  int64_t rounds_ = 1;
  int64_t strip_ = 1;  // The rows that a device's thread takes together.

  // Within a tile.
  const StencilChain* chain_ = nullptr;
  Box tile_;
  Ops corner_;
  std::unordered_map<const Op*, Local> locals_;
  std::unordered_map<const Op*, Span> clipped_;
};

}  // namespace

Function tile_stencils(const Function& function, const Target& target) { return StencilTiler(function, target).run(); }

}  // namespace tilery::transform
