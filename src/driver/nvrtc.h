// NVIDIA's run-time compiler, loaded on first use. It needs no GPU.
#pragma once

#include <string>
#include <vector>

namespace tilery::driver::nvrtc {

// Folders that may hold NVIDIA's Python packages. They are searched before CUDA_HOME, the loader's path and
// /usr/local/cuda.
void set_package_folders(std::vector<std::string> folders);

// A UserError if NVRTC is not installed.
std::string version();

enum class Output : bool { Cubin, Ptx };
std::string compile(const std::string& source, const std::string& architecture, Output output);

}  // namespace tilery::driver::nvrtc
