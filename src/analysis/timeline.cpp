#include "analysis/timeline.h"

#include <algorithm>

namespace tilery::analysis {

using namespace ir;

Timeline::Timeline(const Function& function) : start_(function.op_count()), end_(function.op_count()) {
  int clock = 0;
  number(function.body(), clock);
}

void Timeline::number(const Block& block, int& clock) {
  for (Op* op : block.ops) {
    start_[op->id] = ++clock;
    if (op->has(kWrites)) writes_.push_back(op);
    for (const Block* region : op->regions) number(*region, clock);
    end_[op->id] = clock;
  }
}

const Op* Timeline::loop_between(const Op* from, const Op* to) {
  const Op* loop = nullptr;
  for (const Block* block = to->parent; block->depth > std::max(from->parent->depth, 1); block = block->outer) {
    if (!block->owner->is(Kind::If)) loop = block->owner;
  }
  return loop;
}

Ops Timeline::writes_between(const Op* array, const Op* from, const Op* to) const {
  const Op* loop = loop_between(from, to);
  const int last = end_[(loop ? loop : to)->id];
  Ops found;
  auto write = std::ranges::upper_bound(writes_, end_[from->id], {}, [&](const Op* op) { return start_[op->id]; });
  for (; write != writes_.end() && start_[(*write)->id] <= last; ++write) {
    if (may_alias(array, array_of(*write)) || ((*write)->is(Kind::Exchange) && (*write)->operands[1] == array))
      found.push_back(*write);
  }
  return found;
}

}  // namespace tilery::analysis
