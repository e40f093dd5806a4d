#include "transform/wrapping_check.h"

#include <algorithm>

#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

class WrapDeferrer : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Op* rewrite(Op* old) override {
    const bool defers = is_wrapping_check(old) && old->operands[0]->operands[0]->parent == old->parent &&
                        in_loop(old) && !is_in_lanes(old);
    return defers ? check_before_wrapping(old) : copy(old);
  }

  // A key that is in range as it stands needs no wrap, so that leaves the usual path along with the check.
  Op* check_before_wrapping(Op* check) {
    Op* wrapped = check->operands[0]->operands[0];
    Op* extent = map(check->operands[0]->operands[1]);
    Op* index = b.var_holding(map(wrapped->operands[0]));
    b.begin(Kind::If, {}, {b.lt(b.load(index), extent)}, {.flags = kLikely});
    b.enter(1);
    Op* from_end = b.add(b.load(index), extent);  // Loading it here keeps the builder from hoisting this.
    Ops operands = map(check->operands);
    operands[0] = b.lt(from_end, extent);
    b.make(Kind::Check, {}, operands, check->attrs);
    b.store(index, from_end);
    b.end();
    bind(wrapped, b.load(index));
    return nullptr;
  }
};

}  // namespace

bool is_wrapping_check(const Op* op) {
  if (!op->is(Kind::Check) || !op->operands[0]->is(Kind::Lt)) return false;
  const Op* wrapped = op->operands[0]->operands[0];
  if (!is_unsigned(wrapped->dtype()) || !wrapped->is(Kind::Min) || !wrapped->operands[1]->is(Kind::Add)) return false;
  return std::ranges::is_permutation(wrapped->operands[1]->operands,
                                     Ops{wrapped->operands[0], op->operands[0]->operands[1]});
}

Function defer_wraps(const Function& function, const Target& /*target*/) { return WrapDeferrer(function).run(); }

}  // namespace tilery::transform
