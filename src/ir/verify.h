#pragma once

#include "ir/ir.h"

namespace tilery::ir {

// Throws an InternalError unless operands dominate their uses, types agree, and each operation belongs to the stage.
void verify(const Function& function);

}  // namespace tilery::ir
