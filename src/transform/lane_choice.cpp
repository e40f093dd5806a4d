#include "transform/lane_choice.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "analysis/varying.h"
#include "transform/loops.h"

namespace tilery::transform {

using namespace ir;

namespace {

// The choice serves every size, so it must not rest on the example call's.
constexpr double kTypicalExtent = 256;
constexpr double kHorizontalCost = 12;
constexpr double kRaggedRoundCost = 3;  // Of finding the lanes that are still in a loop.
constexpr double kTie = 1.005;
constexpr int64_t kLongestLoneStride = 4;
constexpr int64_t kSmallShare = 8;
// In the arrays that a loop declares, of which each lane gets a copy.
constexpr int64_t kMostLocalElements = 2 * kSmallExtent * kSmallExtent;

double trips_of(const Op* op) {
  if (op->is(Kind::While)) return kSmallExtent;
  return op->is(Kind::For) ? std::clamp<double>(static_cast<double>(op->operands[0]->range.high), 1, kTypicalExtent)
                           : 1;
}

std::span<Block* const> usual_regions(const Op* op) {
  return std::span(op->regions).first(op->flag(kLikely) ? 1 : op->regions.size());
}

bool is_short_row(const Op* op) { return is_parallel_loop(op) && is_small(op->operands[0]); }

// The cost of one vector iteration of the loop that `varying` describes. The elements of a short row that is still a
// loop are taken one at a time, and so cannot share the shuffles of a record.
double vector_cost(const Block& block, const analysis::Varying& varying, int lanes, bool in_row = false) {
  double total = 0;
  for (const Op* op : block.ops) {
    double cost = info(op->kind).cost;
    if (is_memory_access(op)) {
      const int64_t stride = std::abs(varying.stride(offset_of(op)).value_or(kSmallArray + 1));
      cost = stride <= 1 ? 1 : stride <= (in_row ? kLongestLoneStride : kSmallArray) ? 4 : 2 * lanes;
      if (op->is(Kind::Atomic) || op->flag(kAtomic)) cost = cost_in_turn(op) * lanes;
    }
    total += cost;
    const bool is_row = is_parallel_loop(op) && constant_of(op->operands[0]).value_or(kSmallArray + 1) <= kSmallArray;
    for (const Block* region : usual_regions(op))
      total += trips_of(op) *
               (vector_cost(*region, varying, lanes, is_row) + (is_loop(op) && varying(op) ? kRaggedRoundCost : 0));
  }
  return total;
}

double cost_with_own_lanes(const Op* loop, int lanes) {
  if (!can_vectorise(loop)) return std::numeric_limits<double>::infinity();
  const Op* around = loop->parent->owner;
  while (around && is_parallel_loop(around) && !is_short_row(around) && !accumulators_of(around).empty())
    around = around->parent->owner;
  return std::ceil(trips_of(loop) / lanes) *
             vector_cost(loop->body(), analysis::Varying(loop), lanes, around && is_short_row(around)) +
         kHorizontalCost * static_cast<double>(accumulators_of(loop).size());
}

double cost_with_inner_lanes(const Op* owner, int lanes) {
  double total = 0;
  for (const Block* region : usual_regions(owner)) {
    for (const Op* op : region->ops) {
      const double inner = op->regions.empty() ? info(op->kind).cost : cost_with_inner_lanes(op, lanes);
      total += is_parallel_loop(op) ? std::min(inner, cost_with_own_lanes(op, lanes)) : inner;
    }
  }
  return trips_of(owner) * total;
}

}  // namespace

int cost_in_turn(const Op* atomic) { return info(atomic->flag(kOneThread) ? Kind::Update : Kind::Atomic).cost; }

bool can_vectorise(const Op* loop) {
  int64_t local_elements = 0;
  return !any_op(loop->body(), [&](const Op* op) {
    if (!op->is(Kind::Alloc)) return op->type.lanes > 1 || op->is(Kind::Sort);
    local_elements += std::clamp<int64_t>(op->operands[0]->range.high, 0, kMostLocalElements + 1);
    return local_elements > kMostLocalElements || op->attrs.space != Space::Heap || op->flag(kScheduled);
  });
}

bool wants_lanes(const Op* loop, int lanes) {
  if (holds_mapped(loop, kOnLanes)) return false;
  if (loop->flag(kOnLanes)) return true;
  if (!any_op(loop->body(), is_parallel_loop)) return true;
  // Where both gather, the inner loops' elements are nearer together, and this loop is left whole for the threads.
  return kTie * cost_with_own_lanes(loop, lanes) < cost_with_inner_lanes(loop, lanes);
}

int widest_element(const Op* loop) {
  const analysis::Varying varying(loop);
  int written = 0;
  std::array<int64_t, sizeof(double) + 1> work{};  // By bytes.
  walk(loop->body(), [&](const Op* op) {
    if (op->has(kWrites)) written = std::max(written, bytes_of(array_of(op)->dtype()));
    if (op->type.form == Form::Value && op->dtype() != DType::Index && varying(op))
      work[bytes_of(op->dtype())] += std::max(info(op->kind).cost, 1);
  });
  // A little work in 64 bits, such as Python's floats bring, can take two registers at a time.
  if (work[sizeof(double)] * kSmallShare < work[sizeof(float)]) return sizeof(float);
  int bytes = sizeof(double);
  while (bytes > written && work[bytes] == 0) --bytes;
  return bytes > 0 ? bytes : bytes_of(DType::Index);
}

int lanes_for(const Op* loop, const Target& target) { return std::max(2, target.vector_bytes / widest_element(loop)); }

}  // namespace tilery::transform
