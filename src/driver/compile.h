// From a traced function to code that runs.
#pragma once

#include "codegen/codegen.h"
#include "driver/disk_cache.h"
#include "runtime/plain_call.h"

namespace tilery::driver {

// Where a kernel runs: a target with a real device's properties.
struct Machine {
  Target target;
  int device = 0;  // Which GPU, for CUDA.
};

// `name` is "cuda" or one that target_named knows. A UserError if this machine cannot run such code.
Machine machine_named(std::string_view name, int device);

// A tuner's candidates would crowd the disk cache.
enum class Caching : uint8_t { ReadAndWrite, OnlyRead };

// From the disk cache if it is there. Needs no device, and for CUDA only NVRTC.
Binary binary_of(const ir::Function& lane_stage, const Target& target, Caching caching = Caching::ReadAndWrite);

class Executable {
 public:
  Executable(const ir::Function& lane_stage, const Machine& machine, Caching caching = Caching::ReadAndWrite);

  // As Program::run.
  bool run(runtime::Caller& caller) const { return program_->run(caller); }
  const runtime::Program& program() const { return *program_; }

 private:
  Executable(const ir::Function& lane_stage, const Machine& machine, const Binary& binary);

  codegen::LoadedCode code_;
  std::unique_ptr<runtime::Program> program_;
};

// The first operation that may write each argument, or null.
std::vector<const ir::Op*> writers_of(const ir::Function& tensor_stage);
// Without its results.
runtime::Prototype prototype_of(const ir::Function& tensor_stage);

}  // namespace tilery::driver
