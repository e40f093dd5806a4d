#include "transform/host_or_device.h"

#include <algorithm>

#include "transform/loops.h"

namespace tilery::transform {

using namespace ir;

bool on_device(const Op* op) { return is_memory_access(op) && array_of(op)->attrs.space != Space::Private; }

bool is_own_kernel(const Op* op) {
  return op->is(Kind::Launch) || (is_parallel_loop(op) && accumulators_of(op).empty());
}

bool needs_host(const Op* op) {
  if (is_parallel_loop(op)) return is_own_kernel(op);
  if (op->is(Kind::Launch) || op->is(Kind::Result) || op->is(Kind::SimplifySpace)) return true;
  if (op->is(Kind::Exchange) || op->is(Kind::Report)) return true;
  if (op->is(Kind::Alloc)) return op->attrs.space != Space::Heap;
  if (is_memory_access(op)) return !on_device(op);
  return std::ranges::any_of(op->regions,
                             [](const Block* region) { return std::ranges::any_of(region->ops, needs_host); });
}

bool needs_device(const Op* op) {
  if (op->regions.empty()) return on_device(op) && op->has(kWrites);
  return any_op(op, on_device);
}

}  // namespace tilery::transform
