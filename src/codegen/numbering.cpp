#include "codegen/numbering.h"

#include <algorithm>

#include "codegen/codegen.h"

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

std::string kernel_symbol(int64_t number) { return "tilery_kernel_" + std::to_string(number); }

bool can_fail(const Op& launch) {
  return ir::any_op(launch.body(), [](const Op* op) { return op->is(Kind::Check); });
}

SharedLayout::SharedLayout(const Op& launch) {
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
    offsets[op] = live.empty() ? 0 : (end_of(live.back()) + kAlignment - 1) / kAlignment * kAlignment;
    live.push_back(op);
    bytes = std::max(bytes, end_of(op));
  });
}

Interface interface_of(const ir::Function& function) {
  const Numbering numbering(function);
  Interface result;
  for (const Op* check : numbering.checks) {
    result.checks.push_back({check->attrs.error, check->attrs.text});
    if (check->source != nullptr) result.checks.back().source = *check->source;
  }
  for (const Op* launch : numbering.launches) {
    const SharedLayout shared(*launch);
    DeviceKernel kernel{.symbol = kernel_symbol(numbering.of(*launch)),
                        .threads = static_cast<int>(launch->attrs.count),
                        .dynamic_shared_bytes = shared.is_dynamic() ? shared.bytes : 0,
                        .can_fail = can_fail(*launch)};
    for (const Op* captured : ir::captures(launch->body())) {
      using enum DeviceKernel::Parameter;
      kernel.parameters.push_back(is_memory(*captured) ? Address : Number);
    }
    result.kernels.push_back(std::move(kernel));
  }
  return result;
}

}  // namespace tilery::codegen
