// AMX's instructions.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "ir/ir.h"

namespace tilery::codegen {

// One of the operations on matrix registers. A load or store has the address of its first row, and the bytes to the
// next.
void build_matrix_statement(llvm::IRBuilderBase& b, const ir::Op& op, llvm::Value* address = nullptr,
                            llvm::Value* pitch = nullptr);

}  // namespace tilery::codegen
