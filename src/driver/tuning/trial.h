// Runs compilations of one call, to check and to time them, without touching the caller's arrays.
#pragma once

#include <map>
#include <set>

#include "driver/compile.h"
#include "driver/tuning/comparison.h"
#include "driver/tuning/race.h"
#include "runtime/cuda.h"
#include "runtime/memory_pool.h"

namespace tilery::driver {

class Trial final : private runtime::Caller {
 public:
  // The traced function and the caller's arguments must outlive this.
  Trial(const ir::Function& traced, const Machine& machine, const runtime::Caller& caller);

  // Checks a program's result against that of the first one admitted, and throws Rejected if it differs.
  Timer admit(std::shared_ptr<const Executable> program);

  // What the first program did not compute alike twice, and so cannot be checked.
  const std::set<std::string>& unchecked() const { return unchecked_; }

 private:
  using HostMemory = std::unique_ptr<void, runtime::ReleaseHost>;

  // On the device that the arguments are on.
  struct Block {
    int64_t bytes = 0;
    char* data = nullptr;
    HostMemory host;
    std::unique_ptr<runtime::cuda::Memory> device;
  };

  // Arguments whose memory meets are copied together, to the same place in a page: strides, alignment and overlap stay.
  struct Copy {
    Footprint original;
    std::vector<int> params;
    Block block;
    int64_t offset = 0;
  };

  // All that a run wrote or returned, on the host.
  struct Snapshot {
    std::vector<HostMemory> copies;
    std::map<int64_t, std::pair<HostMemory, int64_t>> outputs;  // With their sizes.
    std::vector<TyResult> results;
  };

  void* allocate_output(int64_t output, int64_t bytes) override;
  Block allocate(int64_t bytes) const;
  static HostMemory download(const Block& block, int64_t offset, int64_t bytes);
  void wait() const;

  void survey(const ir::Function& traced);
  void copy_arguments(const runtime::Caller& caller);
  void restore() const;
  void run(const Executable& program);
  double timed(const Executable& program, int64_t calls);
  Snapshot snapshot(const Executable& program);
  std::vector<std::string> differences(const Snapshot& found) const;
  void check(const Executable& program);

  const ir::Context& context_;
  int gpu_;  // Negative if the arguments are on the host.
  Tolerance tolerance_;
  std::vector<TyArgument> argument_storage_;
  std::vector<TyResult> result_storage_;
  std::vector<bool> is_read_;              // By argument.
  std::map<int64_t, DType> output_types_;  // By slot.
  std::map<int64_t, DType> number_types_;  // Of the results that are numbers.
  std::vector<Copy> copies_;
  bool feeds_itself_ = false;  // A run may read what the one before wrote.
  Block fence_;

  std::map<int64_t, Block> outputs_;
  bool clears_outputs_ = false;
  std::shared_ptr<const Executable> first_;
  Snapshot expected_;
  std::set<std::string> unchecked_;
};

}  // namespace tilery::driver
