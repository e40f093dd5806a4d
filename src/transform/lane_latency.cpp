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
constexpr int64_t kMostOps = 800;  // A longer body spills its registers, and compiles slowly.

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
    const int64_t cost = op->has(kPure) ? info(op->kind).cost : 0;
    ready[op->has(kWrites) && !is_memory_access(op) ? array_of(op) : op] =
        start + cost * (is_float(op->dtype()) ? 3 : 2);
    chain = std::max(chain, start);
    work += cost;
    return ++count > kMostOps;
  });
  return !unsuitable && accumulators_of(loop).empty() && chain >= kLongChain && chain * kIssuedPerCycle > work;
}

}  // namespace tilery::transform
