#include <algorithm>
#include <unordered_set>

#include "analysis/varying.h"
#include "ir/choices.h"
#include "ir/remarks.h"
#include "transform/expand/expansions.h"
#include "transform/lane_choice.h"
#include "transform/loop_body.h"
#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

constexpr int64_t kStretch = 256;
constexpr size_t kMostBuffers = 8;

using OpSet = std::unordered_set<const Op*>;

// A sequential loop's body in three parts: library functions that need nothing of its chain, the chain itself, and the
// statements with library functions that only take from it.
class Parts {
 public:
  explicit Parts(const Op* loop) : body(loop), block_(loop->body()) {
    const analysis::Varying varying(loop);
    OpSet chain;
    for (Op* op : block_.ops) {
      if (op->has(kPure) || body.is_recomputable(op)) continue;
      if (may_come_later(op, varying)) {
        late.push_back(op);
      } else {
        walk(op, [&](const Op* inner) { collect_operands(inner, chain); });
      }
    }
    const auto is_own_function = [&](const Op* op) { return op->has(kCallsLibrary) && !chain.contains(op); };
    std::erase_if(late, [&](const Op* statement) {
      OpSet own;
      collect_operands(statement, own);
      if (std::ranges::any_of(own, is_own_function)) return false;
      chain.merge(own);
      return true;
    });
    OpSet after;
    for (const Op* statement : late) collect_operands(statement, after, chain);
    for (Op* op : block_.ops) {
      if (body.is_recomputable(op)) {
        if (chain.contains(op) && calls_library(op)) early.push_back(op);
      } else if (after.contains(op) && (chain.contains(op) || !op->has(kPure))) {
        passed.push_back(op);
      }
    }
  }

  LoopBody body;
  Ops early;   // Values that the chain takes from the first part.
  Ops passed;  // Values that it leaves for the last.
  Ops late;    // The last part's statements.

 private:
  // Goes through pure operations, as far as those that are recomputable or among the `ends`.
  void collect_operands(const Op* op, OpSet& found, const OpSet& ends = {}) {
    for (const Op* operand : op->operands) {
      if (inside(operand, block_) && found.insert(operand).second && operand->has(kPure) &&
          !body.is_recomputable(operand) && !ends.contains(operand))
        collect_operands(operand, found, ends);
    }
  }

  bool calls_library(const Op* value) {
    if (!inside(value, block_) || cheap_.contains(value)) return false;
    if (value->has(kCallsLibrary) ||
        std::ranges::any_of(value->operands, [&](const Op* op) { return calls_library(op); }))
      return true;
    cheap_.insert(value);
    return false;
  }

  bool may_come_later(const Op* op, const analysis::Varying& varying) {
    if (!(op->is(Kind::Store) || op->is(Kind::Update)) || op->flag(kAtomic) || inside(array_of(op), block_) ||
        body.accesses_to(array_of(op)).size() > 1)
      return false;
    if (array_of(op)->is(Kind::Var)) return op->is(Kind::Update);
    return !array_of(op)->flag(kSelfOverlap) && body.is_recomputable(offset_of(op)) &&
           std::abs(varying.stride(offset_of(op)).value_or(0)) == 1;
  }

  const Block& block_;
  OpSet cheap_;
};

class RecurrenceSplitter : public Rewriter {
 public:
  RecurrenceSplitter(const Function& function, const Target& target) : Rewriter(function), target_(target) {}

 private:
  Op* rewrite(Op* old) override {
    if (!is_long_serial_loop(old) || !any_has(old, kCallsLibrary) || any_has(old, kFails | kEffect) ||
        any_op(old->body(), is_loop) || !can_vectorise(old) || is_in_lanes(old))
      return copy(old);
    // A last bit that differs from that of the scalar code around the loop could break a tie.
    const auto compares = [](const Op* op) { return op->has(kGivesBool) && is_float(op->operands[0]->dtype()); };
    if (!b.context().reorder || (any_op(old, compares) && !rounds_alike_in_lanes(old, target_))) return copy(old);
    Parts parts(old);
    if ((parts.early.empty() && parts.late.empty()) || parts.early.size() + parts.passed.size() > kMostBuffers ||
        !choose_whether(b, old, "split_recurrence", true, "its functions are far quicker on vectors"))
      return copy(old);
    remark(b, Verdict::Rearranged, old, "the functions that are not part of its chain run apart, on vectors");
    Op* extent = b.max(map(old->operands[0]), b.index(0));
    b.loop(b.ceil_div(extent, kStretch), Mode::Serial, [&](Op* n) {
      Op* first = b.mul(n, kStretch);
      run_stretch(old, parts, first, b.min(b.sub(extent, first), b.index(kStretch)));
    });
    return nullptr;
  }

  void run_stretch(const Op* loop, Parts& parts, Op* first, Op* count) {
    std::unordered_map<const Op*, Op*> buffers;
    for (const Ops* values : {&parts.early, &parts.passed}) {
      for (const Op* value : *values) buffers[value] = b.alloc(value->dtype(), {b.index(kStretch)});
    }
    const auto run = [&](Mode mode, const Ops& taken, const Ops& left, const auto& is_own) {
      const auto iteration = [&](Op* k) {
        start_block(loop->body(), {b.add(first, k)});
        for (const Op* value : taken) bind(value, b.load(buffers.at(value), {k}));
        for (Op* op : loop->body().ops) {
          if (!op->has(kPure) && std::ranges::count(taken, op) == 0 && (parts.body.is_recomputable(op) || is_own(op)))
            emit(op);
        }
        for (Op* value : left) b.store(buffers.at(value), map(value), {k});
      };
      b.loop(count, mode, iteration, mode == Mode::Lanes ? lanes_for(loop, target_) : 0);
    };
    const auto is_late = [&](const Op* op) { return std::ranges::count(parts.late, op) > 0; };
    run(Mode::Lanes, {}, parts.early, [](const Op*) { return false; });
    run(Mode::Serial, parts.early, parts.passed, std::not_fn(is_late));
    Ops all = parts.early;
    std::ranges::copy(parts.passed, std::back_inserter(all));
    run(Mode::Lanes, all, {}, is_late);
  }

  const Target& target_;
};

}  // namespace

Function split_recurrences(const Function& function, const Target& target) {
  return RecurrenceSplitter(function, target).run();
}

}  // namespace tilery::transform
