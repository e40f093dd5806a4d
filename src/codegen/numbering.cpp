#include "codegen/numbering.h"

#include <algorithm>

namespace tilery::codegen {

using ir::Kind;
using ir::Op;

Numbering::Numbering(const ir::Function& function) {
  const auto number = [&](Op* op) {
    if (!op->is(Kind::Check) && !op->is(Kind::Launch)) return;
    ir::Ops& list = op->is(Kind::Check) ? checks : launches;
    numbers[op] = std::ssize(list);
    list.push_back(op);
  };
  ir::walk(function.prologue(), number);
  ir::walk(function.body(), number);
}

int64_t fixed_elements(const Op& alloc) {
  const auto count = ir::constant_of(alloc.operands.at(0));
  if (!count) throw InternalError("a private or shared array has no constant size");
  return std::max<int64_t>(*count, 1);
}

ir::Ops views_of(const Op& launch) {
  ir::Ops views;
  std::ranges::copy_if(launch.body().ops, std::back_inserter(views),
                       [](const Op* op) { return op->is(Kind::Describe); });
  return views;
}

SharedLayout::SharedLayout(const Op& launch) {
  constexpr int64_t kUsualAlignment = 128;
  alignment = views_of(launch).empty() ? kUsualAlignment : 1024;  // The swizzle of tiles repeats every eight lines.
  std::vector<const Op*> live;
  bool quiet = false;  // No thread is still using shared memory.
  const auto end_of = [&](const Op* array) {
    return offsets.at(array) + fixed_elements(*array) * bytes_of(array->dtype());
  };
  ir::walk(launch.body(), [&](const Op* op) {
    if (op->is(Kind::Barrier) && op->parent == &launch.body()) quiet = true;
    if (op->has(ir::kReads | ir::kWrites) && is_alloc_in(*op->operands[0], ir::Space::Shared)) quiet = false;
    if (op->is(Kind::Free) && quiet) std::erase(live, op->operands[0]);
    if (!is_alloc_in(*op, ir::Space::Shared)) return;
    const int64_t unit = is_half(op->dtype()) ? alignment : kUsualAlignment;
    offsets[op] = live.empty() ? 0 : (end_of(live.back()) + unit - 1) / unit * unit;
    live.push_back(op);
    bytes = std::max(bytes, end_of(op));
  });
}

}  // namespace tilery::codegen
