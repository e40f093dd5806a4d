#pragma once

#include "ir/ir.h"

namespace tilery::ir {

class InvalidOp : public InternalError {
 public:
  InvalidOp(const Op* op, const char* reason);
  const Op* op;  // Null if the fault lies in the prologue or the body as a whole.
  const char* reason;
};

// Throws InvalidOp unless operands dominate their uses, types agree, and each operation belongs to the stage.
void verify(const Function& function);

}  // namespace tilery::ir
