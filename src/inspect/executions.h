// How often each block of a function runs in the call being compiled.
#pragma once

#include <unordered_map>

#include "ir/ir.h"

namespace tilery::inspect {

struct Executions {
  std::unordered_map<const ir::Block*, double> counts;  // A block that never runs may be missing.
  bool sampled = false;  // Loops that decide the work in them were too long to go through.
  bool guessed = false;  // Data decides a branch, which is taken as running, or a loop, which is taken to run once.

  double of(const ir::Op* op) const;
};

// The function must have no Tile.
Executions executions_of(const ir::Function& function);

}  // namespace tilery::inspect
