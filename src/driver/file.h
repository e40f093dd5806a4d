#pragma once

#include <unistd.h>

namespace tilery::driver {

// Owns a file descriptor, which is negative if the file could not be opened.
class File {
 public:
  explicit File(int descriptor) : descriptor_(descriptor) {}
  ~File() {
    if (descriptor_ >= 0) close(descriptor_);
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  int get() const { return descriptor_; }

 private:
  int descriptor_;
};

}  // namespace tilery::driver
