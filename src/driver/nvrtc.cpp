#include "driver/nvrtc.h"

#include <fmt/core.h>

#include <cstdlib>
#include <memory>

#include "runtime/cuda.h"
#include "runtime/library.h"

namespace tilery::driver::nvrtc {
namespace {

constexpr int kNewestMajor = 13;
constexpr int kOldestMajor = 12;
constexpr int kErrorInvalidOption = 5;

// Each returns an nvrtcResult.
struct Api {
  void* library;
#define TILERY_IMPORT(name, ...) int (*name)(__VA_ARGS__) = runtime::Symbol(library, "nvrtc" #name)
  TILERY_IMPORT(Version, int* major, int* minor);
  TILERY_IMPORT(CreateProgram, void** program, const char* source, const char* name, int header_count,
                const char* const* headers, const char* const* header_names);
  TILERY_IMPORT(DestroyProgram, void** program);
  TILERY_IMPORT(CompileProgram, void* program, int option_count, const char* const* options);
  TILERY_IMPORT(GetProgramLogSize, void* program, size_t* size);
  TILERY_IMPORT(GetProgramLog, void* program, char* log);
  TILERY_IMPORT(GetCUBINSize, void* program, size_t* size);
  TILERY_IMPORT(GetCUBIN, void* program, char* cubin);
  TILERY_IMPORT(GetPTXSize, void* program, size_t* size);
  TILERY_IMPORT(GetPTX, void* program, char* ptx);
#undef TILERY_IMPORT
};

std::vector<std::string> package_folders;

std::pair<int, int> version_of(const Api& api) {
  int major = 0;
  int minor = 0;
  api.Version(&major, &minor);
  return {major, minor};
}

std::string spell(std::pair<int, int> version) { return fmt::format("{}.{}", version.first, version.second); }

// Each ends in a slash, except the empty one that stands for the loader's path.
std::vector<std::string> folders_for(int major) {
  std::vector<std::string> folders;
  for (const std::string& packages : package_folders) {
    folders.push_back(fmt::format("{}/nvidia/cu{}/lib/", packages, major));
    folders.push_back(packages + "/nvidia/cuda_nvrtc/lib/");
  }
  if (const char* home = std::getenv("CUDA_HOME"); home && *home) folders.push_back(std::string(home) + "/lib64/");
  folders.insert(folders.end(), {"", "/usr/local/cuda/lib64/"});
  return folders;
}

Api load_api() {
  // A driver cannot load what a later major version compiled.
  const int driver = runtime::cuda::driver_major_version();
  const int newest = driver == 0 ? kNewestMajor : std::min(driver, kNewestMajor);
  if (newest < kOldestMajor) {
    throw UserError(ErrorKind::RuntimeError,
                    fmt::format("the NVIDIA driver is for CUDA {}. Install one for CUDA 12 or later.", driver));
  }
  for (int major = newest; major >= kOldestMajor; --major) {
    for (const std::string& folder : folders_for(major)) {
      void* library = dlopen(fmt::format("{}libnvrtc.so.{}", folder, major).c_str(), RTLD_NOW | RTLD_LOCAL);
      if (!library) continue;
      const Api api{library};
      // NVRTC opens this by its bare name, which finds it outside the loader's path only if it is loaded already.
      dlopen(fmt::format("{}libnvrtc-builtins.so.{}", folder, spell(version_of(api))).c_str(), RTLD_NOW | RTLD_LOCAL);
      return api;
    }
  }
  throw UserError(ErrorKind::RuntimeError,
                  fmt::format("compiling for CUDA needs NVRTC (libnvrtc.so.{}), which was not found. Run `pip install "
                              "{}`, or set CUDA_HOME to a CUDA toolkit.",
                              newest, newest == kNewestMajor ? "nvidia-cuda-nvrtc" : "nvidia-cuda-nvrtc-cu12"));
}

const Api& api() {
  static const Api loaded = load_api();
  return loaded;
}

std::string fetch(void* program, int (*size_of)(void*, size_t*), int (*copy)(void*, char*)) {
  size_t size = 0;
  expect(size_of(program, &size) == 0, "NVRTC has no output");
  std::string bytes(size, '\0');
  expect(size == 0 || copy(program, bytes.data()) == 0, "NVRTC has no output");
  return bytes;
}

std::string without_terminator(std::string text) {
  if (!text.empty()) text.pop_back();
  return text;
}

}  // namespace

void set_package_folders(std::vector<std::string> folders) { package_folders = std::move(folders); }

std::string version() { return spell(version_of(api())); }

std::string compile(const std::string& source, const std::string& architecture, Output output) {
  const Api& nvrtc = api();
  void* program = nullptr;
  expect(nvrtc.CreateProgram(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr) == 0, "NVRTC did not start");
  const std::unique_ptr<void*, int (*)(void**)> destroy(&program, nvrtc.DestroyProgram);

  const std::string for_architecture = "--gpu-architecture=" + architecture;
  std::vector options = {for_architecture.c_str(), "--std=c++17", "--fmad=false",      "--prec-div=true",
                         "--prec-sqrt=true",       "--ftz=false", "--disable-warnings"};
  // Its own cache would repeat ours, and starts the driver to find its folder.
  if (version_of(nvrtc) >= std::pair(12, 9)) options.push_back("--no-cache");
  const int result = nvrtc.CompileProgram(program, options.size(), options.data());
  if (result != 0) {
    const std::string log = without_terminator(fetch(program, nvrtc.GetProgramLogSize, nvrtc.GetProgramLog));
    if (result != kErrorInvalidOption) throw InternalError("NVRTC refused a kernel:\n" + log);
    throw UserError(ErrorKind::RuntimeError,
                    fmt::format("NVRTC {} cannot compile for {}. Install a version that supports this GPU.\n{}",
                                version(), architecture, log));
  }
  if (output == Output::Ptx) return without_terminator(fetch(program, nvrtc.GetPTXSize, nvrtc.GetPTX));
  return fetch(program, nvrtc.GetCUBINSize, nvrtc.GetCUBIN);
}

}  // namespace tilery::driver::nvrtc
