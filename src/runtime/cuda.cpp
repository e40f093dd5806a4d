#include "runtime/cuda.h"

#include <fmt/core.h>

#include <array>
#include <bit>
#include <climits>

#include "runtime/call.h"
#include "runtime/cuda_device.h"

namespace tilery::runtime::cuda {
namespace {

constexpr size_t kMostParameters = 32764 / sizeof(int64_t);

void refuse_in_capture(const Device& device, Stream stream, std::string_view need) {
  if (!device.is_capturing(stream)) return;
  throw UserError(ErrorKind::RuntimeError,
                  fmt::format("this call {}, which a CUDA graph cannot capture. Make it outside the capture.", need));
}

struct Loaded {
  Device& device;
  std::shared_ptr<const Interface> interface;
  std::shared_ptr<Module> module;  // Null if it has no kernels.
  std::vector<Handle> functions;
};

class CudaCall final : public Call {
 public:
  CudaCall(Caller& caller, const Loaded& loaded, bool in_graph)
      : Call(caller, *loaded.interface), loaded_(loaded), in_graph_(in_graph) {}

  ~CudaCall() {
    for (void* memory : scratch_) api_.MemFreeAsync(memory, stream_);
    if (!record_.on_device || deferred_) return;
    if (unchecked_) {  // The call was cut short, and its kernels may still write the record.
      api_.MemsetD8Async(record_.on_device, 0, sizeof(TyFailure), stream_);
      if (api_.StreamSynchronize(stream_) != 0) return;
      *record_.on_host = {};
    }
    device_.give_back(record_);
  }

  CudaCall(const CudaCall&) = delete;
  CudaCall& operator=(const CudaCall&) = delete;

 private:
  void* allocate(int64_t bytes) override { return scratch_.emplace_back(device_.allocate(bytes, stream_)); }

  void release(void* memory) override {
    std::erase(scratch_, memory);
    device_.check(api_.MemFreeAsync(memory, stream_), "release memory");
  }

  void launch(int64_t kernel, int64_t groups, const int64_t* parameters) override {
    if (groups > INT_MAX) {
      throw UserError(ErrorKind::ValueError, fmt::format("this call needs {} thread blocks, and CUDA allows {}. Split "
                                                         "its loop over several calls.",
                                                         groups, INT_MAX));
    }
    const DeviceKernel& description = interface_.kernels[kernel];
    size_t count = description.parameters.size();
    std::array<void*, kMostParameters> pointers;  // NOLINT(*-member-init)
    for (size_t i = 0; i < count; ++i) pointers[i] = const_cast<int64_t*>(parameters + i);
    std::vector<TensorMap> maps(description.views.size());
    for (size_t i = 0; i < maps.size(); ++i) {
      describe(description.views[i], parameters, maps[i]);
      pointers[count++] = &maps[i];
    }
    if (description.can_fail) {
      if (!record_.on_device) choose_record();
      pointers[count++] = static_cast<void*>(&record_.on_device);
      pointers[count] = static_cast<void*>(&record_.on_host);
      unchecked_ = true;
    }
    device_.check(api_.LaunchKernel(loaded_.functions[kernel], groups, 1, 1, description.threads, 1, 1,
                                    description.dynamic_shared_bytes, stream_, pointers.data(), nullptr),
                  "launch a kernel");
  }

  void describe(const DeviceKernel::View& view, const int64_t* parameters, TensorMap& map) const {
    constexpr int kUint16 = 1;
    constexpr int kSwizzle128 = 3;
    constexpr int kPromoteTo128 = 2;
    constexpr int64_t kBytes = 2;
    constexpr std::array<unsigned, 5> kSteps{1, 1, 1, 1, 1};
    const auto operand = [&](size_t n) {
      const auto [parameter, constant] = view.operands[n];
      return parameter < 0 ? constant : parameters[parameter];
    };
    const size_t rank = view.operands.size() / 2;
    std::array<uint64_t, kSteps.size()> extents{};
    std::array<uint64_t, kSteps.size()> strides{};
    for (size_t axis = 0; axis < rank; ++axis) extents[axis] = operand(2 + axis);
    for (size_t axis = 0; axis + 1 < rank; ++axis) strides[axis] = kBytes * operand(2 + rank + axis);
    const std::array<unsigned, kSteps.size()> box{64, static_cast<unsigned>(view.lines), 1, 1, 1};
    void* first = std::bit_cast<char*>(operand(0)) + kBytes * operand(1);
    device_.check(api_.TensorMapEncodeTiled(&map, kUint16, rank, first, extents.data(), strides.data(), box.data(),
                                            kSteps.data(), 0, kSwizzle128, kPromoteTo128, 0),
                  "describe an array to the copy engine");
  }

  void read(void* to, const void* from, int64_t bytes) override {
    refuse_in_capture(device_, stream_, "reads a value back from the GPU to decide what to do next");
    caller_.before_waiting();
    device_.check(api_.MemcpyDtoHAsync(to, from, bytes, stream_), "copy from the device");
    wait();
  }

  void finish() override {
    if (!unchecked_ || deferred_) return;
    caller_.before_waiting();
    wait();
  }

  void choose_record() {
    deferred_ = caller_.defers_checks || in_graph_;
    record_ = deferred_ ? device_.deferred_record(loaded_.interface, in_graph_) : device_.borrow_record();
  }

  void wait() {
    device_.check(api_.StreamSynchronize(stream_), "run a kernel");
    unchecked_ = false;
    if (!record_.on_host || record_.on_host->check == 0) return;
    const TyFailure found = *record_.on_host;
    device_.clear(record_);
    throw error_of(found, interface_);
  }

  const Loaded& loaded_;
  bool in_graph_;
  Device& device_ = loaded_.device;
  const Api& api_ = device_.api;
  Stream stream_ = caller_.stream;
  std::vector<void*> scratch_;
  FailureRecord record_;
  bool deferred_ = false;
  bool unchecked_ = false;  // A kernel that can fail was launched since the last wait.
};

class CudaProgram final : public Program {
 public:
  CudaProgram(TyEntry entry, Loaded loaded) : entry_(entry), loaded_(std::move(loaded)) {}

  bool run(Caller& caller) const override {
    Device& device = loaded_.device;
    const Current current(device);
    const bool in_graph = device.is_capturing(caller.stream);
    if (in_graph && loaded_.module) loaded_.module->in_graph = true;
    if (!in_graph && device.is_due_to_drop()) device.drop_unused();
    if (!in_graph && device.has_deferred_error()) {
      caller.before_waiting();
      device.throw_deferred_error();
    }
    return CudaCall(caller, loaded_, in_graph).run(entry_);
  }

 private:
  TyEntry entry_;
  Loaded loaded_;
};

char* allocate_on(const Device& device, int64_t bytes, Stream stream) {
  const Current current(device);
  return static_cast<char*>(device.allocate(bytes, stream));
}

}  // namespace

std::unique_ptr<Program> load(int device, TyEntry entry, Interface interface, const std::string& cubin) {
  for (const DeviceKernel& kernel : interface.kernels) {
    if (kernel.parameters.size() + kernel.views.size() + 2 <= kMostParameters) continue;
    throw UserError(ErrorKind::CompileError, "this kernel uses more arrays and numbers than CUDA can pass. Split it.");
  }
  Device& opened = Device::get(device);
  const Current current(opened);
  Loaded loaded{opened, std::make_shared<const Interface>(std::move(interface))};
  if (!loaded.interface->kernels.empty()) loaded.module = opened.load(cubin);
  for (const DeviceKernel& kernel : loaded.interface->kernels)
    loaded.functions.push_back(opened.function_in(*loaded.module, kernel));
  return std::make_unique<CudaProgram>(entry, std::move(loaded));
}

void synchronize() {
  for (Device* device : Device::opened()) {
    const Current current(*device);
    device->throw_deferred_error();
  }
}

Memory::Memory(int device, int64_t bytes, Stream stream)
    : device_(device), stream_(stream), data_(allocate_on(Device::get(device), bytes, stream)) {}

// Results are ignored: the driver may have shut down, or the context may have failed, and then the memory is gone.
Memory::~Memory() {
  const Device& device = Device::get(device_);
  const Current current(device);
  if (shared_) device.api.CtxSynchronize();
  if (is_own_) device.api.MemFreeAsync(data_, stream_);
  if (!is_own_ && !keeps_to_stream_) device.api.StreamSynchronize(stream_);
}

void Memory::write(int64_t offset, const void* from, int64_t bytes) const {
  const Device& device = Device::get(device_);
  const Current current(device);
  refuse_in_capture(device, stream_, "copies an array from the CPU");
  if (bytes == 0) return;
  // The driver reads pageable memory before it returns, but page-locked memory only when the stream gets there.
  const bool is_small = bytes <= 64 << 10;
  const std::string pageable(static_cast<const char*>(from), is_small ? bytes : 0);
  device.check(device.api.MemcpyHtoDAsync(data_ + offset, is_small ? pageable.data() : from, bytes, stream_),
               "copy to the device");
  if (!is_small) device.check(device.api.StreamSynchronize(stream_), "copy to the device");
}

void Memory::copy(int64_t offset, const void* from, int64_t bytes) const {
  const Device& device = Device::get(device_);
  const Current current(device);
  if (bytes > 0) device.check(device.api.MemcpyDtoDAsync(data_ + offset, from, bytes, stream_), "copy on the device");
}

void Memory::clear(int64_t bytes) const {
  const Device& device = Device::get(device_);
  const Current current(device);
  if (bytes > 0) device.check(device.api.MemsetD8Async(data_, 0, bytes, stream_), "clear memory");
}

void Memory::read(void* to, int64_t offset, int64_t bytes) const {
  Device& device = Device::get(device_);
  const Current current(device);
  if (shared_) device.check(device.api.CtxSynchronize(), "finish its work");
  if (bytes > 0) device.check(device.api.MemcpyDtoHAsync(to, data_ + offset, bytes, stream_), "copy from the device");
  device.check(device.api.StreamSynchronize(stream_), "finish its work");
  if (device.has_deferred_error()) device.throw_deferred_error();
}

void Memory::share(Stream consumer) {
  constexpr unsigned kWithoutTiming = 2;
  shared_ |= !keeps_to_stream_ || consumer != stream_;
  keeps_to_stream_ &= !is_own_;
  if (consumer == stream_) return;
  const Device& device = Device::get(device_);
  const Current current(device);
  Handle event = nullptr;
  device.check(device.api.EventCreate(&event, kWithoutTiming), "create an event");
  int result = device.api.EventRecord(event, stream_);
  if (result == 0) result = device.api.StreamWaitEvent(consumer, event, 0);
  device.api.EventDestroy(event);
  device.check(result, "order another library's stream");
}

}  // namespace tilery::runtime::cuda
