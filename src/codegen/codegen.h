// From the lane stage to code. The host function is always LLVM's; the regions of its Launches are device source.
#pragma once

#include <memory>

#include "ir/ir.h"
#include "support/artifact.h"
#include "target/target.h"
#include "tilery/abi.h"

namespace tilery::codegen {

// Numbers the checks and kernels as the code does. Cheap: a cached compilation calls it too.
Interface interface_of(const ir::Function& function, const Target& target);

// CUDA C++ that needs no header, or OpenCL C 1.2; empty if there is no Launch. Must be compiled without contraction
// into FMAs and with correctly rounded division and square root.
std::string device_source(const ir::Function& function, const Target& target);

enum class HostOutput : uint8_t { Object, LlvmIr, Assembly };
// `symbol` names the entry point, if that is not for LoadedCode.
std::string host_code(const ir::Function& function, const Target& target, HostOutput output,
                      std::string_view symbol = {});

// Everything about this machine and LLVM that host_code's result depends on, for cache keys.
std::string host_identity(const Target& target);

// An object file linked into this process, until this is destroyed.
class LoadedCode {
 public:
  explicit LoadedCode(std::string_view object);
  ~LoadedCode();
  LoadedCode(const LoadedCode&) = delete;
  LoadedCode& operator=(const LoadedCode&) = delete;

  TyEntry entry() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tilery::codegen
