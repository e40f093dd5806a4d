#include "ir/rewriter.h"
#include "transform/expand/expansions.h"
#include "transform/passes.h"

namespace tilery::transform {
namespace {

using namespace ir;

class MathExpander final : public Rewriter {
 public:
  MathExpander(const Function& function, const Target& target) : Rewriter(function, Stage::Lane), target_(target) {}

 private:
  Op* rewrite(Op* old) override {
    switch (old->kind) {
      case Kind::FloorDiv:
      case Kind::Mod: {
        const Ops operands = map(old->operands);
        Op* result = expand_division(b, old->kind, operands[0], operands[1]);
        return old->dtype() == DType::Index ? b.assume(result, old->range) : result;
      }
      case Kind::Cast: return expand_cast(b, target_, map(old->operands[0]), old->dtype());
      case Kind::Exp:
      case Kind::Log:
      case Kind::Tanh:
        return target_.is_device() ? copy(old) : expand_function(b, target_, old->kind, map(old->operands[0]));
      case Kind::Atomic: {
        const Ops operands = map(old->operands);
        Op* before = expand_atomic(b, target_, old->attrs.combiner, operands[0], operands[1], map(subscripts_of(old)));
        return old->type.form == Form::Value ? expand_cast(b, target_, before, old->dtype()) : nullptr;
      }
      default: return copy(old);
    }
  }

  const Target& target_;
};

}  // namespace

bool is_in_launch(const Op* op) {
  for (const Block* block = op->parent; block->owner != nullptr; block = block->outer) {
    if (block->owner->is(Kind::Launch)) return true;
  }
  return false;
}

Function expand_math(const Function& function, const Target& target) { return MathExpander(function, target).run(); }

}  // namespace tilery::transform
