#include "ir/rewriter.h"
#include "transform/expand/expansions.h"
#include "transform/loops.h"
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
        const Builder::Outside outside(b, depth_of(b, old, operands));
        Op* result = expand_division(b, target_, old->kind, operands[0], operands[1]);
        return old->dtype() == DType::Index ? b.assume(result, old->range) : result;
      }
      case Kind::Cast: return expand_cast(b, target_, map(old->operands[0]), old->dtype());
      case Kind::NthBit: return expand_nth_bit(b, target_, map(old->operands[0]), map(old->operands[1]));
      case Kind::Param: return param(old);
      case Kind::Load:
      case Kind::LoadLanes:
      case Kind::Prefetch: return b.make(old->kind, old->type, access_operands(old, 1), old->attrs);
      case Kind::Store:
      case Kind::StoreLanes: return b.make(old->kind, old->type, access_operands(old, 2), old->attrs);
      case Kind::Atomic: {
        if (is_conditional_swap(old)) return expand_conditional_swap(b, target_, access_operands(old, 3));
        const Ops operands = access_operands(old, 2);
        Op* before = expand_atomic(b, target_, old->attrs.combiner, operands[0], operands[1],
                                   {operands.begin() + 2, operands.end()});
        return old->type.form == Form::Value ? expand_cast(b, target_, before, old->dtype()) : nullptr;
      }
      default: return old->has(kCallsLibrary) ? expand_library_call(b, target_, old, map(old->operands)) : copy(old);
    }
  }

  // A device faults on an element that is not aligned to its size, so such an array is addressed by bytes.
  Op* param(Op* old) {
    Attributes attrs = old->attrs;
    if (target_.is_device() && !old->flag(kByteStrides)) {
      Op* address = b.make(Kind::Address, value_type(DType::Index), {}, {.param = attrs.param});
      Op* excess = b.both(address, b.index(bytes_of(old->dtype()) - 1));
      if (!b.decide(b.eq(excess, b.index(0)))) attrs.flags |= kByteStrides;
    }
    return copy(old, attrs);
  }

  Ops access_operands(const Op* old, size_t offset_at) {
    Ops operands = map(old->operands);
    if (operands[0]->flag(kByteStrides) && !array_of(old)->flag(kByteStrides)) {
      operands[offset_at] = b.mul(b.cast(operands[offset_at], DType::Index), bytes_of(operands[0]->dtype()));
    }
    return operands;
  }

  const Target& target_;
};

}  // namespace

Function expand_math(const Function& function, const Target& target) { return MathExpander(function, target).run(); }

}  // namespace tilery::transform
