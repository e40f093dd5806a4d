// Calls a program with C's types, as the C++ front end and exported libraries do.
#pragma once

#include <vector>

#include "runtime/program.h"
#include "support/device.h"
#include "support/returned.h"

namespace tilery::runtime {

struct Prototype {
  std::vector<Operand> operands;
  std::vector<int> number_bytes;  // By operand.
  std::vector<Returned> results;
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
