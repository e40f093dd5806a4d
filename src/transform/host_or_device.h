// Which side a flat statement belongs to, when the target is a device.
#pragma once

#include "ir/ir.h"

namespace tilery::transform {

// Whether it is an access to the device's main memory.
bool on_device(const ir::Op* op);

// Whether it is a Launch, or a loop that becomes one.
bool is_own_kernel(const ir::Op* op);

// Whether it launches, or does anything else that only the host can.
bool needs_host(const ir::Op* op);

// Whether it touches the device's memory, other than by a lone Load.
bool needs_device(const ir::Op* op);

}  // namespace tilery::transform
