#include <algorithm>

#include "codegen/codegen.h"
#include "codegen/device/kernels.h"
#include "codegen/numbering.h"

namespace tilery::codegen {

using ir::Op;

namespace {

DeviceKernel::View view_of(const Op& describe, const ir::Ops& captures) {
  DeviceKernel::View view{.lines = static_cast<int>(describe.attrs.count)};
  for (const Op* operand : describe.operands) {
    const auto found = std::ranges::find(captures, operand);
    expect(operand->is(ir::Kind::Const) || found != captures.end(), "a view depends on its own kernel");
    view.operands.push_back(
        {found == captures.end() ? -1 : static_cast<int>(found - captures.begin()), operand->attrs.bits});
  }
  return view;
}

}  // namespace

Interface interface_of(const ir::Function& function, const Target& target) {
  const Numbering numbering(function);
  const std::vector<std::string> symbols = device_code(function, target).symbols;
  Interface result;
  for (const Op* check : numbering.checks) {
    result.checks.push_back({check->attrs.error, check->attrs.text});
    if (check->source != nullptr) result.checks.back().source = *check->source;
  }
  for (const Op* launch : numbering.launches) {
    const SharedLayout shared(*launch);
    DeviceKernel kernel{.symbol = symbols[numbering.of(*launch)],
                        .threads = static_cast<int>(launch->attrs.count),
                        .dynamic_shared_bytes = shared.is_dynamic() ? shared.bytes : 0,
                        .can_fail = ir::can_fail(launch)};
    const ir::Ops captures = ir::captures(launch->body());
    for (const Op* view : views_of(*launch)) kernel.views.push_back(view_of(*view, captures));
    for (const Op* captured : captures) {
      using enum DeviceKernel::Parameter;
      kernel.parameters.push_back(is_memory(*captured) ? Address : Number);
    }
    result.kernels.push_back(std::move(kernel));
  }
  return result;
}

}  // namespace tilery::codegen
