// Calls a program with C's types, as the C++ front end and exported libraries do.
#pragma once

#include <vector>

#include "runtime/program.h"
#include "support/device.h"

namespace tilery::runtime {

// As frontend::Returned.
struct Result {
  enum class Form : uint8_t { Number, Scalar, Array, Argument };
  Form form = Form::Number;
  int slot = -1;
  bool in_output = false;
  int base = -1;
  int rank = 0;
  int item_bytes = 0;
};

struct Prototype {
  std::vector<Operand> operands;
  std::vector<int> number_bytes;  // By operand.
  std::vector<Result> results;
};

struct PlainCall {
  // Each points to a TyArray or to a number of its own type. A result's `owner` is an Owner, or null for a view of an
  // argument.
  const void* const* arguments;
  void* const* results;
  int device = kCpu;
  void* stream = nullptr;
};

using Owner = std::shared_ptr<void>;

// As Program::run.
bool run(const Program& program, const Prototype& prototype, const PlainCall& call);

}  // namespace tilery::runtime
