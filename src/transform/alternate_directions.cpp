#include "transform/device_kernel.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

// A failure should be an early element's, and products order their own tiles.
bool keeps_its_order(const Op* launch) {
  return any_op(launch->body(),
                [](const Op* op) { return op->has(kFails) || op->is(Kind::MatrixFma) || op->is(Kind::GroupFma); });
}

class DirectionAlternator : public Rewriter {
 public:
  DirectionAlternator(const Function& function, const Target& target) : Rewriter(function), target_(target) {
    int launches = 0;
    walk(function.body(), [&](const Op* op) { launches += !op->is(Kind::Launch) ? 0 : in_loop(op) ? 2 : 1; });
    if (launches > 1) cached_end_ = b.var_holding(b.boolean(true));
  }

 private:
  Op* rewrite(Op* old) override {
    if (!old->is(Kind::Launch) || !cached_end_) return copy(old);
    Op* groups = map(old->operands[0]);
    // Groups that all run at once have no order, and their own loops go forwards.
    Op* in_turns = b.lt(b.index(2 * threads_that_fill(target_) / old->attrs.count), groups);
    Op* backwards = keeps_its_order(old) ? b.boolean(false) : b.both(b.load(cached_end_), in_turns);
    b.store(cached_end_, b.select(b.le(b.index(target_.cores), groups), b.invert(backwards), b.load(cached_end_)));
    const Ops ids = b.begin(Kind::Launch, {}, {groups}, old->attrs)->body().args;
    Op* group = b.select(backwards, b.sub(b.add(groups, -1), ids[0]), ids[0]);
    inline_block(old->body(), {b.assume(group, ids[0]->range), ids[1]});
    return b.end();
  }

  const Target& target_;
  Op* cached_end_ = nullptr;  // Whether the last large launch ended at the end of its arrays.
};

}  // namespace

Function alternate_directions(const Function& function, const Target& target) {
  return DirectionAlternator(function, target).run();
}

}  // namespace tilery::transform
