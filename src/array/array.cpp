#include "array/array.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "array/evaluation.h"

namespace tilery::array {

Buffer::Buffer(int where) : device(where) {}

Buffer::~Buffer() { on_gpu.reset(); }  // Its work ends before the lender takes the memory back.

void Buffer::allocate(int64_t bytes) {
  if (is_gpu(device)) {
    on_gpu = std::make_unique<runtime::cuda::Memory>(device, bytes, nullptr);
    data = on_gpu->data();
    return;
  }
  on_host.reset(runtime::allocate_host(bytes));
  if (!on_host) throw runtime::out_of_memory(bytes, "the CPU");
  data = static_cast<char*>(on_host.get());
}

int64_t Array::size() const {
  return std::accumulate(shape.begin(), shape.begin() + rank, int64_t{1}, std::multiplies());
}

std::string shape_text(std::span<const int64_t> shape) {
  return fmt::format("({}{})", fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
}

Array dense(DType dtype, std::span<const int64_t> shape) {
  check_rank(std::ssize(shape));
  Array array;
  array.dtype = dtype;
  array.rank = static_cast<int>(shape.size());
  int64_t stride = bytes_of(dtype);
  for (int axis = array.rank - 1; axis >= 0; --axis) {
    array.shape[axis] = shape[axis];
    array.strides[axis] = stride;
    if (shape[axis] < 0) throw UserError(ErrorKind::ValueError, "negative dimensions are not allowed");
    if (__builtin_mul_overflow(stride, std::max<int64_t>(shape[axis], 1), &stride))
      throw UserError(ErrorKind::ValueError, fmt::format("an array of shape {} is too big", shape_text(shape)));
  }
  return array;
}

Array uninitialised(DType dtype, std::span<const int64_t> shape, int device) {
  Array array = dense(dtype, shape);
  array.buffer = std::make_shared<Buffer>(device);
  array.buffer->allocate(array.size() * bytes_of(dtype));
  return array;
}

Array broadcast(const Array& array, std::span<const int64_t> shape) {
  Array view = dense(array.dtype, shape);
  const int added = view.rank - array.rank;
  for (int axis = std::min(added, 0); axis < view.rank; ++axis) {
    const int64_t extent = axis < added ? 1 : array.shape[axis - added];
    if (axis < 0 || (extent != 1 && extent != shape[axis])) {
      throw UserError(ErrorKind::ValueError, fmt::format("could not broadcast an array of shape {} to shape {}",
                                                         shape_text(array.extents()), shape_text(shape)));
    }
    view.strides[axis] = extent == 1 ? 0 : array.strides[axis - added];
  }
  view.buffer = array.buffer;
  view.offset = array.offset;
  view.writable = false;
  return view;
}

Array transferred(const Array& array, int device) {
  if (is_gpu(device) && is_gpu(array.device())) return transferred(transferred(array, kCpu), device);
  evaluate(array.buffer);
  const Footprint bytes = footprint(array.layout());
  const int64_t count = bytes.end - bytes.begin;
  Array copy = array;
  copy.buffer = std::make_shared<Buffer>(device);
  copy.buffer->allocate(count);
  copy.offset -= bytes.begin;
  copy.writable = !overlaps_itself(array.layout());
  const Buffer& from = *array.buffer;
  const Buffer& to = *copy.buffer;
  without_lock([&] {
    if (from.on_gpu) return from.on_gpu->read(to.data, bytes.begin, count);
    if (to.on_gpu) return to.on_gpu->write(0, from.data + bytes.begin, count);
    std::memcpy(to.data, from.data + bytes.begin, count);
  });
  return copy;
}

}  // namespace tilery::array
