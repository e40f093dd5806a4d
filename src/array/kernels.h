// Compiles a frame's statements into one kernel, and keeps it for frames that differ only in sizes and numbers.
#pragma once

#include "array/frame.h"

namespace tilery::array {

void run(const Frame& frame, int device);

// How many kernels this process has made for frames.
int64_t compilation_count();

}  // namespace tilery::array
