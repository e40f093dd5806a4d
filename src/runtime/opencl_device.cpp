#include "runtime/opencl_device.h"

#include <fmt/core.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

namespace tilery::runtime::opencl {
namespace {

pid_t opened_by = 0;

// The driver's threads do not survive a fork, so a child that called it would wait for ever.
bool forked() { return opened_by != getpid(); }

// Threads that start while one of these lives get address space for a large stack. Unoptimised, PoCL keeps there a copy
// of every value for each thread of a group.
class LargeStacks {
 public:
  LargeStacks() {
    constexpr size_t kBytes = size_t{256} << 20;
    pthread_getattr_default_np(&attributes_);
    pthread_attr_getstacksize(&attributes_, &usual_);
    set(std::max(usual_, kBytes));
  }
  ~LargeStacks() {
    set(usual_);
    pthread_attr_destroy(&attributes_);
  }
  LargeStacks(const LargeStacks&) = delete;
  LargeStacks& operator=(const LargeStacks&) = delete;

 private:
  void set(size_t bytes) {
    pthread_attr_setstacksize(&attributes_, bytes);
    pthread_setattr_default_np(&attributes_);
  }

  pthread_attr_t attributes_{};
  size_t usual_ = 0;
};

Api load_api() {
  // PoCL 3.1 miscompiles some kernels that have barriers when it vectorises across work-items. It has no build option
  // for this.
  setenv("POCL_WORK_GROUP_METHOD", "loops", /*overwrite=*/0);  // NOLINT(concurrency-mt-unsafe)
  void* library = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    throw UserError(ErrorKind::RuntimeError,
                    fmt::format("OpenCL is not installed ({}). Install its loader and a driver: on Debian and Ubuntu, "
                                "ocl-icd-libopencl1, and pocl-opencl-icd for the CPU.",
                                dlerror()));
  }
  return {library};
}

// Calls `query(capacity, items, &count)` once for the count and again for the items. None if either fails.
template <class Item, class Count, class Query>
std::vector<Item> list(Query query) {
  Count count = 0;
  if (query(0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<Item> items(count);
  return query(count, items.data(), nullptr) == CL_SUCCESS ? items : std::vector<Item>();
}

template <class Query>
std::string text(Query query) {
  const std::vector<char> characters = list<char, size_t>(query);
  return characters.empty() ? "" : characters.data();
}

std::string text_of(const Api& api, cl_device_id device, cl_device_info name) {
  return text([&](size_t n, char* to, size_t* count) { return api.GetDeviceInfo(device, name, n, to, count); });
}

template <class Value>
Value property(const Api& api, cl_device_id device, cl_device_info name) {
  Value value{};
  check(api.GetDeviceInfo(device, name, sizeof value, &value, nullptr), "describe its device");
  return value;
}

cl_device_id choose_device(const Api& api) {
  std::vector<cl_device_id> devices;
  for (cl_platform_id platform : list<cl_platform_id, cl_uint>(api.GetPlatformIDs)) {
    const auto found = list<cl_device_id, cl_uint>([&](cl_uint n, cl_device_id* to, cl_uint* count) {
      return api.GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, n, to, count);
    });
    devices.insert(devices.end(), found.begin(), found.end());
  }
  if (devices.empty()) {
    throw UserError(ErrorKind::RuntimeError,
                    "OpenCL has no device. Install your GPU's OpenCL driver, or pocl-opencl-icd for the CPU.");
  }
  const auto gpu = std::ranges::find_if(devices, [&](cl_device_id device) {
    return (property<cl_device_type>(api, device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0;
  });
  if (gpu != devices.end()) std::rotate(devices.begin(), gpu, gpu + 1);
  const char* wanted = std::getenv("TILERY_OPENCL_DEVICE");
  std::string names;
  for (cl_device_id device : devices) {
    const std::string name = text_of(api, device, CL_DEVICE_NAME);
    if (!wanted || name.find(wanted) != std::string::npos) return device;
    names += fmt::format("{}'{}'", names.empty() ? "" : ", ", name);
  }
  throw UserError(
      ErrorKind::RuntimeError,
      fmt::format("TILERY_OPENCL_DEVICE is '{}', which is in no device's name. Choose from {}.", wanted, names));
}

}  // namespace

void Release::operator()(cl_mem buffer) const {
  if (!forked()) Device::get().api.ReleaseMemObject(buffer);
}

void Release::operator()(cl_kernel kernel) const {
  if (!forked()) Device::get().api.ReleaseKernel(kernel);
}

void Release::operator()(cl_program program) const {
  if (!forked()) Device::get().api.ReleaseProgram(program);
}

void check(cl_int status, const char* action) {
  if (status == CL_SUCCESS) return;
  if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY) {
    throw UserError(ErrorKind::MemoryError,
                    fmt::format("OpenCL has too little memory to {}. Work on smaller arrays.", action));
  }
  throw UserError(ErrorKind::RuntimeError, fmt::format("OpenCL could not {}: error {}.", action, status));
}

Device::Device() : api(load_api()), id_(choose_device(api)) {
  cl_int status = CL_SUCCESS;
  context_ = api.CreateContext(nullptr, 1, &id_, nullptr, nullptr, &status);
  check(status, "open its device");
  queue = api.CreateCommandQueue(context_, id_, 0, &status);
  check(status, "open its device");
  properties = {
      .name = text_of(api, id_, CL_DEVICE_NAME),
      .compute_units = static_cast<int>(property<cl_uint>(api, id_, CL_DEVICE_MAX_COMPUTE_UNITS)),
      .max_group = static_cast<int64_t>(property<size_t>(api, id_, CL_DEVICE_MAX_WORK_GROUP_SIZE)),
      .local_bytes = static_cast<int64_t>(property<cl_ulong>(api, id_, CL_DEVICE_LOCAL_MEM_SIZE)),
      .has_float64 = property<cl_device_fp_config>(api, id_, CL_DEVICE_DOUBLE_FP_CONFIG) != 0,
  };
  if (property<cl_device_fp_config>(api, id_, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) {
    build_options_ += " -cl-fp32-correctly-rounded-divide-sqrt";
  }
  opened_by = getpid();
}

Device& Device::get() {
  // Never destroyed: the driver may be gone by the time static objects are.
  static Device& device = *[] {
    const LargeStacks for_drivers_threads;
    return new Device;
  }();
  if (forked()) {
    throw UserError(ErrorKind::RuntimeError,
                    "OpenCL cannot be used in a process that was forked after using it. Start workers with "
                    "multiprocessing's 'spawn' method.");
  }
  return device;
}

Owned<cl_program> Device::build(const std::string& source) const {
  const char* characters = source.c_str();
  cl_int status = CL_SUCCESS;
  Owned<cl_program> program(api.CreateProgramWithSource(context_, 1, &characters, nullptr, &status));
  check(status, "take a kernel's source");
  // PoCL 3.1 loses track of which threads take a branch once the optimiser has moved it among barriers.
  const bool is_fragile = source.find("barrier(") != std::string::npos &&
                          text_of(api, id_, CL_DEVICE_VERSION).find("PoCL") != std::string::npos;
  const std::string options = build_options_ + (is_fragile ? " -cl-opt-disable" : "");
  status = api.BuildProgram(program.get(), 1, &id_, options.c_str(), nullptr, nullptr);
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    throw InternalError("OpenCL refused a kernel:\n" + text([&](size_t n, char* to, size_t* count) {
                          return api.GetProgramBuildInfo(program.get(), id_, CL_PROGRAM_BUILD_LOG, n, to, count);
                        }));
  }
  check(status, "compile a kernel");
  return program;
}

Owned<cl_mem> Device::allocate(int64_t bytes) const {
  cl_int status = CL_SUCCESS;
  Owned<cl_mem> buffer(api.CreateBuffer(context_, CL_MEM_READ_WRITE, bytes == 0 ? 1 : bytes, nullptr, &status));
  if (status == CL_INVALID_BUFFER_SIZE) throw out_of_memory(bytes, "the OpenCL device");
  check(status, "allocate a buffer");
  return buffer;
}

void Device::write(cl_mem buffer, int64_t offset, const void* from, int64_t bytes) const {
  if (bytes == 0) return;
  check(api.EnqueueWriteBuffer(queue, buffer, CL_TRUE, offset, bytes, from, 0, nullptr, nullptr), "copy to its device");
}

void Device::read(void* to, cl_mem buffer, int64_t offset, int64_t bytes) const {
  if (bytes == 0) return;
  check(api.EnqueueReadBuffer(queue, buffer, CL_TRUE, offset, bytes, to, 0, nullptr, nullptr), "copy from its device");
}

const Properties& properties() { return Device::get().properties; }

}  // namespace tilery::runtime::opencl
