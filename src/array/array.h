// The arrays of tilery.array. Each is a strided view of a buffer, whose elements may still have to be computed.
// Callers hold one lock around all of this folder, and `without_lock` lets go of it during long waits.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "runtime/cuda.h"
#include "runtime/memory_pool.h"
#include "support/device.h"
#include "support/dtype.h"

namespace tilery::array {

using Extents = std::array<int64_t, TY_MAX_RANK>;

struct Statement;

// Runs something with the callers' lock released.
inline void (*without_lock)(const std::function<void()>&) = [](const std::function<void()>& wait) { wait(); };

struct Buffer {
  explicit Buffer(int where);
  ~Buffer();
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  void allocate(int64_t bytes);
  // Another library may write it at any time, so nothing that reads it can wait.
  bool is_shared() const { return is_foreign || exports > 0; }

  int device;
  char* data = nullptr;
  std::unique_ptr<void, runtime::ReleaseHost> on_host;
  std::unique_ptr<runtime::cuda::Memory> on_gpu;
  std::shared_ptr<void> lender;  // Keeps another library's memory alive.
  bool is_foreign = false;
  int exports = 0;

  std::unique_ptr<Statement> pending;          // What gives its elements, until they are computed.
  std::vector<std::weak_ptr<Buffer>> readers;  // Includes all whose pending statements read it.
  bool is_busy = false;                        // A thread that has let go of the lock is running its statement.
  bool was_spared = false;                     // Its statement has run once without its elements being kept.
};

struct Array {  // NOLINT(*-member-init): only `rank` entries have values.
  std::shared_ptr<Buffer> buffer;
  DType dtype = DType::Bool;
  bool writable = true;
  int rank = 0;
  int64_t offset = 0;
  Extents shape;
  Extents strides;  // In bytes.

  int device() const { return buffer->device; }
  char* data() const { return buffer->data + offset; }
  std::span<const int64_t> extents() const { return {shape.data(), static_cast<size_t>(rank)}; }
  std::span<const int64_t> steps() const { return {strides.data(), static_cast<size_t>(rank)}; }
  Layout layout() const { return {offset, bytes_of(dtype), extents(), steps()}; }  // From the buffer's start.
  int64_t size() const;
};

// Without a buffer. Throws if the shape has too many axes or elements, or a negative extent.
Array dense(DType dtype, std::span<const int64_t> shape);
Array uninitialised(DType dtype, std::span<const int64_t> shape, int device);
Array broadcast(const Array& array, std::span<const int64_t> shape);
// A copy with the same strides.
Array transferred(const Array& array, int device);

std::string shape_text(std::span<const int64_t> shape);

}  // namespace tilery::array
