// What differs from one iteration of a parallel loop to the next.
#pragma once

#include <unordered_set>

#include "ir/ir.h"

namespace tilery::analysis {

class Varying {
 public:
  explicit Varying(const ir::Op* loop);

  // Of a value; of a Var, whether what it holds does; of a For, If or While, whether iterations take different paths.
  bool operator()(const ir::Op* op) const { return varying_.contains(op); }

  // How far an offset moves from one iteration to the next, if by a constant.
  std::optional<int64_t> stride(ir::Op* offset) const;

 private:
  bool varies(const ir::Op* op) const;
  bool diverges(const ir::Op* write, const ir::Op* sole_reader) const;

  const ir::Op* loop_;
  std::unordered_set<const ir::Op*> varying_;
};

}  // namespace tilery::analysis
