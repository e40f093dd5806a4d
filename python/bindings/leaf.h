// Run-time arguments: the arrays and numbers in a call.
#pragma once

#include <array>
#include <string>

#include "bindings.h"
#include "support/device.h"
#include "support/dtype.h"
#include "support/layout.h"
#include "tilery/abi.h"

namespace tilery::python {

enum class Library : uint8_t { Python, NumPy, Torch, Tilery };

// What every call of one variant has in common.
struct alignas(8) LeafType {
  Library library = Library::Python;
  DType dtype = DType::Bool;
  bool is_array = false;
  bool byte_swapped = false;
  int16_t rank = 0;
  int16_t device = kCpu;
  bool operator==(const LeafType&) const = default;
};

// Shape and strides are copies, since another thread may change the array's own while the kernel runs.
struct Leaf {
  nb::handle object;
  LeafType type;
  bool writable = false;
  char* data = nullptr;
  int64_t scalar = 0;  // As in TyArgument.
  std::array<int64_t, TY_MAX_RANK> shape;
  std::array<int64_t, TY_MAX_RANK> strides;  // In bytes.

  Layout layout() const {
    const auto rank = static_cast<size_t>(type.rank);
    return {reinterpret_cast<int64_t>(data), bytes_of(type.dtype), {shape.data(), rank}, {strides.data(), rank}};
  }
};

// An array to be made.
struct View {
  DType dtype;
  int64_t offset;  // Bytes from the base's element zero.
  std::span<const int64_t> shape;
  std::span<const int64_t> strides;  // In bytes.

  Layout layout() const { return {offset, bytes_of(dtype), shape, strides}; }
};

// False if `object` is a compile-time value. Throws if it is an array whose meaning a kernel would lose.
bool read_leaf(nb::handle object, Leaf& leaf);
// A complex number is passed as its two parts.
bool read_complex(nb::handle object, Leaf& real, Leaf& imaginary);

std::string class_name(nb::handle object);
std::string text_of(nb::handle object);  // Its str().
nb::tuple tuple_of(std::span<const int64_t> values);

}  // namespace tilery::python
