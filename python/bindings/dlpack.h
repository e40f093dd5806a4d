// The layout of DLPack 1.x's structures and of its C exchange table, which distributions do not package yet.
#pragma once

#include "bindings.h"
#include "support/dlpack_types.h"

namespace tilery::dlpack {

inline constexpr uint32_t kMajorVersion = 1;

enum DeviceType : int32_t { kHost = 1, kCuda = 2, kPinnedHost = 3 };  // NOLINT(performance-enum-size)

struct Tensor {
  void* data;
  int32_t device_type;
  int32_t device;
  int32_t rank;
  DataType dtype;
  const int64_t* shape;
  const int64_t* strides;  // In elements.
  uint64_t byte_offset;
};

struct ManagedTensor {
  uint32_t major_version;
  uint32_t minor_version;
  void* context;
  void (*deleter)(ManagedTensor* self);
  uint64_t flags;
  Tensor tensor;
};

// Each function returns zero, or sets a Python error.
struct Exchange {
  uint32_t major_version;
  uint32_t minor_version;
  const Exchange* previous;
  void* allocate;
  int (*export_tensor)(PyObject* object, ManagedTensor** tensor);
  int (*import_tensor)(ManagedTensor* tensor, PyObject** object);
  int (*view)(PyObject* object, Tensor* tensor);
  int (*current_stream)(int32_t device_type, int32_t device, void** stream);
};

}  // namespace tilery::dlpack
