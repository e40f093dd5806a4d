#include <algorithm>

#include "analysis/conflicts.h"
#include "ir/fold.h"
#include "ir/remarks.h"
#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

bool is_same_accumulation(const Op* update, const Op* other) {
  return other->is(Kind::Update) && other->attrs.combiner == update->attrs.combiner &&
         array_of(other) == array_of(update) && std::ranges::equal(subscripts_of(other), subscripts_of(update));
}

class AccumulationPromoter : public Rewriter {
 public:
  explicit AccumulationPromoter(const Function& function) : Rewriter(function), conflicts_(function) {}

 private:
  // Updates of one element that a loop keeps in a variable.
  struct Kept {
    Op* update;
    Op* sum;
    Op* happened;  // A Var, or null if the update is made whenever `runs`.
    Op* runs;
    int flags = 0;
  };

  Op* rewrite(Op* old) override {
    if (const Kept* kept = keeper_of(old)) {
      b.update(old->attrs.combiner, kept->sum, map(stored_value(old)));
      if (kept->happened) b.update(Kind::Or, kept->happened, b.boolean(true));
      return nullptr;
    }
    if (!is_loop(old) && !old->is(Kind::Tile)) return copy(old);
    const size_t outer = kept_.size();
    walk(old, [&](Op* op) {
      if (op->is(Kind::Update) && !keeper_of(op) && can_keep(op, old)) keep(op, old);
    });
    copy(old);
    // The element need not exist unless the loop does update it.
    for (; kept_.size() > outer; kept_.pop_back()) {
      const Kept& kept = kept_.back();
      b.source = kept.update->source;
      b.when(kept.happened ? b.load(kept.happened) : kept.runs, [&] {
        b.update(kept.update->attrs.combiner, map(array_of(kept.update)), b.load(kept.sum),
                 map(subscripts_of(kept.update)), kept.flags);
      });
    }
    return nullptr;
  }

  const Kept* keeper_of(const Op* op) const {
    const auto kept =
        std::ranges::find_if(kept_, [&](const Kept& each) { return is_same_accumulation(each.update, op); });
    return kept == kept_.end() ? nullptr : &*kept;
  }

  bool can_keep(const Op* update, const Op* loop) {
    const Op* array = array_of(update);
    // Nothing may come between loops that a schedule maps together.
    if (mapping_of(loop) != 0 && loop->parent->owner && mapping_of(loop->parent->owner) == mapping_of(loop))
      return false;
    const auto in_loop_body = [&](const Op* op) { return op->parent->depth > loop->parent->depth; };
    if (array->is(Kind::Var) || is_half(array->dtype()) || (is_float(array->dtype()) && !b.context().reorder) ||
        in_loop_body(array) || std::ranges::any_of(subscripts_of(update), in_loop_body)) {
      return false;
    }
    return !any_op(loop, [&](const Op* other) {
      return is_access(other) && may_alias(array, array_of(other)) && !is_same_accumulation(update, other) &&
             conflicts_.may_meet(update, other, *loop->parent);
    });
  }

  void keep(Op* update, const Op* loop) {
    remark(b, Verdict::Rearranged, update, "accumulated in a variable, and stored once after its loop");
    const DType dtype = array_of(update)->dtype();
    Kept kept{update, b.var(value_type(dtype), array_of(update)->attrs.text), nullptr, b.boolean(true)};
    b.store(kept.sum, b.constant(identity(update->attrs.combiner, dtype)));
    bool regular =
        !any_op(loop, [&](const Op* op) { return op->parent != update->parent && is_same_accumulation(update, op); });
    for (const Block* block = update->parent; regular && block != loop->parent; block = block->outer) {
      const Op* around = block->owner;
      regular = (around->is(Kind::For) || around->is(Kind::Tile)) &&
                around->operands[0]->parent->depth <= loop->parent->depth;
      if (regular) kept.runs = b.both(kept.runs, b.lt(b.index(0), map(around->operands[0])));
    }
    if (!regular) kept.happened = b.var_holding(b.boolean(false));
    if (regular && holds(b, kept.runs)) kept.runs = b.boolean(true);
    const auto is_atomic = [&](const Op* op) { return is_same_accumulation(update, op) && op->flag(kAtomic); };
    if (any_op(loop, is_atomic)) kept.flags = kAtomic;
    kept_.push_back(kept);
  }

  analysis::Conflicts conflicts_;
  std::vector<Kept> kept_;
};

}  // namespace

Function promote_accumulations(const Function& function, const Target& /*target*/) {
  return AccumulationPromoter(function).run();
}

}  // namespace tilery::transform
