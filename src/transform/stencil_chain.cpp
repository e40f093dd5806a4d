#include "transform/stencil_chain.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "ir/fold.h"
#include "transform/loops.h"

namespace tilery::transform {

using namespace ir;

namespace {

constexpr size_t kMostCoordinates = 3;
constexpr size_t kMostStages = 64;
// By the number of coordinates: beyond these, tiles that fit a cache would be mostly overlap.
constexpr int64_t kWidestHalo[kMostCoordinates + 1] = {0, 256, 48, 8};

bool is_within(const Op* op, const Op* statement) {
  return std::ranges::any_of(statement->regions, [&](const Block* region) { return inside(op, *region); });
}

// What a statement writes, other than its own variables and arrays.
Ops written_by(Op* statement) {
  Ops arrays;
  any_op(statement, [&](Op* op) {
    if (op->has(kWrites) && !is_within(array_of(op), statement) && std::ranges::count(arrays, array_of(op)) == 0)
      arrays.push_back(array_of(op));
    return false;
  });
  return arrays;
}

void widen(Margins& hull, const Margins& other) {
  if (hull.empty()) hull = other;
  for (size_t k = 0; k < other.size(); ++k)
    hull[k] = {std::min(hull[k].low, other[k].low), std::max(hull[k].high, other[k].high)};
}

Margins shifted(Margins margins, const Margins& by, int64_t sign) {
  for (size_t k = 0; k < margins.size(); ++k)
    margins[k] = {margins[k].low + sign * by[k].low, margins[k].high + sign * by[k].high};
  return margins;
}

class ChainFinder {
 public:
  ChainFinder(const Function& function, const Block& block) : function_(function) {
    for (Op* statement : block.ops) {
      any_op(statement, [&](const Op* op) {
        if (!op->operands.empty() && op->operands[0]->is(Kind::Alloc)) last_user_[op->operands[0]] = statement;
        return false;
      });
    }
  }

  bool tracks(const Op* array) const { return position_of(array) < chain_.arrays.size(); }

  // Makes an array part of the grid.
  bool track(Op* array) {
    if (tracks(array)) return true;
    if (array->is(Kind::Var) || array->attrs.group != 0 || array->flag(kSelfOverlap | kByteStrides | kScheduled) ||
        !std::ranges::all_of(array->operands, &Op::invariant))
      return false;
    GridArray grid{array, std::vector<size_t>(shape_of(array).size())};
    std::iota(grid.order.begin(), grid.order.end(), 0);
    std::ranges::sort(grid.order, {}, [&](size_t axis) {
      const auto stride = hint(*function_.context, strides_of(array)[axis]);
      return std::pair(stride ? -std::abs(stride->real()) : 0.0, axis);
    });
    std::ranges::copy_if(grid.order, std::back_inserter(grid.coordinates),
                         [&](size_t axis) { return !is_small(shape_of(array)[axis]); });
    const size_t rank = grid.coordinates.size();
    if (rank == 0 || rank > kMostCoordinates || (!chain_.arrays.empty() && rank != chain_.rank())) return false;
    chain_.window.resize(rank);
    chain_.arrays.push_back(std::move(grid));
    return true;
  }

  // False if the statement can be no part of the chain. What it writes must be tracked.
  bool append(Op* statement) {
    if (statement->has(kPure | kDeclares)) {
      chain_.statements.push_back(statement);
      return !statement->is(Kind::Var);
    }
    if (statement->is(Kind::Load)) {
      chain_.statements.push_back(statement);
      return !tracks(array_of(statement));
    }
    GridStage stage{statement};
    if (chain_.stages.size() == kMostStages || !place(stage) || !find_touches(stage)) return false;
    chain_.statements.push_back(statement);
    chain_.stages.push_back(std::move(stage));
    return true;
  }

  // Works backwards from the tile itself to what each stage must provide.
  std::optional<StencilChain> finish() const {
    StencilChain chain = chain_;
    while (!chain.stages.empty() && chain.statements.back() != chain.stages.back().statement)
      chain.statements.pop_back();
    if (chain.stages.empty()) return std::nullopt;
    classify(chain);
    const Margins tile(chain.rank());
    std::vector<Margins> needs(chain.arrays.size());
    for (size_t k = 0; k < needs.size(); ++k) {
      if (chain.arrays[k].direct || chain.arrays[k].copied_out) needs[k] = tile;
    }
    for (auto stage = chain.stages.rbegin(); stage != chain.stages.rend(); ++stage) {
      for (const GridStage::Touch& touch : stage->touches) {
        stage->direct |= touch.writes && chain.arrays[touch.array].direct;
        if (touch.writes) widen(stage->runs, shifted(needs[touch.array], touch.offsets, -1));
      }
      for (const GridStage::Touch& touch : stage->touches) {
        const Margins reached = shifted(stage->runs, touch.offsets, 1);
        widen(chain.window, reached);
        if (touch.reads) widen(needs[touch.array], reached);
      }
    }
    chain.growth = tile;
    for (size_t k = 0; k < needs.size(); ++k) {
      GridArray& grid = chain.arrays[k];
      grid.copied_in = !grid.direct && std::ranges::count(chain.statements, grid.array) == 0;
      if (grid.copied_in) widen(chain.growth, needs[k]);
    }
    const auto too_wide = [&](const Margin& margin) { return margin.high - margin.low > kWidestHalo[chain.rank()]; };
    return std::ranges::any_of(chain.window, too_wide) ? std::nullopt : std::optional(std::move(chain));
  }

 private:
  size_t position_of(const Op* array) const {
    return std::ranges::find(chain_.arrays, array, &GridArray::array) - chain_.arrays.begin();
  }

  Linear coordinate_of(const Op* access, size_t k) const {
    return linear_form(subscripts_of(access)[chain_.arrays[position_of(array_of(access))].coordinates[k]]);
  }

  // Finds the loops along the coordinates, from the first write. Any other loop must be short.
  bool place(GridStage& stage) const {
    Op* statement = stage.statement;
    const Op* write = nullptr;
    const bool unfit = any_op(statement, [&](const Op* op) {
      if (!write && op->has(kWrites) && !is_within(array_of(op), statement)) write = op;
      return op->has(kFails | kEffect) || op->flag(kAtomic | kScheduled) || op->is(Kind::Contract) ||
             op->is(Kind::Sort);
    });
    if (unfit || !write) return false;
    int depth = 0;
    for (size_t k = 0; k < chain_.rank(); ++k) {
      Linear origin = coordinate_of(write, k);
      Op* loop = nullptr;
      for (const auto& [atom, factor] : origin.terms) {
        if (!is_within(atom, statement)) continue;
        if (loop || !atom->is(Kind::None) || factor != 1 || atom->parent->depth <= depth) return false;
        loop = atom->parent->owner;
        depth = atom->parent->depth;
        if (!is_parallel_loop(loop) || !loop->operands[0]->invariant() || !accumulators_of(loop).empty()) return false;
      }
      stage.loops.push_back(loop);
      stage.origins.push_back(loop ? origin.without(loop->body().args[0]) : origin);
    }
    return !any_op(statement, [&](const Op* op) {
      return op->is(Kind::For) && !is_small(op->operands[0]) && std::ranges::count(stage.loops, op) == 0;
    });
  }

  bool find_touches(GridStage& stage) const {
    return !any_op(stage.statement, [&](const Op* op) {
      if (!is_access(op) || !tracks(array_of(op))) return false;
      GridStage::Touch touch{position_of(array_of(op)), {}, op->has(kReads), op->has(kWrites)};
      for (size_t k = 0; k < chain_.rank(); ++k) {
        Linear offset = coordinate_of(op, k).add(stage.origins[k], -1);
        if (const Op* loop = stage.loops[k]) {
          if (!inside(op, loop->body())) return true;
          offset.add(linear_form(loop->body().args[0]), -1);
        }
        const Range range = range_of(offset);
        const int64_t widest = kWidestHalo[chain_.rank()];
        if (range.low < -widest || range.high > widest || (touch.writes && range.low != range.high)) return true;
        touch.offsets.push_back({range.low, range.high});
      }
      stage.touches.push_back(std::move(touch));
      return false;
    });
  }

  void classify(StencilChain& chain) const {
    const auto at_point = [](const GridStage::Touch& touch) {
      return std::ranges::all_of(touch.offsets,
                                 [](const Margin& offset) { return offset.low == 0 && offset.high == 0; });
    };
    for (GridArray& grid : chain.arrays) grid.first_stage = chain.stages.size();
    for (size_t number = 0; number < chain.stages.size(); ++number) {
      const GridStage& stage = chain.stages[number];
      const Ops written = written_by(stage.statement);
      for (const GridStage::Touch& touch : stage.touches) {
        GridArray& grid = chain.arrays[touch.array];
        grid.direct &= written == Ops{grid.array} && at_point(touch);
        grid.first_stage = std::min(grid.first_stage, number);
        grid.last_stage = number;
      }
    }
    for (GridArray& grid : chain.arrays) {
      const auto in_chain = [&](const Op* op) { return std::ranges::count(chain.statements, op) > 0; };
      const bool outlives = !in_chain(grid.array) || !in_chain(last_user_.at(grid.array));
      grid.direct &= outlives;
      grid.copied_out = outlives && !grid.direct;
    }
  }

  const Function& function_;
  std::unordered_map<const Op*, Op*> last_user_;  // Of each local array, among the block's statements.
  StencilChain chain_;
};

}  // namespace

std::optional<StencilChain> chain_from(const Function& function, std::span<Op* const> statements) {
  ChainFinder finder(function, *statements[0]->parent);
  std::optional<StencilChain> longest;
  for (auto statement = statements.begin(); statement != statements.end(); ++statement) {
    const Ops written = written_by(*statement);
    // Earlier statements read these as they stood, which other tiles would spoil.
    const auto read_before = [&](Op* earlier) {
      return any_op(earlier, [&](const Op* op) {
        return op->has(kReads) && std::ranges::count(written, array_of(op)) > 0 && !finder.tracks(array_of(op));
      });
    };
    if (std::any_of(statements.begin(), statement, read_before)) break;
    if (!std::ranges::all_of(written, [&](Op* array) { return finder.track(array); }) || !finder.append(*statement))
      break;
    if (written.empty()) continue;
    std::optional<StencilChain> chain = finder.finish();
    if (!chain || std::ranges::any_of(chain->arrays, &GridArray::copied_in)) break;
    const auto is_kept = [](const GridArray& grid) { return !grid.direct && !grid.copied_out; };
    if (std::ranges::any_of(chain->arrays, is_kept)) longest = std::move(chain);
  }
  return longest;
}

std::optional<StencilChain> chain_in(const Function& function, const Op* time_loop) {
  ChainFinder finder(function, time_loop->body());
  const Ops& statements = time_loop->body().ops;
  for (Op* statement : statements) {
    if (!std::ranges::all_of(written_by(statement), [&](Op* array) { return finder.track(array); }))
      return std::nullopt;
  }
  if (!std::ranges::all_of(statements, [&](Op* statement) { return finder.append(statement); })) return std::nullopt;
  return finder.finish();
}

}  // namespace tilery::transform
