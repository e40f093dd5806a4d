#include <algorithm>

#include "analysis/varying.h"
#include "ir/choices.h"
#include "ir/remarks.h"
#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

constexpr int kCopies = 8;
constexpr int64_t kLargestTable = 1 << 18;
constexpr size_t kLongestLookup = 16;  // Operations.

// As flatten checks a key: min(key, key + n) < n, without signs.
bool is_wrapping_check(const Op* op) {
  if (!op->is(Kind::Check) || !op->operands[0]->is(Kind::Lt)) return false;
  const Op* wrapped = op->operands[0]->operands[0];
  if (!is_unsigned(wrapped->dtype()) || !wrapped->is(Kind::Min) || !wrapped->operands[1]->is(Kind::Add)) return false;
  return std::ranges::is_permutation(wrapped->operands[1]->operands,
                                     Ops{wrapped->operands[0], op->operands[0]->operands[1]});
}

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
    if (!in_lanes_ && is_wrapping_check(old) && in_loop(old) && old->operands[0]->operands[0]->parent == old->parent)
      return check_before_wrapping(old);
    if (!old->is(Kind::For) || old->attrs.mode != Mode::Lanes) return copy(old);
    if (!only_looks_up(old)) return keep_lanes(old);
    const bool cached = tables_are_cached(old);
    if (!choose_whether(b, old, "scalar_lookups", cached,
                        cached ? "the tables are in the cache" : "a gather keeps more misses in flight",
                        Rounding::Same))
      return keep_lanes(old);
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

  Op* keep_lanes(Op* loop) {
    in_lanes_ = true;
    copy(loop);
    in_lanes_ = false;
    return nullptr;
  }

  // From memory, a gather keeps more misses in flight, and they hide its check.
  bool tables_are_cached(const Op* loop) {
    return std::ranges::all_of(loop->body().ops, [&](const Op* op) {
      Op* extent = is_wrapping_check(op) ? op->operands[0]->operands[1] : nullptr;
      return !extent || (extent->invariant() && holds(b, b.le(map(extent), b.integer(extent->type, kLargestTable))));
    });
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

  bool in_lanes_ = false;
};

}  // namespace

Function unroll_lookups(const Function& function, const Target& /*target*/) { return LookupUnroller(function).run(); }

}  // namespace tilery::transform
