// A compiled kernel that is ready to run on one device, and what its caller provides.
#pragma once

#include <memory>
#include <span>

#include "support/artifact.h"
#include "support/layout.h"
#include "tilery/abi.h"

namespace tilery::runtime {

// What all calls of one program have in common about an argument.
struct Operand {
  int rank = 0;
  int item_bytes = 0;  // Zero for a number.
  bool written = false;
};

struct Stopped : std::runtime_error {
  Stopped() : runtime_error("the kernel was interrupted") {}
};

class Caller {
 public:
  const TyArgument* arguments = nullptr;
  std::span<const Operand> operands;
  TyResult* results = nullptr;
  void* stream = nullptr;  // CUDA's.
  bool defers_checks = false;
  const volatile int* stop = nullptr;  // If it is set during the call, that may throw Stopped.

  // Memory where the arguments live, which the caller keeps. Never null: it throws instead.
  virtual void* allocate_output(int64_t output, int64_t bytes) = 0;
  // What the kernel prints: see frontend/printing.h. May throw.
  virtual void report(std::span<const int64_t> /*words*/) {}
  // The call is about to wait for a device.
  virtual void before_waiting() {}

  Layout layout(int64_t argument) const {
    const TyArgument& array = arguments[argument];
    const auto rank = static_cast<size_t>(operands[argument].rank);
    return {reinterpret_cast<int64_t>(array.data),
            operands[argument].item_bytes,
            {array.shape, rank},
            {array.strides, rank}};
  }

 protected:
  ~Caller() = default;
};

class Program {
 public:
  virtual ~Program() = default;

  // False if a guard refused the arguments. A failed check or a fault of the device is a UserError.
  virtual bool run(Caller& caller) const = 0;
};

std::unique_ptr<Program> cpu_program(TyEntry entry, Interface interface);

UserError out_of_memory(int64_t bytes, std::string_view where);

}  // namespace tilery::runtime
