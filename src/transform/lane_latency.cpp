#include "transform/lane_latency.h"

#include <algorithm>
#include <unordered_map>

#include "analysis/varying.h"
#include "transform/loops.h"

namespace tilery::transform {

using namespace ir;

namespace {

constexpr int64_t kLongChain = 128;  // Cycles.
constexpr int64_t kIssuedPerCycle = 3;
constexpr int64_t kShufflesPerField = 6;
constexpr int64_t kMostOps = 800;   // A longer body spills its registers, and compiles slowly.
constexpr int64_t kSlowRound = 24;  // Cycles.

int64_t cost_of(const Op* op) { return op->has(kPure) ? info(op->kind).cost : 0; }
int64_t latency_of(const Op* op) { return cost_of(op) * (is_float(op->dtype()) ? 3 : 2); }

// What later operations name as their operand, to get this one's result.
const Op* holder_of(const Op* op) { return op->has(kWrites) && !is_memory_access(op) ? array_of(op) : op; }

}  // namespace

bool waits_on_latency(const Op* loop) {
  const analysis::Varying varying(loop);
  std::unordered_map<const Op*, int64_t> ready;  // The cycle in which each value is, or each variable's.
  int64_t chain = 0;
  int64_t work = 0;
  int64_t count = 0;
  const bool unsuitable = any_op(loop->body(), [&](const Op* op) {
    if (op->is(Kind::Alloc) || op->is(Kind::For) || op->is(Kind::Atomic) || op->flag(kAtomic)) return true;
    const int64_t stride = is_memory_access(op) ? std::abs(varying.stride(offset_of(op)).value_or(kSmallArray + 1)) : 0;
    if (stride > kSmallArray) return true;
    if (stride > 1) count += kShufflesPerField;
    if (!varying(op) || op->dtype() == DType::Index) return false;
    int64_t start = 0;
    for (const Op* operand : op->operands) start = std::max(start, ready[operand]);
    ready[holder_of(op)] = start + latency_of(op);
    chain = std::max(chain, start);
    work += cost_of(op);
    return ++count > kMostOps;
  });
  return !unsuitable && accumulators_of(loop).empty() && chain >= kLongChain && chain * kIssuedPerCycle > work;
}

bool has_slow_rounds(const Op* loop) {
  // A `while` also waits for its test, which takes a mask to a branch.
  if (!loop->is(Kind::For)) return loop->is(Kind::While);
  std::unordered_map<const Op*, int64_t> ready;  // Of what follows from the last round's variables.
  const auto is_carried = [&](const Op* holder) { return holder->is(Kind::Var) && !inside(holder, loop->body()); };
  walk(loop->body(), [&](const Op* op) {
    if (is_carried(holder_of(op))) ready[holder_of(op)] = 0;
  });
  return any_op(loop->body(), [&](const Op* op) {
    for (const Op* operand : op->operands) {
      if (!ready.contains(operand)) continue;
      const int64_t cycle = ready.at(operand) + latency_of(op);
      ready[holder_of(op)] = std::max(ready[holder_of(op)], cycle);
    }
    return is_carried(holder_of(op)) && ready.at(holder_of(op)) >= kSlowRound;
  });
}

Fresh fresh_values_of(const Op* loop) {
  const Op* around = loop->parent->owner;
  if (!around || !around->is(Kind::For) || accumulators_of(loop).empty()) return Fresh::Nowhere;
  const auto pace = [](const Op* access, const Op* of) {
    return linear_form(offset_of(access)).factor_of(of->body().args[0]);
  };
  Fresh found = Fresh::Nowhere;
  for (const Op* write : around->body().ops) {
    if (!writes_memory(write)) continue;
    walk(loop->body(), [&](const Op* read) {
      if (!is_memory_access(read) || array_of(read) != array_of(write)) return;
      const bool slides = std::abs(pace(write, around)) == 1 && pace(read, around) == pace(write, around);
      if (slides || depends_on(loop->operands[0], around->body().args[0]))
        found = slides && pace(read, loop) == -pace(write, around) ? Fresh::First : Fresh::Last;
    });
  }
  return found;
}

}  // namespace tilery::transform
