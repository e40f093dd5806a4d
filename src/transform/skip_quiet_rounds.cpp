#include <algorithm>
#include <unordered_set>

#include "ir/choices.h"
#include "ir/remarks.h"
#include "transform/expand/expansions.h"
#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

constexpr int64_t kVectorsInATest = 4;
constexpr int64_t kLongestRun = 1024;  // Of rounds that go untested, after tests that have failed.
constexpr int64_t kLongestBody = 300;  // Operations.
constexpr int64_t kLongestStride = 4;

Op* without_assumptions(Op* index) {
  while (index->is(Kind::Assume)) index = index->operands[0];
  return index;
}

// A sequential loop that counts its rounds. A round is quiet if it leaves nothing that a later one can see.
class Rounds {
 public:
  explicit Rounds(Op* op) : loop(op), body(*op->regions.back()) {
    if (op->is(Kind::For)) {
      position = body.args[0];
      count = op->operands[0];
    } else {
      find_counter();
    }
  }

  bool may_be_quiet() const {
    int64_t size = 0;
    return count && !is_small(count) && !any_op(loop, [&](const Op*) { return ++size > kLongestBody; }) &&
           !is_surely_busy(body) && std::ranges::any_of(body.ops, [&](const Op* op) { return may_be_busy(op); });
  }

  // A store that the next round overwrites unread, or the count itself.
  bool is_bookkeeping(const Op* op) const {
    if (!op->is(Kind::Store) || op->parent != &body || !array_of(op)->is(Kind::Var) || inside(array_of(op), body))
      return false;
    return array_of(op) == counter ||
           !any_op(loop, [&](const Op* other) { return other->has(kReads) && array_of(other) == array_of(op); });
  }

  bool may_be_busy(const Op* statement) const {
    return any_op(statement, [&](const Op* op) { return !op->is(Kind::If) && !is_quiet(op); });
  }

  bool is_surely_busy(const Block& block) const {
    return std::ranges::any_of(block.ops, [&](const Op* op) {
      return op->is(Kind::If) ? is_surely_busy(*op->regions[0]) && is_surely_busy(*op->regions[1]) : !is_quiet(op);
    });
  }

  void each_tested(const Block& block, const std::function<void(const Op*)>& visit) const {
    for (const Op* op : is_surely_busy(block) ? Ops{} : block.ops) {
      visit(op);
      for (const Block* region : op->regions) each_tested(*region, visit);
    }
  }

  Op* loop;
  const Block& body;
  Op* position = nullptr;
  Op* count = nullptr;    // Null if the loop does not count.
  Op* counter = nullptr;  // The Var of a While.

 private:
  // The front end's loop for a `for` that may be left early.
  void find_counter() {
    const auto found = std::ranges::find_if(body.ops, [&](Op* op) {
      const Op* load = without_assumptions(op);
      return op->is(Kind::Assume) && op->operands.size() == 2 && !inside(op->operands[1], body) &&
             load->is(Kind::Load) && array_of(load)->is(Kind::Var);
    });
    const auto only_reads_flags = [](const Op* op) {
      return op->has(kPure) || (op->is(Kind::Load) && array_of(op)->is(Kind::Var));
    };
    if (found == body.ops.end() || !std::ranges::all_of(loop->regions[0]->ops, only_reads_flags)) return;
    position = *found;
    counter = array_of(without_assumptions(position));
    const auto is_other_write = [&](const Op* op) {
      if (!op->has(kWrites) || array_of(op) != counter) return false;
      return !op->is(Kind::Store) || op->parent != &body || linear_form(stored_value(op)) != Linear{{{position, 1}}, 1};
    };
    if (!any_op(loop, is_other_write)) count = position->operands[1];
  }

  bool is_fixed(const Op* value) const {
    if (!inside(value, body)) return true;
    if (value->has(kPure)) return std::ranges::all_of(value->operands, [&](const Op* op) { return is_fixed(op); });
    const auto writes_it = [&](const Op* op) { return op->has(kWrites) && array_of(op) == array_of(value); };
    return value->is(Kind::Load) && array_of(value)->is(Kind::Var) && !any_op(loop, writes_it);
  }

  // Whether a vector of rounds can do it ahead of time.
  bool is_quiet(const Op* op) const {
    if (op->has(kPure) || op->is(Kind::Var) || is_bookkeeping(op)) return true;
    if (!is_access(op) || op->is(Kind::Atomic)) return false;
    if (array_of(op)->is(Kind::Var)) return op->is(Kind::Load) || inside(array_of(op), body);
    // An offset that follows from the position alone is in range whatever the rounds before would have done.
    return op->is(Kind::Load) && std::ranges::all_of(linear_form(offset_of(op)).terms, [&](const Linear::Term& term) {
             return term.atom == position ? std::abs(term.factor) <= kLongestStride : is_fixed(term.atom);
           });
  }
};

class QuietSkipper : public Rewriter {
 public:
  QuietSkipper(const Function& function, const Target& target) : Rewriter(function), target_(target) {}

 private:
  Op* rewrite(Op* old) override {
    // The tests and the rounds themselves must agree to the last bit, but could be fused differently.
    if (tested_products_.contains(old)) return b.rounded_alone(copy(old));
    if (tested_) {
      if (old->is(Kind::Assume) && inside(old, tested_->body))
        return map(old->operands[0]);  // It would hide the strides.
      return old->is(Kind::Load) && array_of(old) == tested_->counter ? position_ : copy(old);
    }
    // The front end's own loops have a count of 1.
    if (!is_loop(old) || old->attrs.mode != Mode::Serial || old->attrs.count == 1 || old->flag(kScheduled) ||
        is_in_lanes(old))
      return copy(old);
    const Rounds rounds(old);
    if (!rounds.may_be_quiet() || !rounds_alike_in_lanes(old, target_) ||
        !choose_whether(b, old, "skip_quiet_rounds", true, "most rounds may change nothing"))
      return copy(old);
    remark(b, Verdict::Rearranged, old, "vectors pass over the rounds that would change nothing");
    rounds.each_tested(rounds.body, [&](const Op* op) {
      if (b.context().reorder && op->is(Kind::Mul) && is_float(op->dtype())) tested_products_.insert(op);
    });
    run_in_stretches(rounds);
    return nullptr;
  }

  // The last round of a quiet stretch runs all the same, for its bookkeeping.
  void run_in_stretches(const Rounds& rounds) {
    int widest = 2;
    rounds.each_tested(rounds.body, [&](const Op* op) {
      if (op->type.form == Form::Value && op->dtype() != DType::Index) widest = std::max(widest, bytes_of(op->dtype()));
    });
    const int64_t lanes = target_.vector_bytes / widest;
    Op* tested = b.index(kVectorsInATest * lanes);
    Op* count = map(rounds.count);
    Op* counter = rounds.counter ? map(rounds.counter) : b.var_holding(b.index(0));
    Op* run = b.var_holding(b.floor_div(tested, 2));
    const auto goes_on = [&] {
      return rounds.counter ? inline_block(*rounds.loop->regions[0])[0] : b.lt(b.load(counter), count);
    };
    repeat_while(goes_on, [&] {
      Op* start = b.load(counter);
      const auto next_are_quiet = [&] {
        Op* next = b.load(counter);
        Op* busy = b.var_holding(b.lt(b.sub(count, next), tested));
        b.when(b.invert(b.load(busy)), [&] {
          b.loop(tested, Mode::Lanes, [&](Op* k) { b.update(Kind::Or, busy, is_busy(rounds, b.add(next, k))); }, lanes);
        });
        return b.invert(b.load(busy));
      };
      repeat_while(next_are_quiet, [&] { b.store(counter, b.add(b.load(counter), tested)); });
      Op* first = b.max(start, b.add(b.load(counter), -1));
      b.store(run, b.select(b.lt(start, first), b.add(tested, 1), b.min(b.mul(b.load(run), 2), b.index(kLongestRun))));
      Op* length = b.min(b.load(run), b.sub(count, first));
      if (rounds.counter) {
        b.store(counter, first);
        repeat_while([&] { return b.both(goes_on(), b.lt(b.load(counter), b.add(first, length))); },
                     [&] { inline_block(rounds.body); });
      } else {
        b.loop(length, Mode::Serial, [&](Op* k) { inline_block(rounds.body, {b.add(first, k)}); });
        b.store(counter, b.add(first, length));
      }
    });
  }

  void repeat_while(const std::function<Op*()>& condition, const std::function<void()>& body) {
    b.begin(Kind::While, {}, {});
    b.yield({condition()});
    b.enter(1);
    body();
    b.end();
  }

  // Whether the round would be busy if those before it were all quiet.
  Op* is_busy(const Rounds& rounds, Op* position) {
    tested_ = &rounds;
    position_ = position;
    Op* busy = b.var_holding(b.boolean(false));
    start_block(rounds.body, rounds.counter ? Ops{} : Ops{position});
    test(rounds.body.ops, busy);
    tested_ = nullptr;
    return b.load(busy);
  }

  void test(std::span<Op* const> ops, Op* busy) {
    const auto test_region = [&](const Block& region) {
      start_block(region);
      tested_->is_surely_busy(region) ? b.store(busy, b.boolean(true)) : test(region.ops, busy);
    };
    for (size_t k = 0; k < ops.size(); ++k) {
      Op* op = ops[k];
      if (op->has(kPure) || tested_->is_bookkeeping(op)) continue;
      if (!tested_->may_be_busy(op)) {
        emit(op);
        continue;
      }
      b.when(map(op->operands[0]), [&] { test_region(*op->regions[0]); }, [&] { test_region(*op->regions[1]); });
      // What follows may be safe only after the writes that were left out.
      return b.when(b.invert(b.load(busy)), [&] { test(ops.subspan(k + 1), busy); });
    }
  }

  const Target& target_;
  const Rounds* tested_ = nullptr;
  Op* position_ = nullptr;
  std::unordered_set<const Op*> tested_products_;
};

}  // namespace

Function skip_quiet_rounds(const Function& function, const Target& target) {
  return QuietSkipper(function, target).run();
}

}  // namespace tilery::transform
