// What code generation hands to the runtime.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/dtype.h"
#include "support/error.h"

namespace tilery {

// Check number n in TyFailure is element n of Interface::checks.
struct CheckInfo {
  ErrorKind error;
  std::string text;  // As in the IR's Check.
  std::optional<Source> source;
};

// A device kernel's parameters, in order: for CUDA, each is an 8-byte pointer or long long; for OpenCL, an address is
// two (a buffer, and a long offset into it in bytes) and a number is a long. TyRuntime::launch adds a CUtensorMap
// for each view and then, if the kernel can fail, the address of a zeroed TyFailure in device memory.
struct DeviceKernel {
  enum class Parameter : uint8_t { Number, Address };
  // What the copy engine reads, of 16-bit elements.
  struct View {
    struct Operand {
      int parameter;  // Negative for a constant.
      int64_t constant;
    };
    std::vector<Operand> operands;  // Those of a Describe.
    int lines;
  };
  std::string symbol;
  int threads = 1;
  int64_t dynamic_shared_bytes = 0;
  std::vector<Parameter> parameters;
  std::vector<View> views;
  bool can_fail = false;
};

struct Interface {
  std::vector<CheckInfo> checks;
  std::vector<DeviceKernel> kernels;
};

}  // namespace tilery
