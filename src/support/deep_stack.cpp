#include "support/deep_stack.h"

#include <pthread.h>

#include <exception>

#include "support/error.h"

namespace tilery {

void with_stack_for(int64_t operations, const std::function<void()>& work) {
  constexpr int64_t kFitAnyStack = 500;
  constexpr int64_t kUsualBytes = 8 << 20;
  constexpr int64_t kBytesForEach = 2 << 10;
  if (operations <= kFitAnyStack) return work();
  struct Task {
    const std::function<void()>& work;
    std::exception_ptr error;
  } task{work, nullptr};
  const auto run = [](void* given) -> void* {
    Task& own = *static_cast<Task*>(given);
    try {
      own.work();
    } catch (...) {
      own.error = std::current_exception();
    }
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kUsualBytes + kBytesForEach * operations);
  pthread_t thread{};
  const int failure = pthread_create(&thread, &attributes, run, &task);
  pthread_attr_destroy(&attributes);
  if (failure != 0)
    throw UserError(ErrorKind::MemoryError, "there is no room for a thread to compile so long a kernel. Split it.");
  pthread_join(thread, nullptr);
  if (task.error) std::rethrow_exception(task.error);
}

}  // namespace tilery
