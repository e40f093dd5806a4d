#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ir/fold.h"
#include "ir/remarks.h"
#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

constexpr int64_t kFurthest = int64_t{1} << 62;

bool is_moderate(const std::optional<Range>& range) {
  return range && -kFurthest <= range->low && range->high <= kFurthest;
}

bool writes(const Op* statement, const Op* var) {
  return any_op(statement, [&](const Op* op) { return op->has(kWrites) && array_of(op) == var; });
}

class CounterReplacer : public Rewriter {
 public:
  explicit CounterReplacer(const Function& function) : Rewriter(function) {
    walk(function.body(), [&](const Op* op) {
      if (!is_access(op) || !op->has(kWrites) || !array_of(op)->is(Kind::Var)) return;
      const bool adds = op->is(Kind::Store) || op->attrs.combiner == Kind::Add;
      if (!adds || stored_value(op)->range.low < 0) may_be_negative_.insert(array_of(op));
    });
  }

 private:
  struct Counter {
    Op* var;
    Op* start;
    Op* step;  // For each iteration.
  };

  Op* rewrite(Op* old) override {
    if (const auto value = is_access(old) ? values_.find(array_of(old)) : values_.end(); value != values_.end()) {
      if (old->is(Kind::Load)) return value->second;
      value->second = b.add(value->second, map(stored_value(old)));
      return nullptr;
    }
    if (!is_loop(old) || old->attrs.mode != Mode::Serial) return copy(old);
    const std::vector<Counter> counters = counters_of(old);
    Op* extent = counters.empty() ? nullptr : old->is(Kind::For) ? map(old->operands[0]) : rounds_of(old, counters);
    if (!extent) return copy(old);

    if (old->is(Kind::While)) remark(b, Verdict::Rearranged, old, "it only counts, and so is a loop over a range");
    const auto outer = values_;
    Op* index =
        b.begin(Kind::For, {}, old->is(Kind::For) ? map(old->operands) : Ops{extent}, old->attrs)->body().args[0];
    for (const auto& [var, start, step] : counters) values_[var] = b.add(start, b.mul(index, step));
    inline_block(*old->regions.back(), old->is(Kind::For) ? Ops{index} : Ops{});
    b.end();
    values_ = outer;
    for (const auto& [var, start, step] : counters) {
      Op* end = b.add(start, b.mul(b.max(extent, b.index(0)), step));
      outer.contains(var) ? static_cast<void>(values_[var] = end) : b.store(map(var), end);
    }
    return nullptr;
  }

  // Those that the loop reads, and those that a loop around it has already replaced.
  std::vector<Counter> counters_of(const Op* loop) {
    std::vector<Counter> counters;
    std::unordered_set<const Op*> seen;
    for (const Block* region : loop->regions) {
      walk(*region, [&](const Op* op) {
        if (!is_access(op) || !array_of(op)->is(Kind::Var) || array_of(op)->dtype() != DType::Index) return;
        Op* var = array_of(op);
        const bool matters = values_.contains(var) || (op->is(Kind::Load) && var->parent->depth <= loop->parent->depth);
        if (!matters || !seen.insert(var).second) return;
        Op* step = step_of(var, *loop->regions.back(), loop);
        if (!step || !writes(loop, var)) return;
        if (values_.contains(var) || loop->is(Kind::While) || total_of(step, loop))
          counters.push_back({var, start_of(var), step});
      });
    }
    return counters;
  }

  Op* start_of(Op* var) {
    if (const auto value = values_.find(var); value != values_.end()) return value->second;
    Op* start = b.load(map(var));
    return may_be_negative_.contains(var) ? start : b.assume(start, {.low = 0});
  }

  // What a block adds to the Var, if that is the same throughout `loop`.
  Op* step_of(const Op* var, const Block& block, const Op* loop) {
    Op* sum = b.index(0);
    for (const Op* op : block.ops) {
      if (!writes(op, var)) continue;
      Op* step = nullptr;
      if (op->is(Kind::Update) && op->attrs.combiner == Kind::Add && stored_value(op)->is(Kind::Const)) {
        step = map(stored_value(op));
      } else if (op->is(Kind::For) && op->attrs.mode == Mode::Serial &&
                 op->operands[0]->parent->depth <= loop->parent->depth) {
        step = total_of(step_of(var, op->body(), loop), op);
      }
      if (!step || !is_moderate(exact_range(Kind::Add, sum->range, step->range))) return nullptr;
      sum = b.add(sum, step);
    }
    return sum;
  }

  Op* total_of(Op* step, const Op* loop) {
    Op* extent = b.max(map(loop->operands[0]), b.index(0));
    return step && is_moderate(exact_range(Kind::Mul, extent->range, step->range)) ? b.mul(extent, step) : nullptr;
  }

  // Null unless the While only compares a counter with a fixed bound that it approaches.
  Op* rounds_of(const Op* loop, const std::vector<Counter>& counters) {
    const Op* test = loop->regions[0]->yields[0];
    const auto only_reads = [](const Op* op) { return op->has(kPure) || op->is(Kind::Load); };
    if (!(test->is(Kind::Lt) || test->is(Kind::Le)) || test->operands[0]->dtype() != DType::Index ||
        !std::ranges::all_of(loop->regions[0]->ops, only_reads))
      return nullptr;
    // It goes on while this is positive.
    Linear room = linear_form(test->operands[1]).add(linear_form(test->operands[0]), -1);
    Op* left = b.index(test->is(Kind::Le) ? 1 : 0);
    int64_t shrinks = 0;
    const auto add = [&](Op* term, int64_t factor) {
      const Op* scale = b.index(factor);
      const auto range = exact_range(Kind::Mul, term->range, scale->range);
      left = left && range && exact_range(Kind::Add, left->range, *range) ? b.add(left, b.mul(term, factor)) : nullptr;
    };
    add(b.index(room.constant), 1);
    for (const auto& [atom, factor] : room.terms) {
      if (atom->parent->depth <= loop->parent->depth) {
        add(map(atom), factor);
        continue;
      }
      const auto counter = std::ranges::find(counters, atom->is(Kind::Load) ? array_of(atom) : nullptr, &Counter::var);
      if (counter == counters.end() || !counter->step->is(Kind::Const) || std::abs(factor) != 1 || shrinks != 0)
        return nullptr;
      shrinks = -factor * counter->step->attrs.bits;
      add(counter->start, factor);
    }
    if (!left || shrinks <= 0 || left->range.high >= kFurthest) return nullptr;
    Op* rounds = b.ceil_div(b.max(left, b.index(0)), shrinks);
    const auto stays_moderate = [&](const Counter& counter) {
      return is_moderate(exact_range(Kind::Mul, rounds->range, counter.step->range));
    };
    return std::ranges::all_of(counters, stays_moderate) ? rounds : nullptr;
  }

  std::unordered_set<const Op*> may_be_negative_;
  std::unordered_map<const Op*, Op*> values_;  // What each replaced Var holds where the builder stands.
};

}  // namespace

Function replace_counters(const Function& function, const Target& /*target*/) {
  return CounterReplacer(function).run();
}

}  // namespace tilery::transform
