#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ir/choices.h"
#include "ir/fold.h"
#include "ir/remarks.h"
#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

constexpr int kFurthestStatement = 12;

// One loop over a long axis of whole arrays.
bool is_sweep(Op* op) {
  return is_plain_array_loop(op) && op->operands[0]->invariant() && !is_small(op->operands[0]) &&
         Nest(op).loops.size() == 1;
}

// A load under `region` of element [row, column] of an array whose rows are contiguous, or null.
template <class IsColumn>
const Op* matrix_load(const Block& region, const Op* row, IsColumn&& is_column, const Op* array = nullptr) {
  const Op* found = nullptr;
  any_op(region, [&](const Op* op) {
    if (!op->is(Kind::Load) || subscripts_of(op).size() != 2 || (array && array_of(op) != array)) return false;
    const size_t across = subscripts_of(op)[0] == row ? 1 : 0;
    if (subscripts_of(op)[1 - across] == row && is_column(subscripts_of(op)[across]) &&
        is_constant(strides_of(array_of(op))[across], 1))
      found = op;
    return found != nullptr;
  });
  return found;
}

// A Contract is its own accumulator.
std::vector<Accumulator> sums_of(Op* reduction) {
  return reduction->is(Kind::Contract) ? std::vector<Accumulator>{{reduction, Kind::Add}} : accumulators_of(reduction);
}

// A sweep along the rows of a matrix, and a later one whose reductions down its columns can move up into that.
class Pair {
 public:
  Pair(const Function& function, std::span<Op* const> statements)
      : rows(statements.front()), columns(statements.back()), statements_(statements) {
    for (Op* statement : statements) {
      walk(statement, [&](Op* op) {
        if (op->has(kWrites)) writes_.push_back(op);
      });
    }
    std::ranges::copy_if(columns->body().ops, std::back_inserter(reductions),
                         [](const Op* op) { return !op->regions.empty(); });
    const auto can_move = [&](Op* op) {
      return known_equal(function, op->operands[0], rows->operands[0]) && moves(op);
    };
    if (!std::ranges::all_of(reductions, can_move)) return;
    for (const Op* reduction : reductions) {
      const Op* load = matrix_load(reduction->body(), reduction->body().args[0],
                                   [&](const Op* index) { return index == columns->body().args[0]; });
      const auto is_inner_index = [](const Op* index) { return index->is(Kind::None); };
      if (load && matrix_load(rows->body(), rows->body().args[0], is_inner_index, array_of(load)))
        matrix = array_of(load);
    }
  }

  Op* rows;
  Op* columns;
  Ops reductions;
  const Op* matrix = nullptr;                     // Null if they are no such pair.
  Ops leading_loads;                              // What the reductions need of the body around them.
  std::unordered_map<const Op*, Op*> row_values;  // By the load that would fetch one from where the first left it.

 private:
  bool moves(Op* reduction) {
    if (!reduction->is(Kind::Contract) && (!is_parallel_loop(reduction) || accumulators_of(reduction).empty()))
      return false;
    const auto is_plain = [&](const Accumulator& sum) {
      return sums_.insert(sum.var).second && inside(sum.var, columns->body()) && !is_complex(sum.var->dtype()) &&
             !(sum.var->is(Kind::Contract) && sum.var->dtype() == DType::Bool);
    };
    const auto is_known = [&](Op* op) { return is_known_early(op); };
    return std::ranges::all_of(sums_of(reduction), is_plain) &&
           std::ranges::all_of(reduction->body().yields, is_known) &&
           std::ranges::all_of(reduction->body().ops, [&](Op* op) {
             return is_known(op->is(Kind::Update) && array_of(op)->is(Kind::Var) ? stored_value(op) : op);
           });
  }

  // Whether a value is there to be had once the first sweep has been through the row at hand.
  bool is_known_early(Op* op) {
    if (const auto known = early_.find(op); known != early_.end()) return known->second;
    const bool is_own = inside(op, columns->body());
    if (op->is(Kind::None) || (!is_own && std::ranges::count(statements_, op) == 0)) return true;
    const bool early = (op->has(kPure) || (is_own && op->is(Kind::Load) && reads_early(op))) &&
                       std::ranges::all_of(op->operands, [&](Op* operand) { return is_known_early(operand); });
    if (early && op->is(Kind::Load) && op->parent == &columns->body()) leading_loads.push_back(op);
    return early_[op] = early;
  }

  bool reads_early(const Op* load) {
    const auto is_at_index_of = [](const Op* access, const Block& body) {
      return access->parent == &body && std::ranges::equal(subscripts_of(access), body.args);
    };
    return std::ranges::all_of(writes_, [&](const Op* write) {
      if (!may_alias(array_of(write), array_of(load))) return true;
      row_values[load] = write->is(Kind::Store) ? stored_value(write) : nullptr;
      return write->is(Kind::Store) && array_of(write) == array_of(load) && !array_of(load)->flag(kSelfOverlap) &&
             is_at_index_of(write, rows->body()) && load->parent != &columns->body() &&
             is_at_index_of(load, *load->parent);
    });
  }

  std::span<Op* const> statements_;
  Ops writes_;
  std::unordered_set<const Op*> sums_;  // Each may belong to one reduction only.
  std::unordered_map<const Op*, bool> early_;
};

class SweepMerger : public Rewriter {
 public:
  SweepMerger(const Function& function, const Target& target) : Rewriter(function), target_(target) {}

 private:
  Op* rewrite(Op* old) override {
    if (const auto value = row_values_.find(old); value != row_values_.end()) return value->second;
    if (merged_.contains(old)) return combine(old);
    if (!b.context().reorder || !is_sweep(old) || !reached_by_host(old) || has_moved(old)) return copy(old);
    const Ops& statements = old->parent->ops;
    const auto first = std::ranges::find(statements, old);
    int passed = 0;
    for (auto last = first + 1; last != statements.end() && passed < kFurthestStatement; ++last) {
      if (can_fail(*last)) break;  // Later reads may be safe only once it has passed.
      if (!(*last)->has(kPure)) ++passed;
      if (!is_sweep(*last) || has_moved(*last)) continue;
      if (const Pair pair(old_function, {first, last + 1}); pair.matrix && pays(pair)) return merge(pair);
    }
    return copy(old);
  }

  bool has_moved(const Op* sweep) const {
    return std::ranges::any_of(sweep->body().ops, [&](const Op* op) { return merged_.contains(op); });
  }

  bool pays(const Pair& pair) {
    Op* height = map(pair.rows->operands[0]);
    Op* width = map(pair.columns->operands[0]);
    const int64_t bytes = bytes_of(pair.matrix->dtype());
    // A device's team needs a row that keeps its loads busy, and whose sums fit its registers.
    const int64_t least = target_.is_device() ? int64_t{1} << 23 : 4 * target_.l2_bytes / bytes;
    const int64_t narrowest = target_.is_device() ? 1024 / bytes : 0;
    const int64_t widest = target_.is_device() ? 1 << 14 : target_.l2_bytes / 8 / bytes;
    const bool large = holds(b, b.both(b.both(b.le(b.index(least), b.mul(height, width)), b.le(b.index(512), height)),
                                       b.both(b.le(b.index(narrowest), width), b.le(width, b.index(widest)))));
    return choose_whether(
        b, pair.columns, "merge_sweeps", large,
        large ? "the matrix would come from memory twice" : "the matrix is small, or its rows do not suit");
  }

  Op* merge(const Pair& pair) {
    remark(b, Verdict::Fused, pair.columns,
           "its columns are reduced during an earlier statement's sweep along the rows");
    target_.is_device() ? merge_on_device(pair) : merge_on_cpu(pair);
    return nullptr;
  }

  // A band of rows goes through both statements a few rows at a time, which stay in the cache.
  void merge_on_cpu(const Pair& pair) {
    constexpr int64_t kMostBands = 128;
    constexpr int64_t kShortestBand = 32;
    constexpr int64_t kRowsTogether = 4;
    constexpr int64_t kLongestStep = 256;
    Op* rows = map(pair.rows->operands[0]);
    Op* fitting = b.floor_div(b.index(target_.l2_bytes / 8 / kRowsTogether / bytes_of(pair.matrix->dtype())),
                              b.max(map(pair.columns->operands[0]), b.index(1)));
    Op* step = b.min(b.mul(b.max(fitting, b.index(1)), kRowsTogether), b.index(kLongestStep));
    Op* height = b.mul(b.ceil_div(b.max(b.ceil_div(rows, kMostBands), b.index(kShortestBand)), step), step);
    each_band(pair, b.ceil_div(rows, height), [&](Op* band, const Arrays& sums) {
      Op* left = b.sub(rows, b.mul(band, height));
      b.loop(b.ceil_div(b.min(height, left), step), Mode::Serial, [&](Op* n) {
        Op* first = b.add(b.mul(band, height), b.mul(n, step));
        Op* count = b.min(step, b.sub(rows, first));
        b.loop(count, Mode::Array, [&](Op* i) { inline_block(pair.rows->body(), {b.add(first, i)}); });
        add_rows(pair, first, count, sums);
      });
    });
  }

  // A team takes one row at a time, and keeps its sums in registers. The teams take turns at the rows.
  void merge_on_device(const Pair& pair) {
    constexpr int64_t kSumsPerCore = 1 << 13;
    constexpr int64_t kMostTeams = 32;
    Op* rows = map(pair.rows->operands[0]);
    int64_t teams = 1;
    while (teams < kMostTeams && holds(b, b.le(map(pair.columns->operands[0]), b.index(kSumsPerCore / (2 * teams)))))
      teams *= 2;
    Op* bands = b.min(rows, b.index(teams * target_.cores));
    each_band(pair, bands, [&](Op* band, const Arrays& sums) {
      b.loop(b.ceil_div(b.sub(rows, band), b.max(bands, b.index(1))), Mode::Serial, [&](Op* n) {
        Op* row = b.add(band, b.mul(n, bands));
        inline_block(pair.rows->body(), {row});
        for (const auto& [load, value] : pair.row_values) row_values_[load] = map(value);
        add_rows(pair, row, b.index(1), sums);
        row_values_.clear();
      });
    });
  }

  using Arrays = std::unordered_map<const Op*, Op*>;  // By accumulator.

  // Each band gets an array of sums for each accumulator, which ends up as a row of partial results.
  void each_band(const Pair& pair, Op* bands, const std::function<void(Op*, const Arrays&)>& fill) {
    Op* width = map(pair.columns->operands[0]);
    std::vector<Accumulator> all;
    for (Op* reduction : pair.reductions) std::ranges::copy(sums_of(reduction), std::back_inserter(all));
    for (const Accumulator& sum : all) partials_[sum.var] = b.alloc(sum.var->dtype(), {bands, width});
    b.loop(bands, Mode::Parallel, [&](Op* band) {
      Arrays sums;
      for (const Accumulator& sum : all) sums[sum.var] = b.alloc(sum.var->dtype(), {width});
      b.loop(width, Mode::Array, [&](Op* j) {
        for (const auto& [var, combiner] : all) b.store(sums[var], b.constant(identity(combiner, var->dtype())), {j});
      });
      fill(band, sums);
      b.loop(width, Mode::Array, [&](Op* j) {
        for (const Accumulator& sum : all) b.store(partials_[sum.var], b.load(sums[sum.var], {j}), {band, j});
      });
    });
    for (const Op* reduction : pair.reductions) merged_[reduction] = bands;
  }

  void add_rows(const Pair& pair, Op* first, Op* count, const Arrays& sums) {
    b.loop(map(pair.columns->operands[0]), Mode::Array, [&](Op* j) {
      start_block(pair.columns->body(), {j});
      for (Op* load : pair.leading_loads) emit(load);
      for (Op* reduction : pair.reductions) {
        const Origin origin(b, reduction);
        const auto terms = [&](Op* i) { return inline_block(reduction->body(), {b.add(first, i)}); };
        if (reduction->is(Kind::Contract)) {
          b.yield(terms(b.begin(Kind::Contract, reduction->type, {count}, reduction->attrs)->body().args[0]));
          b.combine_into(Kind::Add, sums.at(reduction), b.end(), {j});
          continue;
        }
        for (const auto& [var, combiner] : sums_of(reduction))
          bind(var, b.var_holding(b.constant(identity(combiner, var->dtype()))));
        b.loop(count, Mode::Array, terms);
        for (const auto& [var, combiner] : sums_of(reduction))
          b.combine_into(combiner, sums.at(var), b.load(map(var)), {j});
      }
    });
  }

  Op* combine(Op* reduction) {
    Op* total = reduction->is(Kind::Contract) ? b.var_holding(b.integer(reduction->type, 0)) : nullptr;
    Op* j = map(reduction->parent->args[0]);
    b.loop(merged_.at(reduction), Mode::Array, [&](Op* band) {
      for (const auto& [var, combiner] : sums_of(reduction))
        b.update(combiner, total ? total : map(var), b.load(partials_.at(var), {band, j}));
    });
    return total ? b.load(total) : nullptr;
  }

  const Target& target_;
  Arrays partials_;
  std::unordered_map<const Op*, Op*> merged_;      // The number of bands, by reduction.
  std::unordered_map<const Op*, Op*> row_values_;  // By load.
};

}  // namespace

Function merge_sweeps(const Function& function, const Target& target) { return SweepMerger(function, target).run(); }

}  // namespace tilery::transform
