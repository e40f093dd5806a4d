// What the compiler knows of the machine that it compiles for.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tilery {

enum class Backend : uint8_t { Cpu, Cuda, OpenCl };
inline constexpr const char* kBackendNames[] = {"cpu", "cuda", "opencl"};

inline constexpr int kCacheLine = 64;
inline constexpr int kPageBytes = 4096;
inline constexpr int kWarp = 32;  // The threads in one of NVIDIA's.

struct Target {
  Backend backend = Backend::Cpu;
  std::string architecture;  // "native", "x86-64", "x86-64-v3", "x86-64-v4", "sm_80", "sm_90a"; empty for OpenCL.
  int cores = 1;             // Threads on a CPU; multiprocessors on a device.
  int vector_bytes = 16;     // Of a register on a CPU; of the widest access on a device.
  bool has_fma = false;

  // CPUs.
  int vector_registers = 16;
  int smallest_masked_bytes = 0;  // The narrowest element with masked loads and stores; 0 if there are none.
  int fma_latency = 4;            // In cycles.
  int fma_ports = 2;              // Multiply-adds of a whole register that start in a cycle.
  int issue_width = 4;            // Instructions of any kind that start in a cycle.
  bool has_bfloat16_dot = false;  // Adds products of pairs to float32 lanes, and is quicker than two multiply-adds.
  bool has_integer_dot = false;   // The same for int32 lanes, with pairs of int16 or fours of bytes.
  int matrix_registers = 0;       // Each holds 16 rows of a vector register's width, as AMX's do.
  int64_t l1_bytes = 32 << 10;
  int64_t l2_bytes = 512 << 10;
  int64_t l3_bytes = 32 << 20;

  // Devices.
  int warp = 1;  // Threads that can exchange registers.
  int max_group = 256;
  int64_t shared_bytes = 32 << 10;
  bool has_tensor_cores = false;
  bool has_warpgroups = false;  // Hopper's asynchronous products, and its engine that copies tiles.
  bool has_float64 = true;

  bool is_device() const { return backend != Backend::Cpu; }
};

// "cpu" (this machine), "cpu:x86-64", "cpu:x86-64-v3", "cpu:x86-64-v4", "cuda:sm_NN" or "opencl". Any other name is a
// UserError that lists these.
Target target_named(std::string_view name);

// `architecture` is "sm_NN" or "sm_90a", and `shared_bytes` the most that one group may ask for.
Target cuda_target(std::string_view architecture, int multiprocessors, int64_t shared_bytes);

// Asks Linux to let this process use them. That enlarges every signal's frame, so it waits until a product needs them.
bool obtain_matrix_registers();

// Whether this machine has every instruction of a CPU target.
bool host_can_run(const Target& target);

}  // namespace tilery
