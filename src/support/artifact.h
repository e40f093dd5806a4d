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
// two (a buffer, and a long offset into it in bytes) and a number is a long. If it can fail, the address of a zeroed
// TyFailure in device memory follows, which TyRuntime::launch adds.
struct DeviceKernel {
  enum class Parameter : uint8_t { Number, Address };
  std::string symbol;
  int threads = 1;
  int64_t dynamic_shared_bytes = 0;
  std::vector<Parameter> parameters;
  bool can_fail = false;
};

struct Interface {
  std::vector<CheckInfo> checks;
  std::vector<DeviceKernel> kernels;
};

}  // namespace tilery
