#pragma once

namespace tilery {

// TILERY_NUM_THREADS, or else the cores that this process's affinity and cgroup quota let it use. Read once.
int thread_count();

}  // namespace tilery
