#include <algorithm>

#include "ir/remarks.h"
#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

// Runs this short are worth a variant each, since they then unroll.
constexpr int64_t kLongestUnrolledRun = 4;

bool is_division(const Op* op) { return op->is(Kind::FloorDiv) || op->is(Kind::Mod); }

class QuotientSplitter : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  // An index that is now quotient * divisor + remainder.
  struct Digits {
    Op* divisor;
    Op* quotient;
    Op* remainder;
  };

  Op* rewrite(Op* old) override {
    if (const auto found = is_division(old) ? digits_.find(old->operands[0]) : digits_.end();
        found != digits_.end() && found->second.divisor == old->operands[1]) {
      return old->is(Kind::Mod) ? found->second.remainder : found->second.quotient;
    }
    const bool is_free = is_parallel_loop(old) && old->attrs.mode != Mode::Lanes && !old->flag(kScheduled);
    if (!is_free || !exact_divisor(old, old->body().args[0], map(old->operands[0]))) return copy(old);
    remark(b, Verdict::Rearranged, old, "runs as nested loops, which need no division");
    walk_digits(old, old->body().args[0], map(old->operands[0]), [&](Op* i) { inline_block(old->body(), {i}); });
    return nullptr;
  }

  static Op* find_division(const Op* loop, const Op* index, const std::function<bool(const Op*)>& wanted) {
    Op* found = nullptr;
    walk(loop->body(), [&](Op* op) {
      if (!found && is_division(op) && op->operands[0] == index && op->operands[1]->invariant() && wanted(op))
        found = op;
    });
    return found;
  }

  // What the loop divides an index by, if that divides the index's extent.
  Op* exact_divisor(const Op* loop, const Op* index, Op* extent) {
    const Op* division = find_division(loop, index, [&](const Op* op) {
      Op* divisor = map(op->operands[1]);
      return holds(b, b.both(b.lt(b.index(0), divisor), b.eq(b.mod(extent, divisor), b.index(0))));
    });
    return division ? division->operands[1] : nullptr;
  }

  // Builds the loops that take an old index through [0, extent). The quotient may be divided in turn.
  void walk_digits(const Op* loop, const Op* index, Op* extent, const std::function<void(Op*)>& body) {
    Op* divisor = index ? exact_divisor(loop, index, extent) : nullptr;
    if (!divisor) return b.loop(extent, loop->attrs.mode, body);
    Op* run = map(divisor);
    if (holds(b, b.le(run, b.index(kLongestUnrolledRun)))) run = b.specialise(run);
    const Op* quotient =
        find_division(loop, index, [&](const Op* op) { return op->is(Kind::FloorDiv) && op->operands[1] == divisor; });
    walk_digits(loop, quotient, b.floor_div(extent, run), [&](Op* outer) {
      b.loop(run, loop->attrs.mode, [&](Op* inner) {
        digits_[index] = {divisor, outer, inner};
        body(b.add(b.mul(outer, run), inner));
        digits_.erase(index);
      });
    });
  }

  std::unordered_map<const Op*, Digits> digits_;
};

}  // namespace

Function split_quotients(const Function& function, const Target& /*target*/) {
  return QuotientSplitter(function).run();
}

}  // namespace tilery::transform
