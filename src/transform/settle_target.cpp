#include "transform/settle_target.h"

#include "ir/fold.h"
#include "ir/rewriter.h"

namespace tilery::transform {

using namespace ir;

namespace {

class TargetSettler : public Rewriter {
 public:
  TargetSettler(const Function& function, const Target& target) : Rewriter(function), target_(target) {}

 private:
  Op* rewrite(Op* old) override {
    // A loop over the blocks of a row that has turned out to be one block. On a device it stays, and so gives the row
    // to one thread rather than to a whole team in step.
    // The front end's own serial loops have a count of 1.
    const bool may_go = old->attrs.mode == Mode::Parallel ? !target_.is_device()
                                                          : old->attrs.mode == Mode::Serial && old->attrs.count == 1;
    if (old->is(Kind::For) && may_go && !old->operands[0]->is(Kind::Const) && is_constant(map(old->operands[0]), 1)) {
      inline_block(old->body(), {b.index(0)});
      return nullptr;
    }
    if (!old->is(Kind::ByTarget)) return copy(old);
    Op* value = map(old->operands[target_.is_device() ? 1 : 0]);
    return value->dtype() == DType::Bool && hint(b.context(), value) ? b.boolean(b.decide(value)) : value;
  }

  const Target& target_;
};

}  // namespace

Function settle_target(const Function& function, const Target& target) { return TargetSettler(function, target).run(); }

}  // namespace tilery::transform
