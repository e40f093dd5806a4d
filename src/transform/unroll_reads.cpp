#include <algorithm>

#include "ir/choices.h"
#include "ir/rewriter.h"
#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

// Whether a long loop does little but wait for its reads of main memory.
bool only_gathers_terms(const Op* loop) {
  constexpr int64_t kFewSteps = 64;
  constexpr size_t kShortBody = 30;
  const Ops& ops = loop->body().ops;
  const auto is_other_work = [](const Op* op) {
    return !op->regions.empty() || op->has(kEffect | kFails) || (op->has(kWrites) && !array_of(op)->is(Kind::Var));
  };
  const auto waits = [](const Op* op) { return op->has(kReads) && array_of(op)->is(Kind::Param); };
  return loop->operands[0]->range.high > kFewSteps && ops.size() < kShortBody &&
         std::ranges::none_of(ops, is_other_work) && std::ranges::any_of(ops, waits);
}

class ReadUnroller : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Op* rewrite(Op* old) override {
    if (!old->is(Kind::For) || old->attrs.mode != Mode::Serial || !is_in_launch(old) || !only_gathers_terms(old))
      return copy(old);
    Attributes attrs = old->attrs;
    attrs.slot = static_cast<int>(
        choose(b, old, "steps_in_flight", 8, {4, 16}, "the usual four leave too few loads in flight", Rounding::Same));
    return copy(old, attrs);
  }
};

}  // namespace

Function unroll_reads(const Function& function, const Target& /*target*/) { return ReadUnroller(function).run(); }

}  // namespace tilery::transform
