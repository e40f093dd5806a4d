// Lanewise operations and shuffles as LLVM IR.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "codegen/emitter.h"
#include "codegen/host/module.h"

namespace tilery::codegen {

// 16-bit floats are held as their bits, so LLVM never calls a library for them.
llvm::Type* llvm_type(llvm::LLVMContext& context, DType dtype, int lanes = 1);
int lanes_of(const llvm::Value* value);

llvm::Value* build_shuffle(llvm::IRBuilder<>& b, llvm::ArrayRef<llvm::Value*> vectors, llvm::ArrayRef<int> lanes);
// `factors` is the type of the second operand.
llvm::Value* build_dot(llvm::IRBuilder<>& b, DType factors, llvm::ArrayRef<llvm::Value*> operands);
llvm::Value* build_lanewise(llvm::IRBuilder<>& b, const HostFeatures& features, const Lanewise& operation,
                            llvm::ArrayRef<llvm::Value*> operands);

}  // namespace tilery::codegen
