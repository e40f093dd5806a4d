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
  ir::walk(launch.body(), [&](const Op* op) {
    if (!is_alloc_in(*op, ir::Space::Shared)) return;
    const int64_t start = (bytes + kAlignment - 1) / kAlignment * kAlignment;
    offsets[op] = start;
    bytes = start + fixed_elements(*op) * bytes_of(op->dtype());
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
