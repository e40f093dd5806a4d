// The part of TyRuntime that every device shares.
#pragma once

#include <atomic>
#include <exception>

#include "runtime/program.h"

namespace tilery::runtime {

UserError error_of(const TyFailure& failure, const Interface& interface);

// One run of a kernel. Its virtual functions serve TyRuntime's of the same name, and may throw: the exception is held
// while compiled code unwinds by status, and thrown again by run().
class Call : public TyCall {
 public:
  Call(Caller& caller, const Interface& interface);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  // As Program::run.
  bool run(TyEntry entry);

 protected:
  ~Call() = default;

  virtual void* allocate(int64_t bytes) = 0;
  virtual void release(void* memory) = 0;
  virtual void* allocate_output(int64_t output, int64_t bytes) { return caller_.allocate_output(output, bytes); }
  virtual void launch(int64_t kernel, int64_t groups, const int64_t* parameters);
  virtual void read(void* to, const void* from, int64_t bytes) = 0;
  // Called once the entry point has returned, unless it was with TY_MISMATCH. May throw the error of a check that
  // failed on the device, which came before any on the host.
  virtual void finish() {}
  // Called on a worker thread whose task has failed.
  virtual void abandon_task() {}

  Caller& caller_;
  const Interface& interface_;

 private:
  friend struct Services;

  std::atomic<bool> has_error_ = false;
  std::exception_ptr error_;
};

}  // namespace tilery::runtime
