// A kernel traced for some arguments, to be looked at rather than run.
#pragma once

#include <optional>
#include <string>

#include "bindings.h"
#include "driver/tuning/tunings.h"
#include "ir/ir.h"
#include "target/target.h"

namespace tilery::python {

struct TracedCall {
  nb::object traced;  // Owns the function.
  Target target;
  int gpu = -1;  // The device whose properties the target has, if any.

  const ir::Function& function() const { return nb::cast<const ir::Function&>(traced.attr("program")); }
};

// `target` is the caller's choice and `option` the kernel's. A named target needs no device; otherwise it is the one
// that the call would run on. The function is lowered with what `tunings` has for the call, unless that is null.
TracedCall trace_call(nb::handle trace, const nb::tuple& bound, const std::optional<std::string>& target,
                      const std::optional<std::string>& option, driver::Tunings* tunings);

}  // namespace tilery::python
