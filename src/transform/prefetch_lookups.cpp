#include <algorithm>
#include <unordered_map>

#include "ir/choices.h"
#include "ir/remarks.h"
#include "transform/loop_body.h"
#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

constexpr int64_t kAhead = 64;  // Iterations.
constexpr int64_t kLongLoop = 4096;
constexpr int64_t kStretch = 1024;
constexpr int64_t kNearby = 8192;   // Elements.
constexpr int kLongestOffset = 32;  // Operations, which are done twice.
constexpr size_t kMostLookups = 4;

// The accesses of a loop whose offsets follow from keys that it reads in order, so that later ones can be foreseen.
class Lookups {
 public:
  explicit Lookups(const Op* loop) : body_(loop), block_(loop->body()) {
    for (Op* statement : block_.ops) {
      // A search's first probe is in the test of its While.
      for (Op* op : statement->is(Kind::While) ? statement->regions[0]->ops : Ops{statement}) {
        int budget = kLongestOffset;
        reads_key_ = false;
        const auto is_same = [&](const Op* other) { return array_of(other) == array_of(op); };
        if (is_memory_access(op) && !inside(array_of(op), block_) && std::ranges::none_of(accesses, is_same) &&
            can_foresee(offset_of(op), budget) && reads_key_)
          accesses.push_back(op);
      }
    }
  }

  // What a Var of the iteration's own holds at first; null for anything else.
  Op* first_value(const Op* load) const {
    const Op* var = array_of(load);
    if (!var->is(Kind::Var) || var->parent != &block_) return nullptr;
    const Op* first = body_.accesses_to(var)[0];
    return first->is(Kind::Store) && first->parent == &block_ ? stored_value(first) : nullptr;
  }

  Ops accesses;

 private:
  bool can_foresee(const Op* value, int& budget) {
    if (!inside(value, block_) || value == block_.args[0]) return true;
    if (--budget < 0 || value->has(kCallsLibrary)) return false;
    if (value->is(Kind::Assume)) return can_foresee(value->operands[0], budget);
    if (value->has(kPure))
      return std::ranges::all_of(value->operands, [&](const Op* operand) { return can_foresee(operand, budget); });
    if (!value->is(Kind::Load)) return false;
    if (const Op* held = first_value(value)) return can_foresee(held, budget);
    // Only such a load is in range in every iteration.
    if (!is_memory_access(value) || inside(array_of(value), block_) || !body_.always_runs(value) ||
        !is_counted(offset_of(value)))
      return false;
    reads_key_ |= depends_on(offset_of(value), block_.args[0]);
    return true;
  }

  LoopBody body_;
  const Block& block_;
  bool reads_key_ = false;
};

class LookupPrefetcher : public Rewriter {
 public:
  LookupPrefetcher(const Function& function, const Target& target) : Rewriter(function), target_(target) {}

 private:
  using Copies = std::unordered_map<const Op*, Op*>;

  Op* rewrite(Op* old) override {
    if (!is_long_serial_loop(old) || !old->operands[0]->invariant() || is_in_lanes(old)) return copy(old);
    // Beside other work the misses hardly count.
    const auto is_long = [](const Op* op) {
      return op->is(Kind::Tasks) || (op->is(Kind::For) && !is_small(op->operands[0]));
    };
    if (any_op(old->body(), is_long)) return copy(old);
    Lookups lookups(old);
    Op* extent = map(old->operands[0]);
    std::erase_if(lookups.accesses, [&](const Op* access) {
      Op* count = elements_in(array_of(access));
      const int64_t cached = target_.l3_bytes / 2 / bytes_of(array_of(access)->dtype());
      return !count || !holds(b, b.both(b.le(b.index(kLongLoop), extent), b.lt(b.index(cached), count)));
    });
    if (lookups.accesses.empty() || lookups.accesses.size() > kMostLookups) return copy(old);
    const int64_t ahead = choose(b, old, "prefetch_lookups", kAhead, {0, 16, kAhead, 128},
                                 "the table is too large for the cache", Rounding::Same);
    if (ahead == 0) return copy(old);
    remark(b, Verdict::Rearranged, old, "what its keys will look up is fetched {} iterations ahead", ahead);
    b.loop(b.ceil_div(extent, kStretch), Mode::Serial,
           [&](Op* n) { run_stretch(old, lookups, b.mul(n, kStretch), ahead); });
    return nullptr;
  }

  // Keys that stay close together need no help, so two of them decide for the stretch.
  void run_stretch(const Op* loop, const Lookups& lookups, Op* first, int64_t ahead) {
    Op* extent = map(loop->operands[0]);
    const auto offsets_at = [&](Op* index) {
      Copies copies{{loop->body().args[0], b.min(index, b.add(extent, -1))}};
      Ops offsets;
      for (const Op* access : lookups.accesses)
        offsets.push_back(foresee(offset_of(access), lookups, loop->body(), copies));
      return offsets;
    };
    const Ops near = offsets_at(first);
    const Ops far = offsets_at(b.add(first, ahead));
    Op* jumps = b.boolean(false);
    for (size_t k = 0; k < near.size(); ++k) {
      Op* apart = b.add(b.sub(b.cast(far[k], DType::U64), b.cast(near[k], DType::U64)), kNearby);
      jumps = b.either(jumps, b.lt(b.integer(apart->type, 2 * kNearby), apart));
    }
    Op* count = b.min(b.sub(extent, first), b.index(kStretch));
    const auto run = [&](bool fetches) {
      b.loop(count, Mode::Serial, [&](Op* i) {
        const Ops offsets = fetches ? offsets_at(b.add(b.add(first, i), ahead)) : Ops{};
        for (size_t k = 0; k < offsets.size(); ++k)
          b.make(Kind::Prefetch, {}, {map(array_of(lookups.accesses[k])), offsets[k]});
        inline_block(loop->body(), {b.add(first, i)});
      });
    };
    b.when(jumps, [&] { run(true); }, [&] { run(false); });
  }

  Op* foresee(Op* value, const Lookups& lookups, const Block& body, Copies& copies) {
    if (!inside(value, body)) return map(value);
    if (const auto known = copies.find(value); known != copies.end()) return known->second;
    // No check has vouched for the key yet.
    Op* same = value->is(Kind::Assume) ? value->operands[0] : nullptr;
    if (value->is(Kind::Load)) same = lookups.first_value(value);
    if (same) return foresee(same, lookups, body, copies);
    Ops operands;
    for (Op* operand : value->operands) operands.push_back(foresee(operand, lookups, body, copies));
    return copies[value] = b.make(value->kind, value->type, operands, value->attrs);
  }

  // Null if that is not known at launch.
  Op* elements_in(const Op* array) {
    if (!array->is(Kind::Param))
      return array->is(Kind::Alloc) && array->operands[0]->invariant() ? map(array->operands[0]) : nullptr;
    Ops sizes;
    for (int axis = 0; axis < std::ssize(b.context().arguments[array->attrs.param].shape); ++axis)
      sizes.push_back(b.make(Kind::Size, value_type(DType::Index), {}, {.param = array->attrs.param, .axis = axis}));
    return b.product(sizes);
  }

  const Target& target_;
};

}  // namespace

Function prefetch_lookups(const Function& function, const Target& target) {
  return LookupPrefetcher(function, target).run();
}

}  // namespace tilery::transform
