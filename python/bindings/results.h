// What a kernel returns: the memory that it allocates for that, and the Python objects made over it.
#pragma once

#include <vector>

#include "device_array.h"
#include "numpy_arrays.h"
#include "placement.h"

namespace tilery::python {

// Traced.result, which must outlive this.
class ResultTemplate {
 public:
  explicit ResultTemplate(nb::handle traced) : root_(parse(traced)) {}

  size_t result_count() const { return result_count_; }

 private:
  friend class Outputs;

  enum class Kind : uint8_t {
    Number,
    Scalar,
    Array,
    Argument,
    Constant,
    Tuple,
    Call
  };  // The first four are _trace.Kind.

  struct Node {
    Kind kind = Kind::Constant;
    nb::handle value;  // A constant, the type of a tuple, or the function of a _trace.Assembled.
    std::vector<Node> items;
    DType dtype = DType::U8;
    int result = 0;
    size_t rank = 0;
    bool views_output = false;
    int64_t base = 0;
  };

  // torch must be told a layout before the kernel has given one, so it is told the last that had as many bytes.
  struct Guess {
    DType dtype = DType::U8;
    int64_t bytes = -1;
    nb::object recipe;
  };

  Node parse(nb::handle traced);

  size_t result_count_ = 0;
  mutable std::vector<Guess> guesses_;  // By output.
  Node root_;
};

// The outputs of one call.
class Outputs {
 public:
  void start(const ResultTemplate& result, Placement placement) {
    template_ = &result;
    placement_ = placement;
  }
  void clear() { outputs_.clear(); }

  // Whether this much memory comes from torch, which needs the GIL.
  bool comes_from_torch(int64_t bytes) const;
  void* allocate(int64_t number, int64_t bytes);

  nb::object build(std::span<const TyResult> results, std::span<const Leaf> leaves);

 private:
  using Node = ResultTemplate::Node;
  using Kind = ResultTemplate::Kind;

  // One of `host`, `buffer` and `array` owns the memory; once it is `claimed`, `array` does.
  struct Output {
    int64_t number;
    int64_t bytes;
    HostMemory host;
    std::shared_ptr<array::Buffer> buffer;
    nb::object array;
    void* data = nullptr;
    bool claimed = false;
  };

  void allocate_from_torch(Output& output) const;
  nb::object build(const Node& node);
  nb::object build_tuple(const Node& node);
  nb::object view_of_output(Output& output, const View& view) const;
  void claim(Output& output, const View& view) const;

  const ResultTemplate* template_ = nullptr;
  Placement placement_;
  std::vector<Output> outputs_;
  std::span<const TyResult> results_;
  std::span<const Leaf> leaves_;
};

}  // namespace tilery::python
