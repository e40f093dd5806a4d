#include "codegen/host/matrices.h"

#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/Module.h>

#include <array>

namespace tilery::codegen {

using ir::Kind;
namespace intrinsic = llvm::Intrinsic;

namespace {

// Palette 1, with all eight registers of 16 rows of 64 bytes.
llvm::Value* whole_matrices(llvm::IRBuilderBase& b) {
  constexpr int kWidths = 16;
  constexpr int kHeights = 48;
  std::array<uint8_t, 64> bytes{1};
  for (int n = 0; n < 8; ++n) bytes[kWidths + 2 * n] = 64, bytes[kHeights + n] = 16;
  llvm::Constant* data = llvm::ConstantDataArray::get(b.getContext(), bytes);
  return new llvm::GlobalVariable(*b.GetInsertBlock()->getModule(), data->getType(), true,
                                  llvm::GlobalValue::PrivateLinkage, data);
}

intrinsic::ID dot_of(DType left, DType right) {
  if (left == DType::BF16) return intrinsic::x86_tdpbf16ps;
  if (is_signed(left)) return is_signed(right) ? intrinsic::x86_tdpbssd : intrinsic::x86_tdpbsud;
  return is_signed(right) ? intrinsic::x86_tdpbusd : intrinsic::x86_tdpbuud;
}

}  // namespace

void build_matrix_statement(llvm::IRBuilderBase& b, const ir::Op& op, llvm::Value* address, llvm::Value* pitch) {
  const auto call = [&](intrinsic::ID id, llvm::ArrayRef<llvm::Value*> arguments) {
    b.CreateIntrinsic(b.getVoidTy(), id, arguments);
  };
  llvm::Value* matrix = b.getInt8(op.attrs.slot);
  switch (op.kind) {
    case Kind::TakeMatrices: return call(intrinsic::x86_ldtilecfg, {whole_matrices(b)});
    case Kind::LeaveMatrices: return call(intrinsic::x86_tilerelease, {});
    case Kind::ClearMatrix: return call(intrinsic::x86_tilezero, {matrix});
    case Kind::LoadMatrix: return call(intrinsic::x86_tileloadd64, {matrix, address, pitch});
    case Kind::StoreMatrix: return call(intrinsic::x86_tilestored64, {matrix, address, pitch});
    default:
      return call(dot_of(op.operands[0]->dtype(), op.operands[1]->dtype()),
                  {matrix, b.getInt8(op.attrs.lanes[0]), b.getInt8(op.attrs.lanes[1])});
  }
}

}  // namespace tilery::codegen
