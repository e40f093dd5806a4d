// When pending statements run. Nothing but time shows that they waited.
#pragma once

#include "array/statement.h"

namespace tilery::array {

// Computes the buffer if it is pending, in one kernel with those that it waits for. Any of them that something else
// refers to gets its elements too.
void evaluate(const std::shared_ptr<Buffer>& buffer);
// Also computes all that read it.
void before_writing(const std::shared_ptr<Buffer>& buffer);

// For a statement that has just been made: leaves it pending, or runs it.
void postpone(const std::shared_ptr<Buffer>& buffer);
void evaluate_new(const std::shared_ptr<Buffer>& buffer);
void run_assignment(const Statement& statement);

// Lends a buffer to another library for as long as this lives.
class Export {
 public:
  explicit Export(std::shared_ptr<Buffer> buffer) : buffer_(std::move(buffer)) {
    before_writing(buffer_);
    ++buffer_->exports;
  }
  ~Export() { --buffer_->exports; }
  Export(const Export&) = delete;
  Export& operator=(const Export&) = delete;

 private:
  std::shared_ptr<Buffer> buffer_;
};

}  // namespace tilery::array
