#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <thread>

#include "runtime/memory_pool.h"
#include "runtime/thread_pool.h"
#include "support/threads.h"

namespace tilery::runtime {
namespace {

template <class Body>
int32_t run(int64_t count, int64_t grain, Body body) {
  return parallel_for(
      [](void* context, int64_t begin, int64_t end) { return (*static_cast<Body*>(context))(begin, end); }, &body,
      count, grain);
}

bool covers_once(int64_t count, int64_t grain) {
  std::vector<std::atomic<int>> visits(count);
  const int32_t status = run(count, grain, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) ++visits[i];
    return end - begin >= std::min(grain, count) ? 0 : 1;
  });
  return status == 0 && std::ranges::all_of(visits, [](const auto& n) { return n == 1; });
}

// The caller's chunk ends only when a worker has taken another.
void meet_a_worker() {
  std::atomic<bool> met = thread_count() == 1;
  run(2, 1, [&](int64_t, int64_t) {
    if (on_worker_thread()) met = true;
    while (!met) std::this_thread::yield();
    return 0;
  });
}

TEST(ThreadPool, CoversEachIterationOnceInChunksOfWholeGrains) {
  for (const int64_t count : {0, 1, 2, 3, 17, 1000, 100'003}) {
    for (const int64_t grain : {1, 2, 7, 999, 200'000}) EXPECT_TRUE(covers_once(count, grain)) << count << " " << grain;
  }
}

TEST(ThreadPool, ReturnsTheStatusOfAChunkThatFailsAndCarriesOn) {
  EXPECT_EQ(run(1000, 1, [](int64_t begin, int64_t end) { return begin <= 700 && 700 < end ? 2 : 0; }), 2);
  EXPECT_TRUE(covers_once(1000, 1));
}

TEST(ThreadPool, ServesConcurrentAndNestedCallers) {
  std::atomic<int> faults = 0;
  const auto caller = [&] {
    for (int i = 0; i < 300; ++i) faults += run(8, 1, [](int64_t, int64_t) { return covers_once(50, 3) ? 0 : 1; });
  };
  {
    const std::jthread first(caller);
    const std::jthread second(caller);
    caller();
  }
  EXPECT_EQ(faults, 0);
}

TEST(ThreadPool, WakesWorkersFromSleepAndHasNewOnesAfterAFork) {
  meet_a_worker();
  std::this_thread::sleep_for(std::chrono::milliseconds(5));
  meet_a_worker();
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    meet_a_worker();
    _exit(covers_once(1000, 1) && allocate_host(1 << 20) ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(MemoryPool, GivesAlignedBlocksOfEverySize) {
  for (const int64_t bytes : {0, 1, 1000, 65535, 65536, (2 << 20) - 1, 2 << 20, 5'000'001}) {
    void* memory = allocate_host(bytes);
    ASSERT_NE(memory, nullptr);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(memory) % 64, 0U);
    std::memset(memory, 1, bytes);
    EXPECT_EQ(size_of_host_block(memory), bytes);
    release_host(memory);
  }
}

TEST(MemoryPool, ReusesALargeBlockForASimilarSize) {
  void* first = allocate_host(7'000'000);
  release_host(first);
  const std::unique_ptr<void, ReleaseHost> second(allocate_host(7'000'100));
  const std::unique_ptr<void, ReleaseHost> third(allocate_host(7'000'100));
  EXPECT_EQ(second.get(), first);
  EXPECT_NE(third.get(), first);
}

TEST(MemoryPool, KeepsNoMoreThanItsLimit) {
  std::vector<std::unique_ptr<void, ReleaseHost>> blocks(12);
  for (auto& block : blocks) block.reset(allocate_host(pool_limit() / 8));
  blocks.clear();
  EXPECT_GT(pooled_bytes(), pool_limit() / 2);
  EXPECT_LE(pooled_bytes(), pool_limit());
}

TEST(MemoryPool, RefusesWhatCannotBeHad) {
  EXPECT_EQ(allocate_host(-1), nullptr);
  EXPECT_EQ(allocate_host(INT64_MAX), nullptr);
}

}  // namespace
}  // namespace tilery::runtime
