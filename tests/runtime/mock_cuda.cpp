// A stand-in for libcuda.so.1 that keeps "device" memory on the host and runs no kernel. It is compiled against
// NVIDIA's own header, so it checks the names, constants and structures that the runtime declares for itself.
#include <cuda.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <vector>

// What the tests read and set.
struct Controls {
  int64_t launches, waits, live_allocations, modules, context_depth;
  int64_t capturing;      // Makes every stream seem to be captured into a graph.
  int64_t failing_check;  // What the next launch writes to the newest failure record.
  int64_t most_bytes = 1 << 30;
};
Controls controls;

namespace {

int the_context;
int capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
int64_t* newest_record;
std::map<CUdeviceptr, size_t> allocations;
std::vector<std::function<void()>> queued;  // Writes to page-locked memory land only when something waits.

template <class T>
T* pointer(CUdeviceptr address) {
  return reinterpret_cast<T*>(address);
}

CUresult in_context() { return controls.context_depth > 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT; }

CUresult outside_capture() {
  const bool is_allowed = !controls.capturing || capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED;
  return is_allowed ? in_context() : CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

CUresult within_allocation(CUdeviceptr address, size_t bytes) {
  auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) return CUDA_ERROR_INVALID_VALUE;
  --after;
  return address + bytes <= after->first + after->second ? in_context() : CUDA_ERROR_INVALID_VALUE;
}

CUdeviceptr allocate(size_t bytes) {
  void* memory = std::memset(std::aligned_alloc(256, (bytes / 256 + 1) * 256), 0x55, bytes);
  allocations[reinterpret_cast<CUdeviceptr>(memory)] = bytes;
  return reinterpret_cast<CUdeviceptr>(memory);
}

}  // namespace

extern "C" void finish_queued_work() {
  for (const auto& work : queued) work();
  queued.clear();
}

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int* version) { return *version = 13000, CUDA_SUCCESS; }
CUresult cuGetErrorString(CUresult, const char** text) { return *text = "mock error", CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int* count) { return *count = 2, CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return *device = ordinal, CUDA_SUCCESS; }

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  const std::map<CUdevice_attribute, int> known = {{CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 114},
                                                   {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
                                                   {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0},
                                                   {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 232448}};
  return known.contains(attribute) ? (*value = known.at(attribute), CUDA_SUCCESS) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  return *context = reinterpret_cast<CUcontext>(&the_context), CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return *context = controls.context_depth > 0 ? reinterpret_cast<CUcontext>(&the_context) : nullptr, CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext) { return ++controls.context_depth, CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext*) { return --controls.context_depth, CUDA_SUCCESS; }
CUresult cuCtxSynchronize() { return ++controls.waits, finish_queued_work(), outside_capture(); }

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  *stream = reinterpret_cast<CUstream>(&the_context);
  return flags == CU_STREAM_NON_BLOCKING ? in_context() : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuStreamSynchronize(CUstream stream) { return stream ? outside_capture() : cuCtxSynchronize(); }

CUresult cuEventCreate(CUevent*, unsigned flags) {
  return flags == CU_EVENT_DISABLE_TIMING ? in_context() : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuEventRecord(CUevent, CUstream) { return in_context(); }
CUresult cuEventDestroy(CUevent) { return in_context(); }
CUresult cuStreamWaitEvent(CUstream, CUevent, unsigned) { return ++controls.waits, in_context(); }

CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus* status) {
  return *status = controls.capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE, in_context();
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return std::swap(capture_mode, *reinterpret_cast<int*>(mode)), CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  *module = reinterpret_cast<CUmodule>(++controls.modules);
  return std::memcmp(image, "\177ELF", 4) == 0 ? outside_capture() : CUDA_ERROR_INVALID_IMAGE;
}

CUresult cuModuleUnload(CUmodule) { return --controls.modules, outside_capture(); }

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char*) {
  return *function = reinterpret_cast<CUfunction>(module), in_context();
}

CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute attribute, int) {
  return attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES ? in_context() : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuLaunchKernel(CUfunction function, unsigned groups, unsigned, unsigned, unsigned threads, unsigned, unsigned,
                        unsigned, CUstream, void** parameters, void**) {
  if (!function || !parameters || groups == 0 || threads == 0 || threads > 1024) return CUDA_ERROR_INVALID_VALUE;
  ++controls.launches;
  if (controls.failing_check)
    queued.emplace_back([to = newest_record, check = controls.failing_check] { *to = check; });
  controls.failing_check = 0;
  return in_context();
}

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address,
                                const cuuint64_t* extents, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  bool valid = reinterpret_cast<uintptr_t>(map) % alignof(CUtensorMap) == 0 && type == CU_TENSOR_MAP_DATA_TYPE_UINT16 &&
               rank >= 2 && rank <= 5 && reinterpret_cast<uintptr_t>(address) % 16 == 0 && box[0] == 64 &&
               interleave == CU_TENSOR_MAP_INTERLEAVE_NONE && swizzle == CU_TENSOR_MAP_SWIZZLE_128B &&
               promotion == CU_TENSOR_MAP_L2_PROMOTION_L2_128B && fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE;
  for (cuuint32_t axis = 0; valid && axis < rank; ++axis)
    valid = extents[axis] > 0 && box[axis] <= 256 && steps[axis] == 1 && (axis == 0 || strides[axis - 1] % 16 == 0);
  return valid ? in_context() : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) { return *address = allocate(bytes), outside_capture(); }

CUresult cuMemHostAlloc(void** address, size_t bytes, unsigned) {
  return *address = newest_record = static_cast<int64_t*>(std::malloc(bytes)), outside_capture();
}

CUresult cuMemPoolCreate(CUmemoryPool*, const CUmemPoolProps* properties) {
  const CUmemPoolProps expected = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                   .location = {CU_MEM_LOCATION_TYPE_DEVICE, properties->location.id}};
  return std::memcmp(properties, &expected, sizeof expected) == 0 ? outside_capture() : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute attribute, void*) {
  return attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t bytes, CUmemoryPool, CUstream) {
  if (bytes > static_cast<size_t>(controls.most_bytes)) return CUDA_ERROR_OUT_OF_MEMORY;
  return *address = allocate(bytes), ++controls.live_allocations, in_context();
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream) {
  if (!allocations.erase(address)) std::abort();
  return std::free(pointer<void>(address)), --controls.live_allocations, in_context();
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream) {
  return std::memcpy(pointer<void>(to), from, bytes), within_allocation(to, bytes);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream) {
  return std::memcpy(to, pointer<void>(from), bytes), within_allocation(from, bytes);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream) {
  std::memcpy(pointer<void>(to), pointer<void>(from), bytes);
  return std::max(within_allocation(to, bytes), within_allocation(from, bytes));
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream) {
  return std::memset(pointer<void>(to), value, bytes), within_allocation(to, bytes);
}
