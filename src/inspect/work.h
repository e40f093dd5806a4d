// The arithmetic and the memory traffic of the call being compiled.
#pragma once

#include <map>

#include "ir/ir.h"

namespace tilery::inspect {

struct Arithmetic {
  std::map<std::pair<std::string, std::string>, double> operations;  // By NumPy's type and the IR's operation.
  std::map<std::string, double> flops;                               // By type. A function such as exp counts as one.
  bool sampled = false;                                              // As in Executions.
  bool guessed = false;
};

// Of a tensor-stage function without tiles: each element of each array expression counts once. Index arithmetic,
// conversions and logic are left out.
Arithmetic arithmetic_of(const ir::Function& function);

struct ArrayTraffic {
  std::string name;
  bool temporary = false;
  double footprint = 0;  // The bytes of the distinct elements that are touched.
  double read = 0;       // The same for reads, summed over the kernel's outermost statements.
  double written = 0;
  bool exact = true;  // Otherwise these are upper bounds.
};

// Of a loop-stage function. Arrays that live within a loop are left out: they stay in registers or a cache.
std::vector<ArrayTraffic> traffic_of(const ir::Function& function);

}  // namespace tilery::inspect
