// The layout of DLPack 1.x's structures and of its C exchange table, which distributions do not package yet.
#pragma once

#include <optional>

#include "bindings.h"
#include "support/dtype.h"

namespace tilery::python::dlpack {

inline constexpr uint32_t kMajorVersion = 1;

enum DeviceType : int32_t { kHost = 1, kCuda = 2, kPinnedHost = 3 };  // NOLINT(performance-enum-size)

struct DataType {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
  bool operator==(const DataType&) const = default;
};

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

constexpr DataType data_type(DType dtype) {
  constexpr std::string_view kFamilies = "iuf..cb";  // By code.
  const size_t code = dtype == DType::BF16 ? 4 : kFamilies.find(info(dtype).family);
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(bits_of(dtype)), 1};
}

constexpr std::optional<DType> dtype_of(DataType type) {
  for (size_t i = 0; i < std::size(kDTypes); ++i) {  // int64 comes before Index.
    if (data_type(static_cast<DType>(i)) == type) return static_cast<DType>(i);
  }
  return std::nullopt;
}

}  // namespace tilery::python::dlpack
