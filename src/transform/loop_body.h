// What one iteration of a For touches, and which of its values follow from its index alone.
#pragma once

#include <unordered_map>

#include "ir/ir.h"

namespace tilery::transform {

// A For that is Serial, is not short, and that no schedule has settled.
bool is_long_serial_loop(const ir::Op* op);

class LoopBody {
 public:
  explicit LoopBody(const ir::Op* loop);

  // In program order, of what may alias an array or Var.
  ir::Ops accesses_to(const ir::Op* array) const;
  ir::Ops writes_to(const ir::Op* array) const;
  // The Vars from outside that it writes.
  const ir::Ops& carried() const { return carried_; }

  // Whether every iteration gets as far as the operation.
  bool always_runs(const ir::Op* op) const;

  // Whether any iteration's value can be computed at any time in the loop, since nothing that it reads changes.
  bool is_recomputable(const ir::Op* value);

 private:
  const ir::Block& body_;
  ir::Ops accesses_;
  ir::Ops writes_;
  ir::Ops carried_;
  const ir::Op* first_check_ = nullptr;
  std::unordered_map<const ir::Op*, bool> recomputable_;
};

}  // namespace tilery::transform
