#include <algorithm>

#include "analysis/varying.h"
#include "ir/choices.h"
#include "ir/remarks.h"
#include "transform/loops.h"
#include "transform/passes.h"
#include "transform/wrapping_check.h"

namespace tilery::transform {

using namespace ir;

namespace {

constexpr int kCopies = 8;
constexpr int64_t kLargestTable = 1 << 18;
constexpr size_t kLongestLookup = 16;  // Operations.

bool only_looks_up(const Op* loop) {
  const Ops& ops = loop->body().ops;
  const auto computes = [](const Op* op) {
    return !op->regions.empty() || op->is(Kind::Update) || (op->has(kLanewise) && is_float(op->dtype()));
  };
  if (loop->flag(kOnLanes) || ops.size() > kLongestLookup || std::ranges::any_of(ops, computes)) return false;
  const analysis::Varying varying(loop);
  return std::ranges::any_of(ops, [&](const Op* op) { return is_wrapping_check(op) && varying(op); });
}

class LookupUnroller : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Op* rewrite(Op* old) override {
    if (!old->is(Kind::For) || old->attrs.mode != Mode::Lanes || !only_looks_up(old)) return copy(old);
    const bool cached = tables_are_cached(old);
    if (!choose_whether(b, old, "scalar_lookups", cached,
                        cached ? "the tables are in the cache" : "a gather keeps more misses in flight",
                        Rounding::Same))
      return copy(old);
    remark(b, Verdict::Scalar, old, "it only looks values up, and scalar loads hide their checks");
    Op* extent = b.max(map(old->operands[0]), b.index(0));
    Op* steps = b.floor_div(extent, kCopies);
    b.loop(steps, Mode::Serial, [&](Op* step) {
      for (int copy = 0; copy < kCopies; ++copy) inline_block(old->body(), {b.add(b.mul(step, kCopies), copy)});
    });
    b.loop(b.mod(extent, kCopies), Mode::Serial,
           [&](Op* i) { inline_block(old->body(), {b.add(b.mul(steps, kCopies), i)}); });
    return nullptr;
  }

  // From memory, a gather keeps more misses in flight, and they hide its check.
  bool tables_are_cached(const Op* loop) {
    return std::ranges::all_of(loop->body().ops, [&](const Op* op) {
      Op* extent = is_wrapping_check(op) ? op->operands[0]->operands[1] : nullptr;
      return !extent || (extent->invariant() && holds(b, b.le(map(extent), b.integer(extent->type, kLargestTable))));
    });
  }
};

}  // namespace

Function unroll_lookups(const Function& function, const Target& /*target*/) { return LookupUnroller(function).run(); }

}  // namespace tilery::transform
