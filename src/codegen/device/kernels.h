// Each Launch as a kernel in a dialect of C. A vector is that many scalars in one thread.
#pragma once

#include "ir/ir.h"
#include "target/target.h"

namespace tilery::codegen {

struct DeviceCode {
  std::string source;
  std::vector<std::string> symbols;  // Of each Launch's kernel; equal kernels have one.
};

DeviceCode device_code(const ir::Function& function, const Target& target);

}  // namespace tilery::codegen
