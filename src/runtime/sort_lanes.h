// The vector code of sort.cpp, for the widest instructions that this machine has. Keys are uint32_t or uint64_t.
#pragma once

#include <cstdint>

namespace tilery::runtime {

// Up to this, a network is quicker than vqsort, whose every call costs some hundreds of nanoseconds.
inline constexpr int64_t kLongestNetwork = 512;
inline constexpr int64_t kWidestVector = 16;

template <class Key>
void sort_by_network(Key* keys, int64_t count);

// Moves the keys below `pivot` to the front, and counts them. `spare` has room for count + kWidestVector keys.
template <class Key>
int64_t split_below(Key* keys, int64_t count, Key pivot, Key* spare);

}  // namespace tilery::runtime
