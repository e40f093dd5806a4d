// Questions about pairs of accesses, answered from the access maps.
#pragma once

#include "ir/ir.h"

namespace tilery::analysis {

class AccessMaps;

// Builds the maps when first asked. Past isl's budget, every answer is the cautious one.
class Conflicts {
 public:
  explicit Conflicts(const ir::Function& function);
  ~Conflicts();
  Conflicts(const Conflicts&) = delete;
  Conflicts& operator=(const Conflicts&) = delete;

  // Whether two accesses may touch one element within a single execution of `scope`, a block around both.
  bool may_meet(const ir::Op* first, const ir::Op* second, const ir::Block& scope);

 private:
  const ir::Function& function_;
  std::unique_ptr<AccessMaps> maps_;
};

}  // namespace tilery::analysis
