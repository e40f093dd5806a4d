#include "driver/compile.h"

#include <fmt/core.h>

#include <algorithm>
#include <future>

#include "driver/build_id.h"
#include "driver/nvrtc.h"
#include "ir/text.h"
#include "runtime/cuda.h"
#include "runtime/opencl.h"

namespace tilery::driver {
namespace {

Target opencl_target() {
  const runtime::opencl::Properties& device = runtime::opencl::properties();
  Target target = target_named("opencl");
  target.cores = device.compute_units;
  // A kernel that uses many registers cannot have the largest group, and a CPU reports its cache as local memory.
  target.max_group = static_cast<int>(std::min<int64_t>(device.max_group, target.max_group));
  target.shared_bytes = std::min(device.local_bytes, target.shared_bytes);
  target.has_float64 = device.has_float64;
  return target;
}

// What the target's sizes decided is in the IR already.
std::string cache_key(const ir::Function& function, const Target& target, bool needs_nvrtc) {
  std::string key =
      fmt::format("{}\n{}\n{} {} {}\n", build_id(), codegen::host_identity(target), static_cast<int>(target.backend),
                  target.architecture, needs_nvrtc ? nvrtc::version() : "");
  return key + ir::print(function, /*with_arguments=*/false);
}

std::unique_ptr<runtime::Program> load(const ir::Function& function, const Machine& machine, TyEntry entry,
                                       const Binary& binary) {
  Interface interface = codegen::interface_of(function, machine.target);
  if (machine.target.backend == Backend::Cuda) {
    return runtime::cuda::load(machine.device, entry, std::move(interface), binary.cubin);
  }
  if (machine.target.backend == Backend::OpenCl) {
    return runtime::opencl::load(entry, std::move(interface), codegen::device_source(function, machine.target));
  }
  return runtime::cpu_program(entry, std::move(interface));
}

}  // namespace

Machine machine_named(std::string_view name, int device) {
  if (name == "opencl") return {opencl_target()};
  if (name.starts_with("cuda")) {
    const runtime::cuda::Properties& gpu = runtime::cuda::properties(device);
    if (name == "cuda" || name.substr(5) == gpu.architecture) {
      return {cuda_target(gpu.architecture, gpu.multiprocessors, gpu.shared_bytes), device};
    }
    throw UserError(ErrorKind::ValueError,
                    fmt::format("target '{}' cannot run on cuda:{}, which is {}. Leave the target out.", name, device,
                                gpu.architecture));
  }
  const Target target = target_named(name);
  if (!host_can_run(target)) {
    throw UserError(ErrorKind::ValueError,
                    fmt::format("this CPU lacks instructions of target '{}'. Leave the target out.", name));
  }
  return {target};
}

Binary binary_of(const ir::Function& lane_stage, const Target& target, Caching caching) {
  const bool needs_nvrtc = target.backend == Backend::Cuda &&
                           ir::any_op(lane_stage.body(), [](const ir::Op* op) { return op->is(ir::Kind::Launch); });
  const DiskCache cache = DiskCache::from_environment();
  const std::string key = cache_key(lane_stage, target, needs_nvrtc);
  if (std::optional<Binary> found = cache.find(key)) return std::move(*found);

  // NVRTC leaks on each thread that it is used from, so it is the host's code that is built on a new one.
  const std::string source = needs_nvrtc ? codegen::device_source(lane_stage, target) : "";
  std::future<std::string> object = std::async(needs_nvrtc ? std::launch::async : std::launch::deferred, [&] {
    return codegen::host_code(lane_stage, target, codegen::HostOutput::Object);
  });
  Binary binary;
  if (needs_nvrtc) binary.cubin = nvrtc::compile(source, target.architecture, nvrtc::Output::Cubin);
  binary.object = object.get();
  if (caching == Caching::ReadAndWrite) cache.store(key, binary);
  return binary;
}

Executable::Executable(const ir::Function& lane_stage, const Machine& machine, Caching caching)
    : Executable(lane_stage, machine, binary_of(lane_stage, machine.target, caching)) {}

Executable::Executable(const ir::Function& lane_stage, const Machine& machine, const Binary& binary)
    : code_(binary.object), program_(load(lane_stage, machine, code_.entry(), binary)) {}

std::vector<const ir::Op*> writers_of(const ir::Function& tensor_stage) {
  std::vector<const ir::Op*> writers(tensor_stage.context->arguments.size());
  ir::walk(tensor_stage.body(), [&](const ir::Op* op) {
    if (!op->has(ir::kWrites) || !ir::array_of(op)->is(ir::Kind::Param)) return;
    const ir::Op*& first = writers[ir::array_of(op)->attrs.param];
    if (!first) first = op;
  });
  return writers;
}

runtime::Prototype prototype_of(const ir::Function& tensor_stage) {
  const std::vector<const ir::Op*> writers = writers_of(tensor_stage);
  runtime::Prototype prototype;
  for (const ir::Argument& argument : tensor_stage.context->arguments) {
    const int bytes = bytes_of(argument.dtype);
    const bool written = writers[prototype.operands.size()] != nullptr;
    prototype.operands.push_back({static_cast<int>(argument.shape.size()), argument.is_array ? bytes : 0, written});
    prototype.number_bytes.push_back(bytes);
  }
  return prototype;
}

}  // namespace tilery::driver
