// The process's worker threads.
#pragma once

#include <cstdint>

namespace tilery::runtime {

// Returns zero, or a status that stops the loop.
using Chunk = int32_t (*)(void* context, int64_t begin, int64_t end);

// Covers [0, count) with chunks that, unless there is only one, are at least `grain` long. Returns the status of a
// chunk that failed, or zero. The caller works too, and works alone while the pool serves another, so any thread may
// call this at any time, also from a chunk or after a fork.
int32_t parallel_for(Chunk chunk, void* context, int64_t count, int64_t grain);

// Whether this is one of the pool's own threads.
bool on_worker_thread();

}  // namespace tilery::runtime
