// Lowers a kernel while listening to the passes.
#pragma once

#include "inspect/work.h"
#include "ir/remarks.h"
#include "target/target.h"

namespace tilery::inspect {

struct Explanation {
  std::vector<ir::Remark> remarks;  // Each once. Their sources belong to the function's context.
  Arithmetic arithmetic;
  std::vector<ArrayTraffic> traffic;
  bool uses_tensor_cores = false;
};

Explanation explain(const ir::Function& traced, const Target& target);

}  // namespace tilery::inspect
