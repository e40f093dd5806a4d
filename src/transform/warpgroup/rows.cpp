// Runs a nest that inline_rows has marked. A group takes a block of rows along the columns, one tile of the first
// product at a time. Each thread has a share of two rows, and runs the row's own statements for both.
#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <numeric>
#include <unordered_set>

#include "ir/choices.h"
#include "ir/fold.h"
#include "ir/remarks.h"
#include "transform/passes.h"
#include "transform/warpgroup/row_plan.h"
#include "transform/warpgroup/tiles.h"

namespace tilery::transform {

using namespace ir;

namespace warpgroup {
namespace {

constexpr int kRowsOfThread = 2;

int row_of_lane(int lane) { return lane / 2 % kRowsOfThread; }

Op* combined(Builder& b, Kind combiner, std::span<Op* const> values) {
  if (values.size() == 1) return values[0];
  const size_t half = values.size() / 2;
  return b.apply(combiner, {combined(b, combiner, values.first(half)), combined(b, combiner, values.subspan(half))});
}

Op* across_row(Builder& b, Kind combiner, Op* value) {
  for (const int distance : {1, 2})
    value = b.apply(combiner, {value, b.make(Kind::WarpXor, value->type, {value}, {.count = distance})});
  return value;
}

class RowStreamer : public Rewriter {
 public:
  RowStreamer(const Function& function, const Target& target) : Rewriter(function), target_(target) {}

 private:
  struct Row {
    Op* index;  // Past the edge, the last row's.
    Op* exists;
    std::vector<std::pair<const Op*, Op*>> values;  // Of the row's operations so far.
    std::unordered_map<const Term*, Op*> partials;  // Vars.
    Op* centre = nullptr;                           // A Var: the maximum that its sums are against.
    Op* scale = nullptr;  // A Var: what the last product's sums are still to be multiplied by.
  };
  struct Window {
    Op* last;  // Tiles are taken from the last to the first, so that those at an edge usually come first.
    Op* count;
  };

  Op* rewrite(Op* old) override {
    if (!plan_) return old->is(Kind::For) && old->flag(kStreamed) ? build(old) : copy(old);
    if (!term_) return copy(old);
    if (old == term_->exponential) {
      Op* difference = b.sub(map(old->operands[0]->operands[0]), centre_);
      return b.apply(Kind::Exp, {difference}, {.flags = precision_});
    }
    for (const auto& [product, factor] : term_->late) {
      if (old == product) return map(old->operands[old->operands[1] == factor ? 0 : 1]);
    }
    if (precision_ != 0 && from_scores_.contains(old) && old->dtype() == DType::F32 &&
        (old->is(Kind::Div) || old->is(Kind::Sqrt) || old->has(kCallsLibrary)))
      return copy(old, {.flags = kApproximate});
    for (const bool value : {true, false}) {
      if (all_live_ && plan_->place_of(*term_).settles(plan_->live, old, value)) return b.boolean(value);
    }
    return copy(old);
  }

  // Copies the loads within `scope` that a value needs, and gives the first product's Contract this value.
  void prepare(Op* value, const Block& scope, Op* score, std::unordered_set<const Op*>& seen) {
    if (!inside(value, scope) || !seen.insert(value).second) return;
    if (value->is(Kind::Contract)) return from_scores_.insert(value), bind(value, score);
    for (Op* operand : value->operands) {
      prepare(operand, scope, score, seen);
      if (from_scores_.contains(operand)) from_scores_.insert(value);
    }
    if (value->is(Kind::Load)) emit(value);
  }

  Op* evaluate(Op* value, const Block& scope, Op* score = nullptr) {
    std::unordered_set<const Op*> seen;
    prepare(value, scope, score, seen);
    return map(value);
  }

  // On the host.

  Factor factor_of(Op* contract, bool is_left) {
    Ops loops = plan_->loops;
    if (!is_left) loops.back() = contract->parent->owner;
    loops.push_back(contract);
    Op* value = contract->body().yields[is_left ? contract->attrs.axis : 1 - contract->attrs.axis];
    Factor factor{.value = value};
    for (const Op* loop : loops) {
      factor.indices.push_back(loop->body().args[0]);
      factor.extents.push_back(map(loop->operands[0]));
    }
    Ops loads;
    std::ranges::copy_if(contract->body().ops, std::back_inserter(loads),
                         [&](const Op* op) { return op->is(Kind::Load) && depends_on(value, op); });
    factor.grain = grain_of(*this, loads, factor.indices[loops.size() - 2], factor.indices.back());
    factor.element = [this, loops, value](const Ops& at) {
      start_block(plan_->row(), {b.index(0)});
      for (size_t level = 0; level < loops.size(); ++level) start_block(loops[level]->body(), {at[level]});
      return evaluate(value, plan_->loops[0]->body());
    };
    return factor;
  }

  int whole_lines(Op* extent) {
    int size = kLine;
    while (size < kWidest && b.decide(b.lt(b.index(size), extent))) size += kLine;
    return size;
  }

  // Columns with no weight can only be left out if the last product's right operand is finite, since 0 * inf is NaN.
  Op* flag_if_finite(const Factor& factor) {
    Op* flag = b.alloc(DType::I32, {b.index(1)});
    b.store(flag, b.cast(is_all_finite(b, factor), DType::I32), {b.index(0)});
    return flag;
  }

  Op* build(Op* outermost) {
    constexpr int64_t kRoomForSignals = 3 << 10;
    const RowPlan& plan = plan_.emplace(outermost);
    const Factor left = factor_of(plan.scores, true);
    const Factor right = factor_of(plan.scores, false);
    batch_extents_ = {left.extents.begin(), left.extents.end() - 2};
    rows_ = modest(b, left.extents[batch_extents_.size()], 1);
    columns_ = modest(b, right.extents[batch_extents_.size()], 1);
    const int depth = whole_lines(left.extents.back());
    left_.emplace(*this, left);
    right_.emplace(*this, right);
    // What follows from a product's sums is not exact anyway, so no later test can rest on its last bits.
    const auto keeps_more = [](const Op* op) { return writes_memory(op) && !is_half(array_of(op)->dtype()); };
    precision_ = any_op(plan.row(), keeps_more) ? 0 : kApproximate;
    width_ = 0;
    finite_ = nullptr;
    if (plan.last) {
      const Factor values = factor_of(plan.last, false);
      width_ = whole_lines(values.extents[batch_extents_.size()]);
      values_.emplace(*this, values);
      if (!plan.live.empty()) finite_ = flag_if_finite(values);
    }
    const bool wide = std::max(depth, width_) > 2 * kLine;
    tile_ = static_cast<int>(choose(b, plan.scores, "tile_columns", wide ? kLine : 2 * kLine, {kLine},
                                    "both products' sums fit the registers"));
    const int64_t fitting =
        (target_.shared_bytes - kRoomForSignals - int64_t{2} * kRows * depth) / (int64_t{2} * tile_ * (depth + width_));
    const auto stages = static_cast<int>(choose(b, plan.scores, "stages", std::min<int64_t>(fitting, 3), {2},
                                                "they fit in shared memory", Rounding::Same));
    ragged_ = !is_multiple(b, map(plan.scores->parent->owner->operands[0]), tile_);
    remark(b, Verdict::Tiled, plan.scores, "{} x {} per group on warpgroups, in {} pass{} along the rows", kRows, tile_,
           plan.passes.size(), plan.passes.size() == 1 ? "" : "es");
    if (!plan.live.empty()) remark(b, Verdict::Rearranged, plan.scores, "skips the columns that a mask rules out");

    // A mask makes some blocks longer than others, so an item is one from each end.
    blocks_ = modest(b, b.ceil_div(rows_, kRows), 1);
    per_matrix_ = plan.live.empty() ? blocks_ : modest(b, b.ceil_div(blocks_, 2), 1);
    Op* items = b.mul(per_matrix_, b.product(batch_extents_));
    if (plan.fill) {
      again_ = b.alloc(DType::I32, {items});
      b.loop(items, Mode::Array, [&](Op* item) { b.store(again_, b.integer(value_type(DType::I32), 0), {item}); });
    }
    b.loop(b.index(plan.fill ? 2 : 1), Mode::Serial, [&](Op* attempt) {
      is_first_attempt_ = b.eq(attempt, b.index(0));
      launch(plan, items, depth, stages);
    });
    plan_.reset();
    return nullptr;
  }

  void launch(const RowPlan& plan, Op* items, int depth, int stages) {
    const Roles& roles = roles_.emplace(b, target_, items);
    left_->open(kRows, depth, 1);
    right_->open(tile_, depth, stages);
    if (plan.last) values_->open(width_, tile_, stages);
    left_ring_.emplace(b, 1, roles.thread());
    right_ring_.emplace(b, stages, roles.thread());
    if (plan.last) values_ring_.emplace(b, stages, roles.thread());
    turns_.reset();
    if (plan.last && choose_whether(b, plan.scores, "take_turns", true, "the warpgroups would otherwise idle together",
                                    Rounding::Same))
      turns_.emplace(b, roles.thread());
    roles.run([&] { each_block([&] { copy_block(); }); },
              [&] {
                if (turns_) turns_->start(roles.warpgroup());
                each_block([&] { compute_block(); });
              });
  }

  // In both roles.

  void each_block(const std::function<void()>& body) {
    left_ring_->start();
    right_ring_->start();
    if (plan_->last) values_ring_->start();
    Op* may_skip = finite_ ? b.cast(b.load(finite_, {b.index(0)}), DType::Bool) : b.boolean(true);
    may_skip = b.both(may_skip, is_first_attempt_);
    roles_->each_item([&](Op* item, Op*) {
      item_ = item;
      batch_ = unflatten(b, b.floor_div(item, per_matrix_), batch_extents_);
      Op* near = b.mod(item, per_matrix_);
      Op* far = b.sub(b.add(blocks_, -1), near);
      Op* count = plan_->live.empty() ? b.index(1) : b.select(b.eq(near, far), b.index(1), b.index(2));
      if (plan_->fill)
        count = b.select(b.either(is_first_attempt_, b.cast(b.load(again_, {item}), DType::Bool)), count, b.index(0));
      b.loop(count, Mode::Serial, [&](Op* n) {
        first_row_ = modest(b, b.mul(b.select(b.eq(n, b.index(0)), far, near), kRows));
        const ColumnRange live =
            columns_within(*this, plan_->live, InRows::Some, first_row_, b.add(first_row_, kRows - 1), columns_);
        Op* low = b.select(may_skip, modest(b, b.min(live.low, b.add(columns_, -1))), b.index(0));
        Op* high = b.select(may_skip, modest(b, b.max(live.high, b.add(low, 1)), 1), columns_);
        Op* last = b.floor_div(b.add(high, -1), tile_);
        window_ = {last, modest(b, b.add(b.sub(last, b.floor_div(low, tile_)), 1), 1)};
        body();
      });
    });
  }

  Op* first_column(Op* step) { return modest(b, b.mul(b.sub(window_.last, step), tile_)); }

  void copy_block() {
    const auto fetch = [&](const Operand& operand, const Ring& ring, Op* outer, Op* term) {
      const Ops signal = ring.claim(operand.stage_bytes());
      operand.fetch(ring.stage(), signal, batch_, outer, term);
      ring.advance();
    };
    fetch(*left_, *left_ring_, first_row_, b.index(0));
    for (const RowPass& pass : plan_->passes) {
      b.loop(window_.count, Mode::Serial, [&](Op* step) {
        fetch(*right_, *right_ring_, first_column(step), b.index(0));
        if (pass.has_weights()) fetch(*values_, *values_ring_, b.index(0), first_column(step));
      });
    }
  }

  // The rows' own statements.

  void compute_block() {
    for (size_t level = 0; level < batch_.size(); ++level) {
      start_block(plan_->loops[level]->body(), {batch_[level]});
      for (Op* op : plan_->loops[level]->body().ops) {
        if (op->is(Kind::Load)) emit(op);
      }
    }
    const Ops& statements = plan_->row().ops;
    for (int r = 0; r < kRowsOfThread; ++r) {
      Op* index = b.add(b.add(first_row_, b.mul(roles_->warp(), 16)), b.add(b.floor_div(roles_->lane(), 4), 8 * r));
      Row& row = own_[r] = {b.min(index, b.add(rows_, -1)), b.lt(index, rows_)};
      enter(row);
      for (Op* op : statements) {
        if (op->is(Kind::Load) && is_memory_access(op) && plan_->is_ready(op, statements[0])) run_in(row, op);
      }
    }
    scores_ = b.var(value_type(DType::F32, tile_ / 2));
    left_ring_->await_full();
    auto next = statements.begin();
    const auto run_until = [&](Ops::const_iterator end) {
      for (Row& row : own_) {
        enter(row);
        std::for_each(next, end, [&](Op* op) { run_in(row, op); });
      }
      next = end;
    };
    for (const RowPass& pass : plan_->passes) {
      run_until(std::ranges::find(statements, pass.terms[0].statement));
      run_pass(pass);
    }
    if (plan_->fill) ask_again_if_fill_matters(plan_->passes[0]);
    run_until(statements.end());
  }

  // The margin covers exp's underflow, and the fill's rounding to 16 bits.
  void ask_again_if_fill_matters(const RowPass& pass) {
    Op* fill = b.cast(map(plan_->fill), DType::F32);
    Op* enough = b.add(b.add(fill, real(128)), b.mul(b.apply(Kind::Abs, {fill}), real(0x1p-6)));
    Op* vanishes = b.boolean(true);
    for (const Row& row : own_) {
      Op* top = b.load(row.partials.at(&pass.terms[pass.maximum.value()]));
      vanishes = b.both(vanishes, b.either(b.lt(enough, top), b.eq(fill, real(-INFINITY))));
    }
    b.when(b.both(b.invert(vanishes), b.lt(b.mul(window_.count, tile_), columns_)),
           [&] { b.store(again_, b.integer(value_type(DType::I32), 1), {item_}); });
  }

  void enter(const Row& row) {
    start_block(plan_->row(), {row.index});
    for (const auto& [old, value] : row.values) bind(old, value);
  }

  void run_in(Row& row, Op* op) {
    if (op->has(kPure)) return;
    if (op->is(Kind::For)) return finish_sweep(row, op);
    if (writes_memory(op))
      return b.when(b.both(row.exists, b.eq(b.mod(roles_->lane(), 4), b.index(0))), [&] { emit(op); });
    emit(op);
    if (op->type.form != Form::Void) row.values.emplace_back(op, map(op));
  }

  // What a term's sum is still to be multiplied by.
  Op* late_factor(const RowPass& pass, const Term& term, const Row& row) {
    // The exponentials were taken against a finite number in place of this.
    Op* maximum = b.load(row.partials.at(&pass.terms[pass.maximum.value()]));
    Op* factor = b.select(b.eq(maximum, real(-INFINITY)), real(NAN), real(1));
    for (const auto& [product, late] : term.late) factor = b.apply(product->kind, {factor, map(late)});
    return factor;
  }

  void finish_sweep(const Row& row, const Op* loop) {
    for (const RowPass& pass : plan_->passes) {
      for (const Term& term : pass.terms) {
        if (term.statement != loop) continue;
        Op* factor = term.exponential ? late_factor(pass, term, row) : nullptr;
        if (!term.var) return finish_product(row, loop, factor);
        Op* total = across_row(b, term.combiner, b.load(row.partials.at(&term)));
        b.update(term.combiner, map(term.var), factor ? b.mul(total, factor) : total);
      }
    }
  }

  void finish_product(const Row& row, const Op* loop, Op* factor) {
    Op* extent = map(loop->operands[0]);
    const bool whole = b.decide(b.eq(extent, b.index(width_)));
    b.when(row.exists, [&] {
      Op* all = b.load(sums_);
      for (int first = &row == own_.data() ? 0 : 2; first < width_ / 2; first += 4) {
        Op* column = column_of_lane(b.index(0), first);
        const auto one = [&](Op* lane) {
          Op* sum = b.select(b.eq(lane, b.index(0)), lane_of(all, first), lane_of(all, first + 1));
          start_block(loop->body(), {b.add(column, lane)});
          bind(plan_->last, factor ? b.mul(sum, factor) : sum);
          for (Op* op : loop->body().ops) {
            if (!op->has(kPure) && op != plan_->last) emit(op);
          }
        };
        b.loop(whole ? b.index(2) : b.max(b.min(b.sub(extent, column), b.index(2)), b.index(0)), Mode::Lanes, one, 2);
      }
    });
  }

  // A pass along the columns.

  Op* real(double value) { return b.real(value_type(DType::F32), value); }
  Op* lane_of(Op* vector, int lane) { return b.make(Kind::Lane, value_type(vector->dtype()), {vector, b.index(lane)}); }
  Op* column_of_lane(Op* first, int lane) {
    return b.add(b.add(first, b.mul(b.mod(roles_->lane(), 4), 2)), lane / 4 * 8 + lane % 2);
  }

  void run_pass(const RowPass& pass) {
    for (Row& row : own_) {
      for (const Term& term : pass.terms) {
        if (term.var) row.partials[&term] = b.var_holding(b.constant(identity(term.combiner, term.value->dtype())));
      }
      row.centre = b.var_holding(real(-FLT_MAX));
      row.scale = b.var_holding(real(1));
    }
    if (pass.has_weights()) return run_with_weights(pass);
    b.loop(window_.count, Mode::Serial, [&](Op* step) {
      start_scores();
      await_scores(0);
      take_tile(pass, step);
    });
    if (&pass == &plan_->passes.back()) release_left();
  }

  // One tile's weights are multiplied while the next one's are computed.
  void run_with_weights(const RowPass& pass) {
    sums_ = b.var_holding(b.real(value_type(DType::F32, width_ / 2), 0));
    const auto rounded = [&] { return b.cast(b.load(scores_), pass.terms.back().value->dtype()); };
    start_scores();
    await_scores(0);
    compute_tile(pass, first_column(b.index(0)), false);
    b.loop(b.add(window_.count, -1), Mode::Serial, [&](Op* step) {
      Op* weights = rounded();
      const auto start_both = [&] {
        start_scores(weights);
        start_sums(pass, weights);
      };
      turns_ ? turns_->take(start_both) : start_both();
      await_scores(1);
      take_tile(pass, b.add(step, 1));
      await_sums();
    });
    release_left();
    start_sums(pass, rounded());
    await_sums();
  }

  void release_left() {
    left_ring_->release(b.index(0));
    left_ring_->advance();
  }

  // Weights in the same registers must have been rounded by now.
  void start_scores(Op* weights = nullptr) {
    Op* stage = right_ring_->stage();
    right_ring_->await_full();
    b.make(Kind::StartProducts, {}, weights ? Ops{weights, scores_} : Ops{scores_});
    for (int step = 0; step < right_->steps(); ++step)
      right_->multiply(scores_, b.boolean(step > 0), stage, step, *left_, b.index(0), roles_->warpgroup());
    b.make(Kind::CommitProducts, {}, {});
  }

  void await_scores(int later_batches) {
    b.make(Kind::AwaitProducts, {}, {scores_}, {.count = later_batches});
    right_ring_->release(right_ring_->stage());
    right_ring_->advance();
  }

  void start_sums(const RowPass& pass, Op* weights) {
    std::vector<int> lanes(width_ / 2);
    if (pass.terms.back().exponential) {
      for (int lane = 0; lane < width_ / 2; ++lane) lanes[lane] = row_of_lane(lane);
      b.store(sums_, b.mul(b.load(sums_), b.shuffle({b.load(own_[0].scale), b.load(own_[1].scale)}, lanes)));
    }
    Op* stage = values_ring_->stage();
    values_ring_->await_full();
    b.make(Kind::StartProducts, {}, {weights, sums_});
    lanes.resize(kTerms / 2);
    for (int step = 0; step < values_->steps(); ++step) {
      std::iota(lanes.begin(), lanes.end(), step * kTerms / 2);
      values_->multiply(sums_, b.boolean(true), stage, step, b.shuffle({weights}, lanes));
    }
    b.make(Kind::CommitProducts, {}, {});
  }

  void await_sums() {
    b.make(Kind::AwaitProducts, {}, {sums_});
    values_ring_->release(values_ring_->stage());
    values_ring_->advance();
  }

  // Most tiles lie wholly within the mask and the matrix, and have code without either test.
  void take_tile(const RowPass& pass, Op* step) {
    Op* first = first_column(step);
    if (plan_->live.empty() && !ragged_) return compute_tile(pass, first, true);
    Op* top = b.add(first_row_, b.mul(roles_->warpgroup(), kOwnRows));
    const ColumnRange live = columns_within(*this, plan_->live, InRows::Every, top, b.add(top, kOwnRows - 1), columns_);
    // Read back within a branch, it keeps all that follows from it there.
    Op* held = b.var_holding(b.cast(first, DType::I32));
    const auto branch = [&](bool within) {
      return
          [&, within] { compute_tile(pass, b.assume(b.cast(b.load(held), DType::Index), {0, kMost, tile_}), within); };
    };
    b.when(b.both(b.le(live.low, first), b.le(b.add(first, tile_), live.high)), branch(true), branch(false));
  }

  void compute_tile(const RowPass& pass, Op* first, bool within) {
    Op* scores = b.load(scores_);
    Ops weights(tile_ / 2);
    all_live_ = within;
    for (int r = 0; r < kRowsOfThread; ++r) {
      const Row& row = own_[r];
      enter(row);
      const auto take = [&](const Term& term, Op* scale) {
        Ops values;
        for (int lane = 0; lane < tile_ / 2; ++lane) {
          if (row_of_lane(lane) != r) continue;
          values.push_back(value_of(term, column_of_lane(first, lane), lane_of(scores, lane), ragged_ && !within));
          if (!term.var) weights[lane] = values.back();
        }
        if (!term.var) return;
        Op* before = b.load(row.partials.at(&term));
        Op* added = combined(b, term.combiner, values);
        b.store(row.partials.at(&term), b.apply(term.combiner, {scale ? b.mul(before, scale) : before, added}));
      };
      for (const Term& term : pass.terms) {
        if (!term.exponential) take(term, nullptr);
      }
      Op* scale = pass.maximum ? raise_centre(row, pass.terms[*pass.maximum]) : nullptr;
      for (const Term& term : pass.terms) {
        if (term.exponential) take(term, scale);
      }
    }
    if (!pass.has_weights()) return;
    std::vector<int> lanes(weights.size());
    std::iota(lanes.begin(), lanes.end(), 0);
    b.store(scores_, b.shuffle(weights, lanes));
  }

  // Returns what the sums so far must be multiplied by.
  Op* raise_centre(const Row& row, const Term& maximum) {
    Op* greatest = across_row(b, Kind::Max, b.load(row.partials.at(&maximum)));
    b.store(row.partials.at(&maximum), greatest);
    centre_ = b.max(greatest, real(-FLT_MAX));  // Columns that are all masked out add zeros, not exp(-inf + inf).
    Op* scale = b.apply(Kind::Exp, {b.sub(b.load(row.centre), centre_)}, {.flags = precision_});
    b.store(row.centre, centre_);
    b.store(row.scale, scale);
    return scale;
  }

  // Weights are left in float32.
  Op* value_of(const Term& term, Op* column, Op* score, bool may_be_beyond) {
    start_block(term.statement->body(), {b.index(0)});
    start_block(*term.sweep, {may_be_beyond ? b.min(column, b.add(columns_, -1)) : column});
    term_ = &term;
    Op* value = evaluate(term.var ? term.value : before_rounding(term.value), term.statement->body(), score);
    term_ = nullptr;
    if (!term.var) value = b.cast(value, DType::F32);
    if (!may_be_beyond) return value;
    return b.select(b.lt(column, columns_), value, b.constant(identity(term.combiner, value->dtype())));
  }

  const Target& target_;

  // Of the nest.
  std::optional<RowPlan> plan_;
  std::optional<Roles> roles_;
  std::optional<Operand> left_, right_, values_;  // The first product's operands, and the last one's right.
  std::optional<Ring> left_ring_, right_ring_, values_ring_;
  std::optional<Turns> turns_;
  Ops batch_extents_;
  Op* rows_ = nullptr;
  Op* columns_ = nullptr;
  Op* blocks_ = nullptr;
  Op* per_matrix_ = nullptr;  // Items of work.
  Op* finite_ = nullptr;
  Op* again_ = nullptr;  // With a finite fill: whether each item must be run again, without skipping.
  Op* is_first_attempt_ = nullptr;
  int tile_ = 0;   // Its columns.
  int width_ = 0;  // The last product's columns, in whole lines.
  bool ragged_ = false;
  int precision_ = 0;  // kApproximate, if all results have 16 bits.
  std::unordered_set<const Op*> from_scores_;

  // Of the block.
  Op* item_ = nullptr;
  Ops batch_;
  Op* first_row_ = nullptr;
  Window window_{};
  std::array<Row, kRowsOfThread> own_{};
  Op* scores_ = nullptr;  // A Var with a tile of the first product, and then with its weights.
  Op* sums_ = nullptr;    // A Var with the last product.

  // While a term is copied.
  const Term* term_ = nullptr;
  Op* centre_ = nullptr;
  bool all_live_ = false;
};

}  // namespace
}  // namespace warpgroup

Function stream_rows(const Function& function, const Target& target) {
  return warpgroup::RowStreamer(function, target).run();
}

}  // namespace tilery::transform
