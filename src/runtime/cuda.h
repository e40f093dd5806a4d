// NVIDIA GPUs, through the driver API. All work is in a device's primary context, which torch uses too.
#pragma once

#include "runtime/program.h"

namespace tilery::runtime::cuda {

using Stream = void*;  // Null is the legacy default stream.

struct Properties {
  std::string architecture;
  int multiprocessors = 0;
  int64_t shared_bytes = 0;
};

// A UserError if there is no driver, or no such device.
const Properties& properties(int device);

// Zero if there is no driver.
int device_count();

// The newest major version of CUDA that the driver runs; zero if no device has been used.
int driver_major_version();

std::unique_ptr<Program> load(int device, TyEntry entry, Interface interface, const std::string& cubin);

// Waits for every device that has been used, and throws the error of a deferred check that failed.
void synchronize();

// Device memory that is allocated and released in a stream's order. It is never null.
class Memory {
 public:
  Memory(int device, int64_t bytes, Stream stream);
  // Another library's, whose owner may free it once this has gone.
  Memory(int device, char* data) : device_(device), stream_(nullptr), data_(data), is_own_(false) {}
  ~Memory();
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;

  char* data() const { return data_; }
  int device() const { return device_; }

  // `from` may be changed as soon as this returns.
  void write(int64_t offset, const void* from, int64_t bytes) const;
  // From other memory on the device.
  void copy(int64_t offset, const void* from, int64_t bytes) const;
  // Sets the first `bytes` to zero.
  void clear(int64_t bytes) const;
  // Waits for the stream, and throws the error of a deferred check that failed.
  void read(void* to, int64_t offset, int64_t bytes) const;
  // Lets another library use it, on any stream. Work that it queues on `consumer` follows all that is queued so far.
  void share(Stream consumer);
  // Says that its lender, or else its next borrower, works on this stream alone. Nothing need then be waited for.
  void keep_to_stream() { keeps_to_stream_ = true; }

 private:
  int device_;
  Stream stream_;
  char* data_;
  bool is_own_ = true;
  bool shared_ = false;
  bool keeps_to_stream_ = false;
};

}  // namespace tilery::runtime::cuda
