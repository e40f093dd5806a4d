// Where an array lives: one of these, or the number of a CUDA device.
#pragma once

#include <string>

namespace tilery {

inline constexpr int kCpu = -1;
inline constexpr int kOpenCl = -2;  // Its arrays stay in the host's memory between calls.

inline bool is_gpu(int device) { return device >= 0; }
inline const char* backend_of(int device) { return is_gpu(device) ? "cuda" : device == kCpu ? "cpu" : "opencl"; }
inline std::string device_name(int device) {
  return is_gpu(device) ? "cuda:" + std::to_string(device) : backend_of(device);
}

}  // namespace tilery
