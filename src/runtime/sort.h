// TyRuntime's sorting of unsigned keys. Long arrays are shared among the pool's threads, if it is free.
#pragma once

#include <cstdint>

namespace tilery::runtime {

// Both may throw std::bad_alloc.
void sort_keys(void* keys, int64_t key_bytes, int64_t count, int64_t first, int64_t last);
void argsort_keys(uint64_t* keys, int64_t count, int64_t first, int64_t last);

}  // namespace tilery::runtime
