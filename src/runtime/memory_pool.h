// Host memory for scratch and results. Faulting in a fresh 64 MB result costs more than most kernels that fill it, so
// large blocks lie on huge pages and are kept for reuse, up to a bound.
#pragma once

#include <cstdint>

namespace tilery::runtime {

// Aligned to 64 bytes; null if there is no memory. Any thread may release it.
void* allocate_host(int64_t bytes);
void release_host(void* memory);

// How many bytes were asked for.
int64_t size_of_host_block(const void* memory);

// Returns the released memory that the pool holds to the system.
void drain_pool();

// How much released memory the pool holds now, and how much it may.
int64_t pooled_bytes();
int64_t pool_limit();

struct ReleaseHost {
  void operator()(void* memory) const { release_host(memory); }
};

}  // namespace tilery::runtime
