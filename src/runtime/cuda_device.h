// The CUDA driver's library, declared here so that building needs no toolkit, and the devices that have been opened.
#pragma once

#include <atomic>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "runtime/cuda.h"
#include "runtime/library.h"

namespace tilery::runtime::cuda {

using Handle = void*;  // A context, module, function, event or memory pool.

struct alignas(8) PoolProperties {  // CUmemPoolProps
  int allocation_type = 1;
  int handle_types = 0;
  int location_type = 1;
  int device = 0;
  char unused[72] = {};
};

struct alignas(128) TensorMap {  // CUtensorMap
  uint64_t words[16];
};

// Each returns a CUresult.
struct Api {
  void* library;
#define TILERY_IMPORT(name, suffix, ...) int (*name)(__VA_ARGS__) = Symbol(library, "cu" #name suffix)
  TILERY_IMPORT(Init, "", unsigned flags);
  TILERY_IMPORT(DriverGetVersion, "", int* version);
  TILERY_IMPORT(GetErrorString, "", int error, const char** text);
  TILERY_IMPORT(DeviceGetCount, "", int* count);
  TILERY_IMPORT(DeviceGet, "", int* device, int ordinal);
  TILERY_IMPORT(DeviceGetAttribute, "", int* value, int attribute, int device);
  TILERY_IMPORT(DevicePrimaryCtxRetain, "", Handle* context, int device);
  TILERY_IMPORT(CtxGetCurrent, "", Handle* context);
  TILERY_IMPORT(CtxPushCurrent, "_v2", Handle context);
  TILERY_IMPORT(CtxPopCurrent, "_v2", Handle* context);
  TILERY_IMPORT(CtxSynchronize, "", void);
  TILERY_IMPORT(ModuleLoadData, "", Handle* module, const void* image);
  TILERY_IMPORT(ModuleUnload, "", Handle module);
  TILERY_IMPORT(ModuleGetFunction, "", Handle* function, Handle module, const char* name);
  TILERY_IMPORT(FuncSetAttribute, "", Handle function, int attribute, int value);
  TILERY_IMPORT(LaunchKernel, "", Handle function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                unsigned block_y, unsigned block_z, unsigned shared_bytes, Stream stream, void** parameters,
                void** extra);
  TILERY_IMPORT(StreamSynchronize, "", Stream stream);
  TILERY_IMPORT(StreamWaitEvent, "", Stream stream, Handle event, unsigned flags);
  TILERY_IMPORT(EventCreate, "", Handle* event, unsigned flags);
  TILERY_IMPORT(EventRecord, "", Handle event, Stream stream);
  TILERY_IMPORT(EventDestroy, "_v2", Handle event);
  TILERY_IMPORT(StreamIsCapturing, "", Stream stream, int* status);
  TILERY_IMPORT(ThreadExchangeStreamCaptureMode, "", int* mode);
  TILERY_IMPORT(MemAlloc, "_v2", void** address, size_t bytes);
  TILERY_IMPORT(MemHostAlloc, "", void** address, size_t bytes, unsigned flags);
  TILERY_IMPORT(MemPoolCreate, "", Handle* pool, const PoolProperties* properties);
  TILERY_IMPORT(MemPoolSetAttribute, "", Handle pool, int attribute, void* value);
  TILERY_IMPORT(MemAllocFromPoolAsync, "", void** address, size_t bytes, Handle pool, Stream stream);
  TILERY_IMPORT(MemFreeAsync, "", void* address, Stream stream);
  TILERY_IMPORT(MemcpyHtoDAsync, "_v2", void* to, const void* from, size_t bytes, Stream stream);
  TILERY_IMPORT(MemcpyDtoHAsync, "_v2", void* to, const void* from, size_t bytes, Stream stream);
  TILERY_IMPORT(MemcpyDtoDAsync, "_v2", void* to, const void* from, size_t bytes, Stream stream);
  TILERY_IMPORT(MemsetD8Async, "", void* to, unsigned char value, size_t bytes, Stream stream);
  TILERY_IMPORT(StreamCreate, "", Stream* stream, unsigned flags);
  TILERY_IMPORT(TensorMapEncodeTiled, "", TensorMap* map, int type, unsigned rank, void* address,
                const uint64_t* extents, const uint64_t* strides, const unsigned* box, const unsigned* steps,
                int interleave, int swizzle, int promotion, int fill);
#undef TILERY_IMPORT
};

// Where kernels report a failed check, and the page-locked copy of it that the host reads. Both start at zero.
struct FailureRecord {
  void* on_device = nullptr;
  TyFailure* on_host = nullptr;
};

// Equal cubins share one.
struct Module {
  Handle handle = nullptr;
  std::atomic<bool> in_graph = false;  // Then it stays, since nothing says when the graph has gone.
};

class Device {
 public:
  static Device& get(int ordinal);
  static std::vector<Device*> opened();

  void check(int result, const char* action) const {
    if (result != 0) fail(result, action);
  }

  // The rest need a Current.
  bool is_capturing(Stream stream) const;
  void* allocate(int64_t bytes, Stream stream) const;
  std::shared_ptr<Module> load(const std::string& cubin);
  Handle function_in(const Module& module, const DeviceKernel& kernel) const;
  // Whether enough has been loaded since the last drop_unused(), which waits for the device.
  bool is_due_to_drop() const { return loads_ >= kLoadsBetweenDrops; }
  void drop_unused();

  // For one call that waits for its checks. It must be zero again when it is given back.
  FailureRecord borrow_record();
  void give_back(FailureRecord record);
  void clear(FailureRecord record) const;

  // For all calls of one program that do not wait. throw_deferred_error() looks at it from then on.
  FailureRecord deferred_record(const std::shared_ptr<const Interface>& interface, bool in_graph);
  // Whether a failure has reached the host; takes no time from the device.
  bool has_deferred_error();
  // Waits for the device first.
  void throw_deferred_error();

  const Api& api;
  Handle context = nullptr;
  Properties properties;

 private:
  struct Deferred {
    FailureRecord record;
    std::shared_ptr<const Interface> interface;
    bool in_graph = false;
  };
  static constexpr int kLoadsBetweenDrops = 256;

  explicit Device(int ordinal);
  [[noreturn]] void fail(int result, const char* action) const;
  FailureRecord new_record() const;
  FailureRecord spare_record();  // Under the lock.

  int ordinal_;
  Handle pool_ = nullptr;
  Stream housekeeping_ = nullptr;  // Waits for no other stream, and is never captured.
  std::mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<Module>> modules_;  // A queued launch may outlive its program.
  std::atomic<int> loads_ = 0;
  std::vector<FailureRecord> spare_records_;
  std::vector<Deferred> deferred_;
  std::atomic<bool> defers_any_ = false;  // Spares most calls the lock.
};

// Makes a device's context this thread's, for as long as it lives.
class Current {
 public:
  explicit Current(const Device& device) : api_(device.api) {
    Handle previous = nullptr;
    api_.CtxGetCurrent(&previous);
    pushed_ = previous != device.context && api_.CtxPushCurrent(device.context) == 0;
  }
  ~Current() {
    Handle popped = nullptr;
    if (pushed_) api_.CtxPopCurrent(&popped);
  }
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;

 private:
  const Api& api_;
  bool pushed_;
};

}  // namespace tilery::runtime::cuda
