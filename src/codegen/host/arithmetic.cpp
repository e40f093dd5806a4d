#include "codegen/host/arithmetic.h"

#include <fmt/core.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/Module.h>

#include <bit>

namespace tilery::codegen {
namespace {

using ir::Kind;
using llvm::Value;
using Values = llvm::SmallVector<Value*, 4>;

llvm::Type* with_lanes(llvm::Type* element, int lanes) {
  return lanes == 1 ? element : llvm::FixedVectorType::get(element, lanes);
}

class Arithmetic {
 public:
  Arithmetic(llvm::IRBuilder<>& builder, const HostFeatures& features, const Lanewise& operation,
             llvm::ArrayRef<Value*> operands)
      : b(builder), features_(features), operation_(operation), op_(operation.op), operands_(operands) {}

  Value* build() {
    if (op_.is(Kind::Select)) return b.CreateSelect(operands_[0], operands_[1], operands_[2]);
    const bool has_bool = operation_.operand == DType::Bool || operation_.result == DType::Bool;
    if (op_.is(Kind::Bitcast) && !has_bool) return b.CreateBitCast(operands_[0], type(operation_.result));
    if (op_.is(Kind::Cast) || op_.is(Kind::Bitcast)) return cast(operands_[0], operation_.operand, operation_.result);
    if (op_.has(ir::kGivesBool)) return b.CreateCmp(predicate(), operands_[0], operands_[1]);
    return is_float(operation_.operand) ? on_floats() : on_integers();
  }

 private:
  llvm::Type* type(DType dtype) const { return llvm_type(b.getContext(), dtype, op_.type.lanes); }
  Value* intrinsic(llvm::Intrinsic::ID id) { return b.CreateIntrinsic(id, {operands_[0]->getType()}, operands_); }

  llvm::CmpInst::Predicate predicate() const {
    using P = llvm::CmpInst;
    const bool real = is_float(operation_.operand);
    const bool sign = is_signed(operation_.operand);
    if (op_.is(Kind::Eq)) return real ? P::FCMP_OEQ : P::ICMP_EQ;
    if (op_.is(Kind::Ne)) return real ? P::FCMP_UNE : P::ICMP_NE;
    if (op_.is(Kind::Lt)) return real ? P::FCMP_OLT : sign ? P::ICMP_SLT : P::ICMP_ULT;
    return real ? P::FCMP_OLE : sign ? P::ICMP_SLE : P::ICMP_ULE;
  }

  Value* cast(Value* x, DType from, DType to) {
    if (from == to) return x;
    if (is_half(from) || is_half(to)) {
      expect(features_.has_fma && from != DType::BF16 && to != DType::BF16, "a 16-bit conversion was not expanded");
      llvm::Type* half = with_lanes(b.getHalfTy(), op_.type.lanes);
      if (is_half(from)) return b.CreateFPExt(b.CreateBitCast(x, half), type(to));
      return b.CreateBitCast(b.CreateFPTrunc(x, half), type(to));
    }
    if (to == DType::Bool) {
      return is_float(from) ? b.CreateFCmpUNE(x, llvm::Constant::getNullValue(x->getType())) : b.CreateIsNotNull(x);
    }
    if (is_float(from)) {
      // Frozen, a result out of range is whatever the instruction gives, as in NumPy.
      return is_float(to) ? b.CreateFPCast(x, type(to)) : b.CreateFreeze(b.CreateFPToSI(x, type(to)));
    }
    if (is_float(to)) return is_signed(from) ? b.CreateSIToFP(x, type(to)) : b.CreateUIToFP(x, type(to));
    return b.CreateIntCast(x, type(to), is_signed(from));
  }

  Value* on_integers() {
    namespace id = llvm::Intrinsic;
    Value* x = operands_.front();
    Value* y = operands_.back();
    const bool sign = is_signed(operation_.operand);
    switch (op_.kind) {
      case Kind::Add: return b.CreateAdd(x, y);
      case Kind::Sub: return b.CreateSub(x, y);
      case Kind::Mul: return b.CreateMul(x, y);
      case Kind::Div: return sign ? b.CreateSDiv(x, y) : b.CreateUDiv(x, y);
      case Kind::Rem: return sign ? b.CreateSRem(x, y) : b.CreateURem(x, y);
      case Kind::Neg: return b.CreateNeg(x);
      case Kind::Abs: return sign ? b.CreateBinaryIntrinsic(id::abs, x, b.getFalse()) : x;
      case Kind::Min: return intrinsic(sign ? id::smin : id::umin);
      case Kind::Max: return intrinsic(sign ? id::smax : id::umax);
      case Kind::And: return b.CreateAnd(x, y);
      case Kind::Or: return b.CreateOr(x, y);
      case Kind::Xor: return b.CreateXor(x, y);
      case Kind::Not: return b.CreateNot(x);
      case Kind::Shl: return b.CreateShl(x, y);
      case Kind::Shr: return sign ? b.CreateAShr(x, y) : b.CreateLShr(x, y);
      case Kind::CountBits: return intrinsic(id::ctpop);
      case Kind::NthBit: return nth_bit();
      case Kind::Fma: return b.CreateAdd(b.CreateMul(x, operands_[1]), y);
      default: throw InternalError(fmt::format("{} of integers reached the back end", info(op_.kind).spelling));
    }
  }

  Value* on_floats() {
    namespace id = llvm::Intrinsic;
    Value* x = operands_.front();
    Value* y = operands_.back();
    switch (op_.kind) {
      case Kind::Add: return b.CreateFAdd(x, y);
      case Kind::Sub: return b.CreateFSub(x, y);
      case Kind::Mul: return b.CreateFMul(x, y);
      case Kind::Div: return b.CreateFDiv(x, y);
      case Kind::Rem: return call_libm("fmod");
      case Kind::Neg: return b.CreateFNeg(x);
      case Kind::Abs: return intrinsic(id::fabs);
      case Kind::Min: return extremum(llvm::CmpInst::FCMP_OLT);
      case Kind::Max: return extremum(llvm::CmpInst::FCMP_OGT);
      case Kind::Lesser: return b.CreateSelect(b.CreateFCmpOLT(y, x), y, x);
      case Kind::Greater: return b.CreateSelect(b.CreateFCmpOGT(y, x), y, x);
      case Kind::Fma: return features_.has_fma ? intrinsic(id::fma) : b.CreateFAdd(b.CreateFMul(x, operands_[1]), y);
      case Kind::Sqrt: return intrinsic(id::sqrt);
      case Kind::Rsqrt: return reciprocal_root();
      case Kind::Floor: return intrinsic(id::floor);
      case Kind::Ceil: return intrinsic(id::ceil);
      case Kind::Trunc: return intrinsic(id::trunc);
      case Kind::Rint: return intrinsic(id::rint);
      case Kind::CopySign: return intrinsic(id::copysign);
      case Kind::Ldexp: return scale();
      default:
        if (op_.has(ir::kCallsLibrary)) return call_library();
        throw InternalError(fmt::format("{} of floats reached the back end", info(op_.kind).spelling));
    }
  }

  // x86's min and max give their second operand if either is NaN, so only the first needs a test. That test is free
  // on a constant, and is best kept off an accumulator's chain of dependences.
  Value* extremum(llvm::CmpInst::Predicate wins) {
    const ir::Op* first = op_.operands[0];
    const bool accumulates = first->is(Kind::Load) && ir::array_of(first)->is(Kind::Var);
    const bool swap = op_.operands[1]->is(Kind::Const) || accumulates;
    Value* tested = operands_[swap ? 1 : 0];
    Value* other = operands_[swap ? 0 : 1];
    Value* ordered = b.CreateSelect(b.CreateFCmp(wins, tested, other), tested, other);
    return b.CreateSelect(b.CreateFCmpORD(tested, tested), ordered, tested);
  }

  // Applies a function of `width` lanes to operands of any number.
  Value* in_pieces(llvm::ArrayRef<Value*> operands, int width, llvm::function_ref<Value*(Values)> function) {
    const int lanes = op_.type.lanes;
    Values pieces;
    llvm::SmallVector<int, 64> order;
    for (int start = 0; start < lanes; start += width) {
      order.clear();
      for (int lane = start; lane < start + width; ++lane) order.push_back(std::min(lane, lanes - 1));
      Values arguments;
      for (Value* operand : operands) arguments.push_back(build_shuffle(b, {operand}, order));
      pieces.push_back(function(arguments));
    }
    order.resize(lanes);
    std::iota(order.begin(), order.end(), 0);
    return build_shuffle(b, pieces, order);
  }

  Value* call(const std::string& name, const Values& arguments) {
    llvm::SmallVector<llvm::Type*, 5> types;
    for (const Value* argument : arguments) types.push_back(argument->getType());
    auto* signature = llvm::FunctionType::get(types[0], types, false);
    llvm::CallInst* result =
        b.CreateCall(b.GetInsertBlock()->getModule()->getOrInsertFunction(name, signature), arguments);
    result->setDoesNotAccessMemory();
    return result;
  }

  Value* scale() {
    expect(features_.vector_bytes == 64, "ldexp needs AVX-512");
    const bool single = operation_.operand == DType::F32;
    const int width = single ? 16 : 8;
    return in_pieces(operands_, width, [&](Values arguments) {
      constexpr int kCurrentRounding = 4;
      arguments.append(
          {arguments[0], llvm::Constant::getAllOnesValue(b.getIntNTy(width)), b.getInt32(kCurrentRounding)});
      return call(fmt::format("llvm.x86.avx512.mask.scalef.{}.512", single ? "ps" : "pd"), arguments);
    });
  }

  // Lists the set bits of each half of the word, and looks the ranks up in the two lists.
  Value* nth_bit() {
    namespace id = llvm::Intrinsic;
    constexpr int kWidth = 16;
    expect(features_.vector_bytes == 64 && op_.operands[0]->is(Kind::Splat), "nth_bit was not expanded");
    Value* word = b.CreateExtractElement(operands_[0], uint64_t{0});
    llvm::Type* numbers = with_lanes(b.getInt32Ty(), kWidth);
    const auto splat = [&](Value* number) { return b.CreateVectorSplat(kWidth, number); };
    const auto list_from = [&](int first) {
      Value* bits = b.CreateBitCast(b.CreateTrunc(b.CreateLShr(word, first), b.getIntNTy(kWidth)),
                                    with_lanes(b.getInt1Ty(), kWidth));
      Value* all = b.CreateAdd(b.CreateStepVector(numbers), splat(b.getInt32(first)));
      return b.CreateIntrinsic(id::x86_avx512_mask_compress, {numbers}, {all, all, bits});
    };
    Value* low = list_from(0);
    Value* high = list_from(kWidth);
    Value* in_low = splat(b.CreateUnaryIntrinsic(id::ctpop, b.CreateAnd(word, 0xffff)));
    return in_pieces({operands_[1]}, kWidth, [&](const Values& ranks) {
      Value* in_high = b.CreateAdd(ranks[0], b.CreateSub(splat(b.getInt32(kWidth)), in_low));
      Value* places = b.CreateSelect(b.CreateICmpULT(ranks[0], in_low), ranks[0], in_high);
      return b.CreateIntrinsic(id::x86_avx512_vpermi2var_d_512, {}, {low, places, high});
    });
  }

  Value* reciprocal_root() {
    if (!op_.flag(ir::kApproximate) || op_.type.lanes == 1)
      return b.CreateFDiv(llvm::ConstantFP::get(operands_[0]->getType(), 1), intrinsic(llvm::Intrinsic::sqrt));
    constexpr int kWidth = 16;
    return in_pieces(operands_, kWidth, [&](Values arguments) {
      arguments.append({arguments[0], llvm::Constant::getAllOnesValue(b.getIntNTy(kWidth))});
      return call("llvm.x86.avx512.rsqrt14.ps.512", arguments);
    });
  }

  Value* call_libm(std::string_view function) {
    const std::string name = fmt::format("{}{}", function, operation_.operand == DType::F32 ? "f" : "");
    return in_pieces(operands_, 1, [&](const Values& arguments) { return call(name, arguments); });
  }

  Value* call_sleef(llvm::ArrayRef<Value*> operands, DType dtype) {
    const int wanted = static_cast<int>(std::bit_ceil(static_cast<unsigned>(op_.type.lanes * bytes_of(dtype))));
    const int bytes = std::clamp(wanted, 16, features_.vector_bytes);
    const char* narrowest = features_.vector_bytes == 16 ? "sse2" : "avx2128";
    const char* instructions = bytes == 64 ? "avx512f" : bytes == 32 ? "avx2" : narrowest;
    const int width = bytes / bytes_of(dtype);
    const std::string name = fmt::format("Sleef_{}{}{}_u{}{}", info(op_.kind).spelling, dtype == DType::F32 ? 'f' : 'd',
                                         width, op_.is(Kind::Hypot) ? "05" : "10", instructions);
    return in_pieces(operands, width, [&](const Values& arguments) { return call(name, arguments); });
  }

  Value* call_library() {
    // Only the math module reaches these, and it has the C library's results over their whole range.
    const bool is_special = op_.is(Kind::Erfc) || op_.is(Kind::Gamma) || op_.is(Kind::LogGamma);
    if (op_.type.lanes == 1 || is_special) return call_libm(info(op_.kind).spelling);
    Value* result = call_sleef(operands_, operation_.operand);
    // Its tan halves the argument, which loses the least subnormal.
    return op_.is(Kind::Tan) ? b.CreateSelect(cast(result, operation_.operand, DType::Bool), result, operands_[0])
                             : result;
  }

  llvm::IRBuilder<>& b;
  const HostFeatures& features_;
  const Lanewise& operation_;
  const ir::Op& op_;
  llvm::ArrayRef<Value*> operands_;
};

}  // namespace

llvm::Type* llvm_type(llvm::LLVMContext& context, DType dtype, int lanes) {
  if (dtype == DType::F32) return with_lanes(llvm::Type::getFloatTy(context), lanes);
  if (dtype == DType::F64) return with_lanes(llvm::Type::getDoubleTy(context), lanes);
  return with_lanes(llvm::Type::getIntNTy(context, dtype == DType::Bool ? 1 : bits_of(dtype)), lanes);
}

int lanes_of(const Value* value) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  return vector != nullptr ? static_cast<int>(vector->getNumElements()) : 1;
}

Value* build_shuffle(llvm::IRBuilder<>& b, llvm::ArrayRef<Value*> vectors, llvm::ArrayRef<int> lanes) {
  const int width = lanes_of(vectors[0]);
  const int count = static_cast<int>(lanes.size());
  if (count == 1)
    return width == 1 ? vectors[lanes[0]] : b.CreateExtractElement(vectors[lanes[0] / width], lanes[0] % width);
  if (width == 1) {
    Value* result = llvm::PoisonValue::get(with_lanes(vectors[0]->getType(), count));
    for (int lane = 0; lane < count; ++lane) result = b.CreateInsertElement(result, vectors[lanes[lane]], lane);
    return result;
  }
  if (vectors.size() == 1) return b.CreateShuffleVector(vectors[0], lanes);
  if (vectors.size() == 2) return b.CreateShuffleVector(vectors[0], vectors[1], lanes);

  // Each further vector is merged in by one shuffle of two.
  Value* result = nullptr;
  llvm::SmallVector<int, 64> merged(count, llvm::PoisonMaskElem);
  for (int source = 0; source < std::ssize(vectors); ++source) {
    const auto takes = [&](int lane) { return lane / width == source; };
    if (llvm::none_of(lanes, takes)) continue;
    llvm::SmallVector<int, 64> placed;
    for (const int lane : lanes) placed.push_back(takes(lane) ? lane % width : llvm::PoisonMaskElem);
    const bool direct = result != nullptr && width == count;
    Value* next = direct ? vectors[source] : b.CreateShuffleVector(vectors[source], placed);
    llvm::SmallVector<int, 64> order = merged;
    for (int lane = 0; lane < count; ++lane) {
      if (!takes(lanes[lane])) continue;
      order[lane] = count + (direct ? placed[lane] : lane);
      merged[lane] = lane;
    }
    result = result == nullptr ? next : b.CreateShuffleVector(result, next, order);
  }
  return result;
}

Value* build_dot(llvm::IRBuilder<>& b, DType factors, llvm::ArrayRef<Value*> operands) {
  namespace id = llvm::Intrinsic;
  expect(lanes_of(operands[0]) == 16, "a dot product needs AVX-512");
  const id::ID instruction = factors == DType::BF16  ? id::x86_avx512bf16_dpbf16ps_512
                             : factors == DType::I16 ? id::x86_avx512_vpdpwssd_512
                                                     : id::x86_avx512_vpdpbusd_512;
  // The factors' declared types differ between versions of LLVM.
  llvm::Type* declared = id::getType(b.getContext(), instruction)->getParamType(1);
  return b.CreateIntrinsic(
      operands[0]->getType(), instruction,
      {operands[0], b.CreateBitCast(operands[1], declared), b.CreateBitCast(operands[2], declared)});
}

Value* build_lanewise(llvm::IRBuilder<>& b, const HostFeatures& features, const Lanewise& operation,
                      llvm::ArrayRef<Value*> operands) {
  return Arithmetic(b, features, operation, operands).build();
}

}  // namespace tilery::codegen
