// A While whose lanes stop at different times. Once few are left, each may finish by itself.
#include <algorithm>

#include "ir/choices.h"
#include "transform/lane_body.h"
#include "transform/lane_shuffles.h"
#include "transform/loops.h"

namespace tilery::transform {

using namespace ir;

namespace {

constexpr int64_t kRoundsPerCount = 16;  // Shorter loops would not repay taking the lanes apart.
constexpr int kScalarRoundsPerVector = 2;

// What a While takes from the rest of a loop's body.
Ops inputs_of(Op* inner, const Block& body) {
  Ops inputs;
  const auto note = [&](const Ops& values) {
    for (Op* value : values) {
      const auto holds_it = [&](const Block* region) { return inside(value, *region); };
      if (inside(value, body) && std::ranges::none_of(inner->regions, holds_it) &&
          std::ranges::count(inputs, value) == 0)
        inputs.push_back(value);
    }
  };
  walk(inner, [&](const Op* op) {
    note(op->operands);
    for (const Block* region : op->regions) note(region->yields);
  });
  return inputs;
}

}  // namespace

void LaneBody::divergent_while(Op* old) {
  const int few = most_stragglers(old);
  Op* running = b.var_holding(within_mask(b.boolean(true)));
  Op* rounds = few > 0 ? b.var_holding(b.index(0)) : nullptr;
  Op* are_few = few > 0 ? b.var_holding(b.boolean(false)) : nullptr;
  const auto are_many = [&] { return are_few ? b.invert(b.load(are_few)) : b.boolean(true); };
  b.begin(Kind::While, {}, {});
  b.when(are_many(), [&] {
    under(b.load(running), [&] { b.store(running, within_mask(rewriter_.inline_block(*old->regions[0])[0])); });
  });
  b.yield({b.both(are_many(), any(b.load(running)))});
  b.enter(1);
  under(b.load(running), [&] { rewriter_.inline_block(*old->regions[1]); });
  if (few > 0) {
    b.store(rounds, b.add(b.load(rounds), 1));
    b.when(b.eq(b.load(rounds), b.index(kRoundsPerCount)), [&] {
      b.store(rounds, b.index(0));
      Op* left = fold_lanes(b, Kind::Add, b.cast(b.load(running), DType::I16), 1);
      b.store(are_few, b.le(left, b.integer(left->type, few)));
    });
  }
  b.end();
  if (few > 0) b.when(b.load(are_few), [&] { finish_alone(old, b.load(running)); });
}

// Zero if the lanes stay together. Rounds of floats or functions wait on latency, which a vector hides.
int LaneBody::most_stragglers(const Op* old) {
  const auto keeps_together = [&](const Op* op) {
    const bool carries_floats = op->has(kWrites) && array_of(op)->is(Kind::Var) && is_float(array_of(op)->dtype());
    return carries_floats || (op != old && is_loop(op)) || op->has(kCallsLibrary) || op->is(Kind::Alloc) ||
           op->is(Kind::Atomic) || op->flag(kAtomic) ||
           (is_memory_access(op) && loop_.accesses.at(op).indexing == Indexing::Local);
  };
  if (target_.is_device() || any_op(old, keeps_together)) return 0;
  const int few = std::min(lanes_ / 4, kScalarRoundsPerVector * lanes_ / static_cast<int>(loop_.op->attrs.count));
  return few > 0 && choose_whether(b, old, "finish_alone", true, "a few lanes may go on far longer than the rest") ? few
                                                                                                                   : 0;
}

void LaneBody::finish_alone(Op* old, Op* running) {
  const Ops inputs = inputs_of(old, loop_.op->body());
  const Ops together = rewriter_.map(inputs);
  for_each_lane(running, [&](Op* lane) {
    Ops alone;
    for (size_t k = 0; k < inputs.size(); ++k) {
      const bool is_variable = inputs[k]->is(Kind::Var);
      alone.push_back(is_variable ? b.var_holding(lane_of(b.load(together[k]), lane)) : lane_of(together[k], lane));
      rewriter_.bind(inputs[k], alone.back());
    }
    is_alone_ = true;
    rewriter_.emit(old);
    is_alone_ = false;
    Op* here = b.eq(b.make(Kind::Iota, value_type(DType::Index, lanes_), {}), lane);
    for (size_t k = 0; k < inputs.size(); ++k) {
      // A uniform variable that it writes is read nowhere else.
      const auto writes_it = [&](const Op* op) { return op->has(kWrites) && array_of(op) == inputs[k]; };
      if (inputs[k]->is(Kind::Var) && together[k]->type.lanes > 1 && any_op(old, writes_it))
        b.store(together[k], b.select(here, b.load(alone[k]), b.load(together[k])));
      rewriter_.bind(inputs[k], together[k]);
    }
  });
}

}  // namespace tilery::transform
