// One compilation of a kernel, and the state of one call.
#pragma once

#include "dependencies.h"
#include "driver/brevity.h"
#include "driver/compile.h"
#include "driver/tuning/tune.h"
#include "driver/tuning/tunings.h"
#include "results.h"
#include "signature.h"

namespace tilery::python {

// Frames are reused, so that a warm call allocates nothing but its results.
class Frame final : public runtime::Caller {
 public:
  void* allocate_output(int64_t output, int64_t bytes) override;
  void report(std::span<const int64_t> words) override;
  void before_waiting() override { release_gil(); }

  // Drops what the call holds.
  void clear();

  std::vector<PyObject*> bound;
  nb::object rest;
  Arguments values;

 private:
  friend class Variant;

  void release_gil();
  void retake_gil();

  std::vector<TyArgument> argument_storage_;
  std::vector<TyResult> result_storage_;
  std::vector<DeviceMemory> uploads_;
  Outputs outputs_;
  nb::handle reporter_;
  PyThreadState* released_ = nullptr;
};

struct Options {
  std::string target;  // Empty for wherever the arrays are.
  bool defers_checks = false;
  driver::Tunings* tunings = nullptr;
};

class Variant {
 public:
  // Compiles a Traced for the call that `values` holds.
  Variant(nb::handle traced, Arguments& values, const Options& options);

  const Key& key() const { return key_; }
  bool is_current() const { return dependencies_.hold(); }

  // The result of a call with this key, or null if this variant does not serve it.
  nb::object run(Frame& frame) const;

  // Searches for better choices for the call that this was compiled for, and has the kernel's tunings remember them.
  std::pair<driver::Config, driver::Tuned> tune(nb::handle traced, Frame& frame, driver::Tunings& tunings,
                                                driver::TuneOptions options) const;

  // A list of every object that this keeps alive, for the garbage collector.
  nb::handle references() const { return references_; }

 private:
  void read_operands(std::span<const Leaf> leaves, const ir::Function& function);
  bool accepts(Arguments& values) const;
  void prepare(Frame& frame) const;
  void mark_written(std::span<const Leaf> leaves) const;

  nb::list references_;
  Key key_;
  Dependencies dependencies_;
  ResultTemplate result_;
  nb::handle reporter_;
  std::vector<PyObject*> captured_;
  std::vector<LeafType> types_;
  std::vector<runtime::Operand> operands_;
  std::vector<size_t> written_;
  Placement placement_;
  driver::Machine machine_;
  driver::Selection selection_;
  bool defers_checks_;
  driver::Brevity brevity_;
  std::unique_ptr<driver::Executable> executable_;
};

}  // namespace tilery::python
