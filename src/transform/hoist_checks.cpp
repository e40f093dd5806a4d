#include <algorithm>
#include <unordered_set>

#include "ir/remarks.h"
#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

// A subscript that counts up or down with a loop from a start that is known before it.
bool steps_with(const Op* op, const Op* loop) {
  if (!op->is(Kind::Subscript) || inside(op->operands[1], loop->body())) return false;
  const Op* index = loop->body().args[0];
  const Linear sum = linear_form(op->operands[0]);
  const auto known = [&](const Linear::Term& term) { return term.atom == index || !inside(term.atom, loop->body()); };
  return std::abs(sum.factor_of(index)) == 1 && std::ranges::all_of(sum.terms, known);
}

class CheckHoister : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Op* rewrite(Op* old) override {
    if (in_range_.contains(old)) return map(old->operands[0]);
    if (!old->is(Kind::For) || old->attrs.mode != Mode::Parallel || old->flag(kScheduled) ||
        is_small(old->operands[0]) || any_op(old->body(), is_loop)) {
      return copy(old);
    }
    Op* all_in_range = b.boolean(true);
    for (Op* op : old->body().ops) {
      if (!steps_with(op, old)) continue;
      remark(b, Verdict::Rearranged, op, "tested once before its loop, and in it only if that fails");
      all_in_range = b.both(all_in_range, stays_in_range(op, old));
      in_range_.insert(op);
    }
    if (in_range_.empty()) return copy(old);
    b.begin(Kind::If, {}, {all_in_range}, {.flags = kLikely});
    copy(old);
    in_range_.clear();
    b.enter(1);
    Attributes attrs = old->attrs;
    attrs.mode = Mode::Serial;
    copy(old, attrs);
    b.end();
    return nullptr;
  }

  // The start comes from data, so it is compared before it is used in anything that could overflow.
  Op* stays_in_range(const Op* subscript, const Op* loop) {
    const Op* index = loop->body().args[0];
    const Linear sum = linear_form(subscript->operands[0]);
    Op* start = map(sum.without(index));
    Op* size = map(subscript->operands[1]);
    Op* room = sum.factor_of(index) > 0 ? b.sub(size, start) : b.add(start, 1);
    return b.both(b.both(b.le(b.index(0), start), b.lt(start, size)), b.le(map(loop->operands[0]), room));
  }

  std::unordered_set<const Op*> in_range_;
};

}  // namespace

Function hoist_checks(const Function& function, const Target& /*target*/) { return CheckHoister(function).run(); }

}  // namespace tilery::transform
