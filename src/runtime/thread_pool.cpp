#include "runtime/thread_pool.h"

#include <immintrin.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <climits>
#include <memory>
#include <system_error>
#include <thread>
#include <vector>

#include "support/threads.h"

namespace tilery::runtime {
namespace {

using namespace std::chrono_literals;

// Long enough to bridge the gap between two calls from Python, and short enough to leave the cores to OpenBLAS's or
// torch's threads when their turn comes.
constexpr auto kSpinTime = 100us;

thread_local bool is_worker = false;

// A word that threads wait on, spinning at first. std::atomic::wait leaves no say in how long.
class alignas(64) Signal {
 public:
  std::atomic<uint32_t> value = 0;

  template <class Ready>
  uint32_t await(Ready ready) {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    for (;;) {
      uint32_t seen = 0;
      for (int i = 0; i < 32; ++i) {
        seen = value.load();
        if (ready(seen)) return seen;
        _mm_pause();
      }
      if (std::chrono::steady_clock::now() < deadline) continue;
      ++sleepers_;
      syscall(SYS_futex, &value, FUTEX_WAIT_PRIVATE, seen, nullptr);
      --sleepers_;
      // Returns even if the moment has passed, so that a thread that woke too late spins for the next one.
      if (const uint32_t now = value.load(); now != seen) return now;
    }
  }

  void wake() {
    if (sleepers_.load() > 0) syscall(SYS_futex, &value, FUTEX_WAKE_PRIVATE, INT_MAX);
  }

 private:
  std::atomic<int> sleepers_ = 0;
};

// A loop in units of at least its grain, which differ by at most one iteration.
struct Loop {
  Chunk chunk = nullptr;
  void* context = nullptr;
  int64_t units = 0;
  int64_t length = 1;
  int64_t longer_units = 0;

  int64_t start_of(int64_t unit) const { return unit * length + std::min(unit, longer_units); }
  int32_t run(int64_t first, int64_t last) const { return chunk(context, start_of(first), start_of(last)); }
};

class Pool {
 public:
  explicit Pool(int threads) : shares_(threads) {}

  // Runs the units from `first` on, unless the pool is taken.
  bool try_run(const Loop& loop, int64_t first, int32_t& status) {
    if (taken_.exchange(true, std::memory_order_acquire)) return false;
    if (threads_ == 0) start_workers();
    divide(loop, first);
    ++epoch_.value;
    epoch_.wake();
    work(0);
    // A worker that has not come by now is not waited for.
    ++epoch_.value;
    while (inside_.value.load() != 0) inside_.await([](uint32_t workers) { return workers == 0; });
    status = status_.load(std::memory_order_relaxed);
    taken_.store(false, std::memory_order_release);
    return true;
  }

 private:
  // Each thread starts on the same part of every loop, which its cache may still hold, and then helps the others.
  struct alignas(64) Share {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
  };

  void start_workers() {
    try {
      for (threads_ = 1; threads_ < std::ssize(shares_); ++threads_) std::thread(&Pool::serve, this, threads_).detach();
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the threads that did start are enough.
    }
  }

  void divide(const Loop& loop, int64_t first) {
    const int64_t units = loop.units - first;
    loop_ = loop;
    float_mode_ = _mm_getcsr();
    sharers_ = std::min(threads_, units);
    smallest_claim_ = std::max<int64_t>(1, units / (sharers_ * 64));
    status_.store(0, std::memory_order_relaxed);
    for (int64_t i = 0; i < sharers_; ++i) {
      shares_[i].next.store(first, std::memory_order_relaxed);
      first += units / sharers_ + (i < units % sharers_ ? 1 : 0);
      shares_[i].end = first;
    }
  }

  // The epoch is odd while a loop is open to workers.
  void serve(int64_t thread) {
    is_worker = true;
    pthread_setname_np(pthread_self(), "tilery");
    for (uint32_t seen = 0;;) {
      seen = epoch_.await([seen](uint32_t epoch) { return epoch != seen; });
      if (seen % 2 == 0) continue;
      ++inside_.value;
      if (epoch_.value.load() == seen && thread < sharers_) {
        // If the caller has asked to flush subnormals, a result must still not depend on which thread computed it.
        _mm_setcsr(float_mode_);
        work(thread);
      }
      if (--inside_.value == 0) inside_.wake();
    }
  }

  void work(int64_t thread) {
    for (int64_t i = 0; i < sharers_; ++i) {
      Share& share = shares_[(thread + i) % sharers_];
      int64_t first = share.next.load(std::memory_order_relaxed);
      while (first < share.end && status_.load(std::memory_order_relaxed) == 0) {
        // Claims shrink towards the end, so that the threads finish together.
        const int64_t last = std::min(share.end, first + std::max(smallest_claim_, (share.end - first) / 3));
        if (!share.next.compare_exchange_weak(first, last, std::memory_order_relaxed)) continue;
        if (const int32_t status = loop_.run(first, last); status != 0) status_.store(status);
        first = share.next.load(std::memory_order_relaxed);
      }
    }
  }

  Signal epoch_;
  Signal inside_;
  Loop loop_;
  unsigned float_mode_ = 0;
  int64_t threads_ = 0;
  int64_t sharers_ = 0;
  int64_t smallest_claim_ = 1;
  std::atomic<int32_t> status_ = 0;
  std::atomic<bool> taken_ = false;
  std::vector<Share> shares_;
};

// Never destroyed, since its threads run until the process ends. A forked child has none of them, and starts afresh.
std::atomic<Pool*> current_pool = nullptr;
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] { current_pool = nullptr; });

Pool& pool() {
  Pool* existing = current_pool.load(std::memory_order_acquire);
  if (existing) return *existing;
  auto fresh = std::make_unique<Pool>(thread_count());
  return current_pool.compare_exchange_strong(existing, fresh.get()) ? *fresh.release() : *existing;
}

}  // namespace

int32_t parallel_for(Chunk chunk, void* context, int64_t count, int64_t grain) {
  if (count <= 0) return 0;
  grain = std::max<int64_t>(grain, 1);
  if (count / 2 < grain || is_worker || thread_count() == 1) return chunk(context, 0, count);

  // Three units would keep one of two threads waiting for a third of the time.
  int64_t units = count / grain;
  if (grain > 1 && units > thread_count()) units -= units % thread_count();
  const Loop loop{chunk, context, units, count / units, count % units};
  const int64_t step = std::max<int64_t>(1, loop.units / 16);
  int32_t status = 0;
  for (int64_t first = 0; first < loop.units && status == 0; first += step) {
    if (pool().try_run(loop, first, status)) break;
    status = loop.run(first, std::min(loop.units, first + step));
  }
  return status;
}

bool on_worker_thread() { return is_worker; }

}  // namespace tilery::runtime
