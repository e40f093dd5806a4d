#include "target/target.h"

#include <cpuid.h>
#include <fmt/core.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <fstream>

#include "support/error.h"
#include "support/instructions.h"
#include "support/threads.h"

namespace tilery {
namespace {

struct CudaModel {
  std::string_view architecture;
  int multiprocessors;  // Of a typical device; the driver replaces it with a real one's.
  int shared_kib;       // What one group may ask for.
};

constexpr CudaModel kCudaModels[] = {
    {"sm_75", 40, 64},   {"sm_80", 108, 163},  {"sm_86", 82, 99},    {"sm_87", 16, 163},   {"sm_89", 128, 99},
    {"sm_90", 132, 227}, {"sm_90a", 132, 227}, {"sm_100", 148, 227}, {"sm_103", 148, 227}, {"sm_120", 170, 99},
};

Target cpu(std::string_view architecture) {
  Target target{.backend = Backend::Cpu, .architecture = std::string(architecture), .cores = thread_count()};
  const int level = level_of(architecture);
  if (level >= 3) {
    target.has_fma = true;
    target.vector_bytes = level == 4 ? 64 : 32;
    target.vector_registers = level == 4 ? 32 : 16;
    target.smallest_masked_bytes = level == 4 ? 1 : 4;
  }
  return target;
}

bool has_amx() {
  constexpr unsigned kNeeded = 1U << 22 | 1U << 24 | 1U << 25;  // bfloat16, tiles and int8, which compilers name apart.
  std::array<unsigned, 4> registers{};
  auto& [eax, ebx, ecx, edx] = registers;
  return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 && (edx & kNeeded) == kNeeded;
}

// Caches are read from the kernel: the C library gives the whole socket's last level, of which a core may reach a part.
Target host() {
  Target target = cpu("native");
  const bool amd = __builtin_cpu_is("amd");
  target.has_integer_dot = target.vector_bytes == 64 && __builtin_cpu_supports("avx512vnni");
  // Intel's cores take as long over this instruction as over the two multiply-adds that it stands for.
  target.has_bfloat16_dot = target.vector_bytes == 64 && __builtin_cpu_supports("avx512bf16") && amd;
  if (target.vector_bytes == 64 && has_amx()) target.matrix_registers = 8;
  if (amd && target.has_fma) target.issue_width = 6;
  for (int index = 0;; ++index) {
    const auto file = [&](std::string_view name) {
      return std::ifstream(fmt::format("/sys/devices/system/cpu/cpu0/cache/index{}/{}", index, name));
    };
    int level = 0;
    int64_t kib = 0;
    std::string type;
    if (!(file("level") >> level && file("size") >> kib && file("type") >> type)) return target;
    if (type == "Instruction" || level > 3) continue;
    (level == 1 ? target.l1_bytes : level == 2 ? target.l2_bytes : target.l3_bytes) = kib << 10;
  }
}

}  // namespace

Target cuda_target(std::string_view architecture, int multiprocessors, int64_t shared_bytes) {
  return {.backend = Backend::Cuda,
          .architecture = std::string(architecture),
          .cores = multiprocessors,
          .has_fma = true,
          .warp = 32,
          .max_group = 1024,
          .shared_bytes = shared_bytes,
          .has_tensor_cores = std::stoi(std::string(architecture.substr(3))) >= 80,
          .has_warpgroups = architecture == "sm_90a"};
}

bool host_can_run(const Target& target) { return level_of(target.architecture) <= host_level(); }

bool obtain_matrix_registers() {
  constexpr int kRequestPermission = 0x1023;  // ARCH_REQ_XCOMP_PERM
  constexpr int kTileData = 18;
  static const bool granted = syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
  return granted;
}

Target target_named(std::string_view name) {
  if (name == "cpu") {
    static const Target detected = host();
    return detected;
  }
  if (name == "cpu:x86-64" || name == "cpu:x86-64-v3" || name == "cpu:x86-64-v4") return cpu(name.substr(4));
  if (name == "opencl") return {.backend = Backend::OpenCl, .cores = 16, .has_fma = true};
  std::string cuda_names;
  for (const CudaModel& model : kCudaModels) {
    if (name.starts_with("cuda:") && name.substr(5) == model.architecture) {
      return cuda_target(model.architecture, model.multiprocessors, int64_t{model.shared_kib} << 10);
    }
    cuda_names += fmt::format("'cuda:{}', ", model.architecture);
  }
  throw UserError(ErrorKind::ValueError,
                  fmt::format("there is no target '{}'. Choose one of 'cpu', 'cpu:x86-64', 'cpu:x86-64-v3', "
                              "'cpu:x86-64-v4', {}or 'opencl'.",
                              name, cuda_names));
}

}  // namespace tilery
