// Which writes can come between two operations.
#pragma once

#include "ir/ir.h"

namespace tilery::analysis {

class Timeline {
 public:
  explicit Timeline(const ir::Function& function);

  // The writes that may alias `array` and may run after `from` and before `to` is over. `from` dominates `to`.
  ir::Ops writes_between(const ir::Op* array, const ir::Op* from, const ir::Op* to) const;

  // The outermost loop around `to` that is not around `from`, if there is one.
  static const ir::Op* loop_between(const ir::Op* from, const ir::Op* to);

 private:
  void number(const ir::Block& block, int& clock);

  std::vector<int> start_;
  std::vector<int> end_;
  ir::Ops writes_;  // In program order.
};

}  // namespace tilery::analysis
