// The arrays that a kernel is called with and returns.
#pragma once

#include <algorithm>
#include <array>
#include <complex>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

#include "tilery/types.h"

#define TILERY_API [[gnu::visibility("default")]]

namespace ty {

class TILERY_API Error : public std::runtime_error {
 public:
  Error(std::string_view kind, const std::string& message) : runtime_error(message), kind_(kind) {}
  // The name of the exception that Python would get, such as "IndexError".
  std::string_view kind() const { return kind_; }

 private:
  std::string_view kind_;
};

struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

// As in DLPack.
struct DType {
  enum Code : uint8_t { kInt = 0, kUnsigned = 1, kFloat = 2, kBFloat = 4, kComplex = 5, kBool = 6 };
  Code code;
  uint8_t bits;
  bool operator==(const DType&) const = default;
};

template <class Element>
constexpr DType dtype_of() {
  using T = std::remove_const_t<Element>;
  constexpr uint8_t kBits = 8 * sizeof(T);
  if constexpr (std::is_same_v<T, bool>) {
    return {DType::kBool, kBits};
  } else if constexpr (std::is_integral_v<T>) {
    return {std::is_signed_v<T> ? DType::kInt : DType::kUnsigned, kBits};
  } else if constexpr (std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>) {
    return {DType::kComplex, kBits};
  } else {
    static_assert(std::is_same_v<T, float> || std::is_same_v<T, double> || std::is_same_v<T, Float16> ||
                      std::is_same_v<T, BFloat16>,
                  "kernels do not take elements of this type");
    return {std::is_same_v<T, BFloat16> ? DType::kBFloat : DType::kFloat, kBits};
  }
}

enum class Device : int16_t { Cpu = -1 };
constexpr Device cuda(int number) { return static_cast<Device>(number); }

// Memory with a shape and strides. A kernel's result owns its memory, which copies of it share.
template <class T, int Rank>
class View {
 public:
  static_assert(Rank <= TY_MAX_RANK);
  using Extents = std::array<int64_t, Rank>;

  // In C's order.
  View(T* data, const Extents& shape, Device device = Device::Cpu)
      : array_(ty_dense(data, sizeof(T), Rank, shape.data())), device_(device) {}
  // Strides count elements.
  View(T* data, const Extents& shape, const Extents& strides, Device device = Device::Cpu) : View(data, shape, device) {
    for (int axis = 0; axis < Rank; ++axis) array_.strides[axis] = strides[axis] * kItem;
  }
  View(const TyArray& array, Device device, std::shared_ptr<void> owner)
      : array_(array), device_(device), owner_(std::move(owner)) {}
  operator View<const T, Rank>() const
    requires(!std::is_const_v<T>)
  {
    return {array_, device_, owner_};
  }

  T* data() const { return static_cast<T*>(array_.data); }
  int64_t shape(int axis) const { return array_.shape[axis]; }
  int64_t stride(int axis) const { return array_.strides[axis] / kItem; }
  Device device() const { return device_; }
  const TyArray& raw() const { return array_; }

  // On the CPU only, and unchecked.
  template <class... Index>
    requires(sizeof...(Index) == Rank)
  T& operator()(Index... index) const {
    [[maybe_unused]] int axis = 0;
    int64_t offset = 0;
    ((offset += static_cast<int64_t>(index) * stride(axis++)), ...);
    return data()[offset];
  }

  // Borrows a DLTensor. These two are templates so that any copy of dlpack.h serves.
  template <class Tensor>
  static View from_dlpack(const Tensor& tensor) {
    if (tensor.ndim != Rank || tensor.dtype.code != dtype_of<T>().code || tensor.dtype.bits != dtype_of<T>().bits ||
        tensor.dtype.lanes != 1)
      throw Error("TypeError", "this tensor has another rank or element type than the view");
    const int type = tensor.device.device_type;
    if (type != kDlCpu && type != kDlCuda && type != kDlPinned)
      throw Error("ValueError", "this tensor is neither on the CPU nor on a CUDA device");
    TyArray array = ty_dense(static_cast<char*>(tensor.data) + tensor.byte_offset, kItem, Rank, tensor.shape);
    for (int axis = 0; tensor.strides && axis < Rank; ++axis) array.strides[axis] = tensor.strides[axis] * kItem;
    return {array, type == kDlCuda ? cuda(tensor.device.device_id) : Device::Cpu, nullptr};
  }

  // A DLManagedTensorVersioned, which keeps the memory of a result until its deleter is called.
  template <class Managed>
  Managed* to_dlpack() const {
    struct Holder {
      View view;
      Extents strides;
      Managed managed;
    };
    auto* holder = new Holder{*this, {}, {}};
    for (int axis = 0; axis < Rank; ++axis) holder->strides[axis] = stride(axis);
    Managed& managed = holder->managed;
    managed.version = {1, 0};
    managed.manager_ctx = holder;
    managed.deleter = [](Managed* self) { delete static_cast<Holder*>(self->manager_ctx); };
    managed.flags = std::is_const_v<T> ? 1 : 0;
    using DeviceType = decltype(managed.dl_tensor.device.device_type);
    managed.dl_tensor = {
        array_.data,
        {static_cast<DeviceType>(device_ == Device::Cpu ? kDlCpu : kDlCuda), std::max(static_cast<int>(device_), 0)},
        Rank,
        {dtype_of<T>().code, dtype_of<T>().bits, 1},
        holder->view.array_.shape,
        holder->strides.data(),
        0};
    return &managed;
  }

 private:
  static constexpr auto kItem = static_cast<int64_t>(sizeof(T));
  static constexpr int kDlCpu = 1, kDlCuda = 2, kDlPinned = 3;

  TyArray array_;
  Device device_;
  std::shared_ptr<void> owner_;
};

}  // namespace ty
