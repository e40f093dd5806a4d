#include "runtime/cuda_device.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <map>

#include "runtime/call.h"

namespace tilery::runtime::cuda {
namespace {

// From cuda.h.
constexpr int kErrorOutOfMemory = 2;
constexpr int kErrorNotInitialized = 3;
constexpr int kMultiprocessorCount = 16;
constexpr int kComputeCapabilityMajor = 75;
constexpr int kComputeCapabilityMinor = 76;
constexpr int kMaxSharedMemoryPerBlockOptin = 97;
constexpr int kMaxDynamicSharedSizeBytes = 8;
constexpr int kPoolReleaseThreshold = 4;
constexpr int kCaptureModeRelaxed = 2;
constexpr unsigned kStreamNonBlocking = 1;

// Memory that the pool keeps when a stream is waited for; mapping it afresh takes milliseconds.
constexpr uint64_t kKeptBytes = uint64_t{4} << 30;

std::atomic<int> driver_version = 0;
std::mutex devices_mutex;
auto& devices = *new std::map<int, Device*>;  // The driver may be gone by the time static objects are destroyed.

std::string describe(const Api& api, int result) {
  const char* text = nullptr;
  api.GetErrorString(result, &text);
  const char* remedy = result == kErrorNotInitialized
                           ? " A process that was forked after using CUDA cannot use it: start workers with "
                             "multiprocessing's 'spawn' method."
                           : "";
  return fmt::format("{} (error {}).{}", text ? text : "unknown error", result, remedy);
}

Api load_api() {
  const auto unavailable = [](const std::string& cause) {
    return UserError(
        ErrorKind::RuntimeError,
        fmt::format("CUDA is not available: {} It needs an NVIDIA GPU with its driver installed; arrays on "
                    "the CPU need neither.",
                    cause));
  };
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) throw unavailable(fmt::format("the driver could not be loaded ({}).", dlerror()));
  const Api api{library};
  if (const int result = api.Init(0); result != 0) throw unavailable(describe(api, result));
  int version = 0;
  api.DriverGetVersion(&version);
  driver_version = version;
  return api;
}

const Api& driver() {
  static const Api api = load_api();
  return api;
}

// Permits allocating and waiting, which are otherwise errors while any stream is captured into a graph.
class OutsideCapture {
 public:
  OutsideCapture() { driver().ThreadExchangeStreamCaptureMode(&mode_); }
  ~OutsideCapture() { driver().ThreadExchangeStreamCaptureMode(&mode_); }
  OutsideCapture(const OutsideCapture&) = delete;
  OutsideCapture& operator=(const OutsideCapture&) = delete;

 private:
  int mode_ = kCaptureModeRelaxed;
};

bool has_failed(const FailureRecord& record) { return std::atomic_ref(record.on_host->check).load() != 0; }

}  // namespace

Device::Device(int ordinal) : api(driver()), ordinal_(ordinal) {
  int count = 0;
  check(api.DeviceGetCount(&count), "count its devices");
  if (ordinal < 0 || ordinal >= count) {
    throw UserError(ErrorKind::ValueError,
                    fmt::format("there is no device 'cuda:{}'. Choose one from 0 to {}.", ordinal, count - 1));
  }
  int device = 0;
  check(api.DeviceGet(&device, ordinal), "open the device");
  const auto attribute = [&](int name) {
    int value = 0;
    check(api.DeviceGetAttribute(&value, name, device), "describe the device");
    return value;
  };
  const int capability = 10 * attribute(kComputeCapabilityMajor) + attribute(kComputeCapabilityMinor);
  properties = {.architecture = fmt::format("sm_{}{}", capability, capability == 90 ? "a" : ""),
                .multiprocessors = attribute(kMultiprocessorCount),
                .shared_bytes = attribute(kMaxSharedMemoryPerBlockOptin)};

  check(api.DevicePrimaryCtxRetain(&context, device), "open the device");
  const Current current(*this);
  const OutsideCapture outside;
  const PoolProperties pool{.device = ordinal};
  check(api.MemPoolCreate(&pool_, &pool), "create a memory pool");
  uint64_t kept = kKeptBytes;
  check(api.MemPoolSetAttribute(pool_, kPoolReleaseThreshold, &kept), "create a memory pool");
  check(api.StreamCreate(&housekeeping_, kStreamNonBlocking), "create a stream");
}

Device& Device::get(int ordinal) {
  const std::scoped_lock lock(devices_mutex);
  if (const auto found = devices.find(ordinal); found != devices.end()) return *found->second;
  return *devices.emplace(ordinal, new Device(ordinal)).first->second;
}

std::vector<Device*> Device::opened() {
  const std::scoped_lock lock(devices_mutex);
  std::vector<Device*> all;
  all.reserve(devices.size());
  for (const auto& [ordinal, device] : devices) all.push_back(device);
  return all;
}

void Device::fail(int result, const char* action) const {
  throw UserError(result == kErrorOutOfMemory ? ErrorKind::MemoryError : ErrorKind::RuntimeError,
                  fmt::format("CUDA could not {} on cuda:{}: {}", action, ordinal_, describe(api, result)));
}

bool Device::is_capturing(Stream stream) const {
  int status = 0;
  check(api.StreamIsCapturing(stream, &status), "query a stream");
  return status != 0;
}

void* Device::allocate(int64_t bytes, Stream stream) const {
  void* memory = nullptr;
  // An atomic update of a narrow element swaps the whole word that holds it.
  const size_t words = std::max<size_t>((static_cast<size_t>(bytes) + 3) / 4, 1);
  const int result = bytes < 0 ? kErrorOutOfMemory : api.MemAllocFromPoolAsync(&memory, 4 * words, pool_, stream);
  if (result == kErrorOutOfMemory) throw out_of_memory(bytes, fmt::format("cuda:{}", ordinal_));
  check(result, "allocate memory");
  return memory;
}

std::shared_ptr<Module> Device::load(const std::string& cubin) {
  const std::scoped_lock lock(mutex_);
  const OutsideCapture outside;
  ++loads_;
  auto& [image, module] = *modules_.try_emplace(cubin, std::make_shared<Module>()).first;
  if (!module->handle) check(api.ModuleLoadData(&module->handle, image.data()), "load a kernel");
  return module;
}

Handle Device::function_in(const Module& module, const DeviceKernel& kernel) const {
  const OutsideCapture outside;
  Handle function = nullptr;
  check(api.ModuleGetFunction(&function, module.handle, kernel.symbol.c_str()), "find a kernel");
  if (const auto bytes = static_cast<int>(kernel.dynamic_shared_bytes); bytes > 0)
    check(api.FuncSetAttribute(function, kMaxDynamicSharedSizeBytes, bytes), "give a kernel its shared memory");
  return function;
}

void Device::drop_unused() {
  const std::scoped_lock lock(mutex_);
  loads_ = 0;
  // Chosen before the wait: a program that dies during it may have queued more.
  std::vector<decltype(modules_)::iterator> modules;
  for (auto entry = modules_.begin(); entry != modules_.end(); ++entry) {
    if (entry->second.use_count() == 1 && !entry->second->in_graph) modules.push_back(entry);
  }
  const auto unused = std::ranges::partition(
      deferred_, [](const Deferred& each) { return each.interface.use_count() > 1 || each.in_graph; });
  if (modules.empty() && unused.empty()) return;
  check(api.CtxSynchronize(), "finish its work");
  for (const auto& entry : modules) {
    if (entry->second->handle) api.ModuleUnload(entry->second->handle);
    modules_.erase(entry);
  }
  const auto passed = std::ranges::partition(unused, has_failed, &Deferred::record);
  for (const Deferred& each : passed) spare_records_.push_back(each.record);
  deferred_.erase(passed.begin(), passed.end());
}

FailureRecord Device::new_record() const {
  const OutsideCapture outside;
  FailureRecord record;
  void* on_host = nullptr;
  check(api.MemAlloc(&record.on_device, sizeof(TyFailure)), "allocate memory");
  check(api.MemHostAlloc(&on_host, sizeof(TyFailure), 0), "allocate page-locked memory");
  record.on_host = static_cast<TyFailure*>(on_host);
  clear(record);
  return record;
}

void Device::clear(FailureRecord record) const {
  check(api.MemsetD8Async(record.on_device, 0, sizeof(TyFailure), housekeeping_), "clear memory");
  check(api.StreamSynchronize(housekeeping_), "clear memory");
  *record.on_host = {};
}

FailureRecord Device::borrow_record() {
  const std::scoped_lock lock(mutex_);
  return spare_record();
}

FailureRecord Device::spare_record() {
  if (spare_records_.empty()) return new_record();
  const FailureRecord record = spare_records_.back();
  spare_records_.pop_back();
  return record;
}

void Device::give_back(FailureRecord record) {
  const std::scoped_lock lock(mutex_);
  spare_records_.push_back(record);
}

FailureRecord Device::deferred_record(const std::shared_ptr<const Interface>& interface, bool in_graph) {
  const std::scoped_lock lock(mutex_);
  defers_any_ = true;
  const auto found = std::ranges::find(deferred_, interface, &Deferred::interface);
  Deferred& own = found != deferred_.end() ? *found : deferred_.emplace_back(Deferred{spare_record(), interface});
  own.in_graph |= in_graph;
  return own.record;
}

bool Device::has_deferred_error() {
  if (!defers_any_.load(std::memory_order_relaxed)) return false;
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(deferred_, has_failed, &Deferred::record);
}

void Device::throw_deferred_error() {
  check(api.CtxSynchronize(), "finish its work");
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(deferred_, has_failed, &Deferred::record);
  if (found == deferred_.end()) return;
  const UserError error = error_of(*found->record.on_host, *found->interface);
  clear(found->record);
  throw UserError(error.kind(), fmt::format("in an earlier call, whose checks were deferred: {}", error.what()));
}

const Properties& properties(int device) { return Device::get(device).properties; }

int device_count() {
  int count = 0;
  try {
    driver().DeviceGetCount(&count);
  } catch (const UserError&) {
    return 0;
  }
  return count;
}

int driver_major_version() { return driver_version / 1000; }

}  // namespace tilery::runtime::cuda
