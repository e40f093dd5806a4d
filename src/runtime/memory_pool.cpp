#include "runtime/memory_pool.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <new>
#include <vector>

namespace tilery::runtime {
namespace {

constexpr int64_t kAlignment = 64;
constexpr int64_t kSmallestPooled = 64 << 10;  // Below this, malloc reuses memory well and takes no lock.
constexpr int64_t kHugePage = 2 << 20;
constexpr int64_t kLargest = int64_t{1} << 46;
constexpr size_t kMostPooledBlocks = 256;
// Other allocators' large arrays begin just after a page boundary. Stores that lead loads by a few bytes modulo the
// page size stall them, so ours begin half a page on.
constexpr int64_t kPageOffset = 2048;

// Lies just before the memory that is handed out.
struct Header {
  void* origin;
  int64_t capacity;
  int64_t bytes;
};

Header* header_of(const void* memory) { return static_cast<Header*>(const_cast<void*>(memory)) - 1; }

char* align_up(void* address, int64_t alignment) {
  return static_cast<char*>(address) + (-reinterpret_cast<uintptr_t>(address) & (alignment - 1));
}

// Eight classes to each power of two, so that sizes that differ a little share blocks.
int64_t size_class(int64_t bytes) {
  const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)) / 8);
  return (bytes + step - 1) / step * step;
}

int64_t mapped_bytes(int64_t capacity) { return capacity + kPageOffset + kHugePage; }

Header* create(int64_t capacity) {
  void* origin = nullptr;
  char* memory = nullptr;
  if (capacity < kHugePage) {
    origin = std::malloc(capacity + sizeof(Header) + kAlignment);
    if (!origin) return nullptr;
    memory = align_up(static_cast<Header*>(origin) + 1, kAlignment);
  } else {
    origin = mmap(nullptr, mapped_bytes(capacity), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (origin == MAP_FAILED) return nullptr;
    madvise(align_up(origin, kHugePage), capacity, MADV_HUGEPAGE);
    memory = align_up(origin, kHugePage) + kPageOffset;
  }
  return new (header_of(memory)) Header{origin, capacity, 0};
}

void destroy(Header* block) {
  if (block->capacity < kHugePage) {
    std::free(block->origin);
  } else {
    munmap(block->origin, mapped_bytes(block->capacity));
  }
}

class Pool {
 public:
  Pool() { idle_.reserve(kMostPooledBlocks + 1); }

  Header* take(int64_t capacity) {
    const std::scoped_lock lock(mutex);
    const auto found = std::find_if(idle_.rbegin(), idle_.rend(), [&](Header* b) { return b->capacity == capacity; });
    if (found == idle_.rend()) return nullptr;
    Header* block = *found;
    idle_.erase(std::next(found).base());
    bytes_ -= capacity;
    return block;
  }

  void keep(Header* block) {
    const std::scoped_lock lock(mutex);
    idle_.push_back(block);
    bytes_ += block->capacity;
    while (bytes_ > pool_limit() || idle_.size() > kMostPooledBlocks) drop_oldest();
  }

  void drain() {
    const std::scoped_lock lock(mutex);
    while (!idle_.empty()) drop_oldest();
  }

  int64_t bytes() {
    const std::scoped_lock lock(mutex);
    return bytes_;
  }

  std::mutex mutex;

 private:
  void drop_oldest() {
    bytes_ -= idle_.front()->capacity;
    destroy(idle_.front());
    idle_.erase(idle_.begin());
  }

  std::vector<Header*> idle_;  // Oldest first.
  int64_t bytes_ = 0;
};

// Never destroyed, since arrays may die after static objects do.
Pool& pool = *new Pool;
void unlock_pool() { pool.mutex.unlock(); }
[[maybe_unused]] const int kForkHandler = pthread_atfork([] { pool.mutex.lock(); }, unlock_pool, unlock_pool);
const int64_t kLimit = std::min<int64_t>(int64_t{1} << 30, sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 8);

}  // namespace

void* allocate_host(int64_t bytes) {
  if (bytes < 0 || bytes > kLargest) return nullptr;
  const bool pooled = bytes >= kSmallestPooled;
  const int64_t capacity = pooled ? size_class(bytes) : bytes;
  Header* block = pooled ? pool.take(capacity) : nullptr;
  if (!block) block = create(capacity);
  if (!block) {
    pool.drain();
    block = create(capacity);
  }
  if (!block) return nullptr;
  block->bytes = bytes;
  return block + 1;
}

void release_host(void* memory) {
  if (!memory) return;
  Header* block = header_of(memory);
  if (block->capacity >= kSmallestPooled && block->capacity <= kLimit) {
    pool.keep(block);
  } else {
    destroy(block);
  }
}

int64_t size_of_host_block(const void* memory) { return header_of(memory)->bytes; }
void drain_pool() { pool.drain(); }
int64_t pooled_bytes() { return pool.bytes(); }
int64_t pool_limit() { return kLimit; }

}  // namespace tilery::runtime
