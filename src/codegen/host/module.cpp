#include "codegen/host/module.h"

#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/FunctionComparator.h>

#include <cstddef>
#include <map>

#include "codegen/host/arithmetic.h"
#include "codegen/host/long_loops.h"
#include "codegen/host/matrices.h"
#include "codegen/numbering.h"
#include "ir/linear.h"
#include "target/target.h"
#include "tilery/abi.h"

namespace tilery::codegen {
namespace {

using ir::Kind;
using ir::Op;
using llvm::BasicBlock;
using llvm::Value;

// Emits one LLVM function: the entry point or a task.
class HostEmitter final : public Emitter<Value*> {
 public:
  HostEmitter(const ir::Function& source, const Numbering& numbering, const HostFeatures& features,
              llvm::Function* function)
      : Emitter(source, 2),
        source_(source),
        numbering_(numbering),
        features_(features),
        function_(function),
        call_(function->getArg(0)),
        b(function->getContext()) {
    function->addFnAttr(llvm::Attribute::NoUnwind);
    function->addFnAttr("prefer-vector-width", "512");
    function->addFnAttr("min-legal-vector-width", "512");
    function->addFnAttr("probe-stack", "inline-asm");
    b.SetInsertPoint(new_block());
  }

  void emit_entry() {
    arguments_ = field(call_, offsetof(TyCall, arguments), b.getPtrTy());
    ir::walk(source_.body(), [&](const Op* op) {
      if (!op->is(Kind::Exchange)) return;
      for (const Op* array : op->operands) addresses_[array] = on_stack(b.getPtrTy());
    });
    emit(source_.prologue());
    emit(source_.body());
    finish();
  }

 private:
  // Values.

  llvm::Type* type_of(DType dtype, int lanes = 1) { return llvm_type(b.getContext(), dtype, lanes); }
  llvm::Type* type_of(ir::Type type) { return type_of(type.dtype, type.lanes); }
  llvm::Type* stored_type(DType dtype, int lanes = 1) {
    return type_of(dtype == DType::Bool ? DType::U8 : dtype, lanes);
  }
  Value* from_stored(Value* stored, DType dtype) { return dtype == DType::Bool ? b.CreateIsNotNull(stored) : stored; }
  Value* to_stored(Value* value, DType dtype) {
    return dtype == DType::Bool ? b.CreateZExt(value, stored_type(dtype, lanes_of(value))) : value;
  }

  // A number as in TyArgument.scalar, or an address.
  Value* to_word(Value* value) {
    if (value->getType()->isPointerTy()) return b.CreatePtrToInt(value, b.getInt64Ty());
    return b.CreateZExt(b.CreateBitCast(value, b.getIntNTy(value->getType()->getScalarSizeInBits())), b.getInt64Ty());
  }

  Value* constant(ir::Constant number) override {
    const unsigned width = type_of(number.dtype)->getScalarSizeInBits();
    const llvm::APInt bits(64, static_cast<uint64_t>(number.stored()));
    return b.CreateBitCast(b.getInt(bits.zextOrTrunc(width)), type_of(number.dtype));
  }

  Value* broadcast(Value* const& scalar, int lanes) override {
    return lanes == 1 ? scalar : b.CreateVectorSplat(lanes, scalar);
  }

  Value* iota(DType dtype, int lanes) override {
    llvm::SmallVector<llvm::Constant*, 64> numbers;
    for (int lane = 0; lane < lanes; ++lane) {
      numbers.push_back(llvm::cast<llvm::Constant>(constant(ir::Constant::of_integer(dtype, lane))));
    }
    return lanes == 1 ? numbers[0] : llvm::ConstantVector::get(numbers);
  }

  Value* resize(Value* const& integers, DType to) override {
    return b.CreateSExtOrTrunc(integers, type_of(to, lanes_of(integers)));
  }

  Value* shuffle(const std::vector<Value*>& vectors, const std::vector<int>& lanes) override {
    return build_shuffle(b, vectors, lanes);
  }

  Value* lanewise(const Lanewise& operation, const std::vector<Value*>& operands) override {
    return build_lanewise(b, features_, operation, operands);
  }

  // Memory.

  Value* at(Value* base, size_t offset) { return b.CreateConstGEP1_64(b.getInt8Ty(), base, offset); }
  Value* field(Value* base, size_t offset, llvm::Type* type) { return b.CreateLoad(type, at(base, offset)); }
  Value* argument_field(const Op& op, size_t offset, llvm::Type* type) {
    return field(arguments_, op.attrs.param * sizeof(TyArgument) + offset, type);
  }

  llvm::AllocaInst* on_stack(llvm::Type* type) {
    BasicBlock& entry = function_->getEntryBlock();
    return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
  }

  Value* words_on_stack(llvm::ArrayRef<Value*> words) {
    Value* memory = on_stack(llvm::ArrayType::get(b.getInt64Ty(), words.size()));
    for (size_t i = 0; i < words.size(); ++i) b.CreateStore(words[i], at(memory, i * sizeof(int64_t)));
    return memory;
  }

  Value* variable(ir::Type type) override {
    Value* memory = on_stack(type_of(type));
    b.CreateStore(zeros(type), memory);
    return memory;
  }
  Value* read_variable(Value* const& variable, ir::Type type) override { return b.CreateLoad(type_of(type), variable); }
  void write_variable(Value* const& variable, Value* const& value) override { b.CreateStore(value, variable); }

  // An array whose memory may be exchanged keeps its address in a variable.
  Value* memory_of(const Op* array) {
    const auto slot = addresses_.find(array);
    return slot == addresses_.end() ? value(array) : b.CreateLoad(b.getPtrTy(), slot->second);
  }

  void exchange(const Op* first, const Op* second) {
    Value* memory = memory_of(first);
    b.CreateStore(memory_of(second), addresses_.at(first));
    b.CreateStore(memory, addresses_.at(second));
  }

  Value* advance(const Op* array, Value* pointer, Value* elements) {
    return b.CreateGEP(array->flag(ir::kByteStrides) ? b.getInt8Ty() : stored_type(array->dtype()), pointer, elements);
  }

  Value* address(const Op* array, const Op* offset) {
    const auto cursor = cursors_.find({array, offset});
    if (cursor == cursors_.end()) return advance(array, memory_of(array), value(offset));
    return advance(array, cursor->second.first, sum_of(cursor->second.second));
  }

  Value* sum_of(const ir::Linear& sum) {
    Value* total = b.getInt64(0);
    for (const auto& [atom, factor] : sum.terms)
      total = b.CreateAdd(total, b.CreateMul(value(atom), b.getInt64(factor)));
    return b.CreateAdd(total, b.getInt64(sum.constant));
  }

  // A loop that keeps a tile of sums has no registers or slots to spare. Its accesses start from pointers that are
  // computed before it and hidden from LLVM, which would otherwise rebuild them in every iteration.
  void start_cursors(const ir::Block& body) {
    constexpr int kSmallestTile = 6;
    const auto keeps_vector = [](const Op* op) {
      return op->is(Kind::Store) && ir::array_of(op)->is(Kind::Var) && ir::array_of(op)->type.lanes > 1;
    };
    if (std::ranges::count_if(body.ops, keeps_vector) < kSmallestTile ||
        !std::ranges::all_of(body.ops, [](const Op* op) { return op->regions.empty(); }))
      return;
    std::vector<std::tuple<const Op*, ir::Linear, Value*>> starts;
    for (const Op* op : body.ops) {
      if ((!op->is(Kind::Load) && !op->is(Kind::LoadLanes) && !op->is(Kind::Prefetch)) || op->operands.size() < 2)
        continue;
      const Op* array = op->operands[0];
      if (op->operands[1]->type != ir::value_type(DType::Index) || array->parent == &body ||
          is_alloc_in(*array, ir::Space::Private))
        continue;
      ir::Linear moving = ir::linear_form(op->operands[1]);
      ir::Linear fixed{.terms = moving.terms};
      std::erase_if(fixed.terms, [&](const ir::Linear::Term& term) { return term.atom->parent == &body; });
      // A task may have captured only a sum, and not its terms.
      if (std::ranges::any_of(fixed.terms, [&](const ir::Linear::Term& term) { return !value(term.atom); })) continue;
      moving.add(fixed, -1);
      auto start = std::ranges::find_if(
          starts, [&](const auto& known) { return std::get<0>(known) == array && std::get<1>(known) == fixed; });
      if (start == starts.end()) {
        auto* identity =
            llvm::InlineAsm::get(llvm::FunctionType::get(b.getPtrTy(), {b.getPtrTy()}, false), "", "=r,0", false);
        llvm::CallInst* hidden = b.CreateCall(identity, {advance(array, memory_of(array), sum_of(fixed))});
        hidden->setDoesNotAccessMemory();
        start = starts.emplace(start, array, fixed, hidden);
      }
      cursors_[{array, op->operands[1]}] = {std::get<2>(*start), moving};
    }
  }

  bool on_device(const Op* array) const {
    return features_.arrays_on_device && !is_alloc_in(*array, ir::Space::Private);
  }

  Value* load(const Access& access) override {
    llvm::Type* type = stored_type(access.type.dtype, access.type.lanes);
    const llvm::Align alignment(access.alignment(kCacheLine));
    Value* from = address(access.array, access.offset);
    Value* mask = access.mask != nullptr ? value(access.mask) : nullptr;
    Value* zero = llvm::Constant::getNullValue(type);
    Value* loaded = nullptr;
    if (on_device(access.array)) {
      expect(access.type.lanes == 1 && mask == nullptr, "the host reads device memory one element at a time");
      Value* copy = on_stack(type);
      propagate(call_runtime(offsetof(TyRuntime, read), b.getInt32Ty(),
                             {call_, copy, from, b.getInt64(bytes_of(access.type.dtype))}));
      loaded = b.CreateLoad(type, copy);
    } else if (access.gathers()) {
      loaded = b.CreateMaskedGather(type, from, alignment, mask, zero);
    } else if (mask != nullptr) {
      loaded = b.CreateBitCast(
          b.CreateMaskedLoad(as_vector(zero)->getType(), from, alignment, as_vector(mask), as_vector(zero)), type);
    } else {
      loaded = b.CreateAlignedLoad(type, from, alignment);
    }
    return from_stored(loaded, access.type.dtype);
  }

  void store(const Access& access, Value* const& stored) override {
    expect(!on_device(access.array), "the host cannot write device memory");
    const llvm::Align alignment(access.alignment(kCacheLine));
    Value* data = to_stored(stored, access.type.dtype);
    Value* to = address(access.array, access.offset);
    Value* mask = access.mask != nullptr ? value(access.mask) : nullptr;
    if (access.gathers()) {
      b.CreateMaskedScatter(data, to, alignment, mask);
    } else if (mask != nullptr) {
      b.CreateMaskedStore(as_vector(data), to, alignment, as_vector(mask));
    } else {
      llvm::StoreInst* instruction = b.CreateAlignedStore(data, to, alignment);
      if ((access.flags & ir::kStreaming) == 0) return;
      llvm::Metadata* one = llvm::ConstantAsMetadata::get(b.getInt32(1));
      instruction->setMetadata(llvm::LLVMContext::MD_nontemporal, llvm::MDNode::get(b.getContext(), one));
      streams_ = true;
    }
  }

  Value* as_vector(Value* value) {
    return value->getType()->isVectorTy() ? value
                                          : b.CreateBitCast(value, llvm::FixedVectorType::get(value->getType(), 1));
  }

  static llvm::AtomicRMWInst::BinOp atomic_operation(Kind combiner, bool sign) {
    using Operation = llvm::AtomicRMWInst;
    switch (combiner) {
      case Kind::None: return Operation::Xchg;
      case Kind::Add: return Operation::Add;
      case Kind::And: return Operation::And;
      case Kind::Or: return Operation::Or;
      case Kind::Xor: return Operation::Xor;
      case Kind::Min: return sign ? Operation::Min : Operation::UMin;
      case Kind::Max: return sign ? Operation::Max : Operation::UMax;
      default: throw InternalError("an atomic update was not expanded");
    }
  }

  // x86's locked instructions take any address, so claiming alignment is harmless, and keeps LLVM from calling
  // libatomic.
  Value* atomic(const Op& op) {
    constexpr auto kRelaxed = llvm::AtomicOrdering::Monotonic;
    const Op* array = op.operands[0];
    expect(!on_device(array), "the host cannot write device memory");
    Value* element = array->is(Kind::Var) ? value(array) : address(array, op.operands.back());
    const llvm::Align alignment(bytes_of(array->dtype()));
    Value* first = wide_value(op.operands[1]);
    if (op.is(Kind::Atomic)) {
      return b.CreateAtomicRMW(atomic_operation(op.attrs.combiner, is_signed(op.dtype())), element, first, alignment,
                               kRelaxed);
    }
    return b.CreateExtractValue(
        b.CreateAtomicCmpXchg(element, first, value(op.operands[2]), alignment, kRelaxed, kRelaxed), 0);
  }

  Value* allocate(const Op& op) {
    if (op.attrs.space == ir::Space::Private) {
      llvm::AllocaInst* memory = on_stack(llvm::ArrayType::get(stored_type(op.dtype()), fixed_elements(op)));
      memory->setAlignment(llvm::Align(kCacheLine));
      return memory;
    }
    expect(op.attrs.space != ir::Space::Shared, "a shared array is outside a launch");
    // A size that overflows must be refused, not wrap to a small one.
    Value* count = value(op.operands[0]);
    constexpr int64_t kMost = std::numeric_limits<int64_t>::max();
    Value* bytes = b.CreateSelect(b.CreateICmpULE(count, b.getInt64(kMost / bytes_of(op.dtype()))),
                                  b.CreateMul(count, b.getInt64(bytes_of(op.dtype()))), b.getInt64(kMost));
    Value* memory = op.attrs.space == ir::Space::Heap
                        ? call_runtime(offsetof(TyRuntime, allocate), b.getPtrTy(), {call_, bytes})
                        : call_runtime(offsetof(TyRuntime, allocate_output), b.getPtrTy(),
                                       {call_, b.getInt64(op.attrs.slot), bytes});
    require(b.CreateIsNotNull(memory), [&] { return b.getInt32(TY_OUT_OF_MEMORY); });
    if (addresses_.contains(&op)) b.CreateStore(memory, addresses_.at(&op));
    return memory;
  }

  void fill_result(const Op& op) {
    Value* result = at(field(call_, offsetof(TyCall, results), b.getPtrTy()), op.attrs.slot * sizeof(TyResult));
    const bool is_number = op.operands.size() == 1;
    b.CreateStore(to_word(value(op.operands[is_number ? 0 : 1])), at(result, offsetof(TyResult, offset)));
    const size_t rank = is_number ? 0 : (op.operands.size() - 2) / 2;
    for (size_t axis = 0; axis < rank; ++axis) {
      b.CreateStore(value(op.operands[2 + axis]), at(result, offsetof(TyResult, shape) + axis * sizeof(int64_t)));
      b.CreateStore(value(op.operands[2 + rank + axis]),
                    at(result, offsetof(TyResult, strides) + axis * sizeof(int64_t)));
    }
  }

  // Control.

  BasicBlock* new_block() { return BasicBlock::Create(b.getContext(), "", function_); }

  Value* call_runtime(size_t offset, llvm::Type* result, llvm::ArrayRef<Value*> arguments) {
    llvm::SmallVector<llvm::Type*, 5> types;
    for (const Value* argument : arguments) types.push_back(argument->getType());
    Value* callee = field(field(call_, offsetof(TyCall, runtime), b.getPtrTy()), offset, b.getPtrTy());
    return b.CreateCall(llvm::FunctionType::get(result, types, false), callee, arguments);
  }

  // Unless `condition` holds, returns the status that `refuse` builds, on a cold path.
  void require(Value* condition, llvm::function_ref<Value*()> refuse) {
    BasicBlock* refused = new_block();
    BasicBlock* next = new_block();
    b.CreateCondBr(condition, next, refused, llvm::MDBuilder(b.getContext()).createLikelyBranchWeights());
    b.SetInsertPoint(refused);
    b.CreateRet(refuse());
    b.SetInsertPoint(next);
  }

  void propagate(Value* status) {
    require(b.CreateIsNull(status), [&] { return status; });
  }

  void finish() {
    if (streams_) b.CreateIntrinsic(b.getVoidTy(), llvm::Intrinsic::x86_sse_sfence, {});
    b.CreateRet(b.getInt32(TY_OK));
  }

  void branch(Value* condition, llvm::function_ref<void()> then, llvm::function_ref<void()> otherwise,
              bool rare = false) {
    BasicBlock* taken = new_block();
    BasicBlock* other = new_block();
    BasicBlock* next = new_block();
    b.CreateCondBr(condition, taken, other,
                   rare ? llvm::MDBuilder(b.getContext()).createUnlikelyBranchWeights() : nullptr);
    for (const auto& [block, build] : {std::pair{taken, then}, std::pair{other, otherwise}}) {
      b.SetInsertPoint(block);
      build();
      b.CreateBr(next);
    }
    b.SetInsertPoint(next);
  }

  void stop_if_asked() {
    Value* asked = b.CreateLoad(b.getInt32Ty(), field(call_, offsetof(TyCall, stop), b.getPtrTy()), true);
    require(b.CreateIsNull(asked), [&] { return llvm::ConstantInt::getSigned(b.getInt32Ty(), TY_STOPPED); });
  }

  void emit_for(const Op& op) {
    const Op* index = op.body().args[0];
    if (const auto count = ir::constant_of(op.operands[0]); count && op.attrs.mode == ir::Mode::Unrolled) {
      for (int64_t i = 0; i < *count; ++i) {
        bind(index, b.getInt64(i));
        emit(op.body());
      }
      return;
    }
    Value* extent = value(op.operands[0]);
    start_cursors(op.body());
    BasicBlock* before = b.GetInsertBlock();
    BasicBlock* body = new_block();
    BasicBlock* after = new_block();
    b.CreateCondBr(b.CreateICmpSGT(extent, b.getInt64(0)), body, after);
    b.SetInsertPoint(body);
    llvm::PHINode* counter = b.CreatePHI(b.getInt64Ty(), 2);
    counter->addIncoming(b.getInt64(0), before);
    bind(index, counter);
    ++open_loops_;
    emit(op.body());
    --open_loops_;
    cursors_.clear();
    if (may_run_long(op, open_loops_ == 0)) stop_if_asked();
    Value* next = b.CreateAdd(counter, b.getInt64(1), "", true, true);
    counter->addIncoming(next, b.GetInsertBlock());
    b.CreateCondBr(b.CreateICmpNE(next, extent), body, after);
    b.SetInsertPoint(after);
  }

  void emit_while(const Op& op) {
    BasicBlock* test = new_block();
    BasicBlock* body = new_block();
    BasicBlock* after = new_block();
    b.CreateBr(test);
    b.SetInsertPoint(test);
    emit(*op.regions[0]);
    b.CreateCondBr(value(op.regions[0]->yields[0]), body, after);
    b.SetInsertPoint(body);
    emit(*op.regions[1]);
    const bool ends = ends_with_its_array(op);
    if (!ends) stop_if_asked();
    b.CreateBr(test);
    b.SetInsertPoint(after);
    if (ends) stop_if_asked();
  }

  static bool only_raises(const ir::Block& block) {
    return ir::can_fail(block) && !ir::any_has(block, ir::kReads | ir::kWrites | ir::kEffect);
  }

  void emit_check(const Op& op) {
    require(value(op.operands[0]), [&] {
      llvm::SmallVector<Value*, TY_MAX_DETAILS> details;
      for (const Op* detail : std::span(op.operands).subspan(1)) {
        details.push_back(b.CreateIntCast(value(detail), b.getInt64Ty(), is_signed(detail->dtype())));
      }
      call_runtime(offsetof(TyRuntime, fail), b.getVoidTy(),
                   {call_, b.getInt64(numbering_.of(op)), words_on_stack(details), b.getInt64(details.size())});
      return b.getInt32(TY_CHECK_FAILED);
    });
  }

  // Threads.

  // A variable that a region only reads is handed over as its value, so that it can stay in a register.
  static bool is_copied(const Op* captured, const ir::Block& region) {
    return captured->is(Kind::Var) &&
           !ir::any_op(region, [&](const Op* op) { return op->has(ir::kWrites) && op->operands[0] == captured; });
  }

  Value* handed_over(const Op* captured, const ir::Block& region) {
    return is_copied(captured, region) ? read_variable(value(captured), captured->type) : memory_of(captured);
  }

  void emit_task(const ir::Block& region, const ir::Ops& captures, llvm::StructType* layout) {
    for (unsigned i = 0; i < captures.size(); ++i) {
      Value* received = b.CreateLoad(layout->getElementType(i), b.CreateStructGEP(layout, function_->getArg(1), i));
      if (is_copied(captures[i], region)) {
        Value* copy = on_stack(received->getType());
        write_variable(copy, received);
        received = copy;
      }
      bind(captures[i], received);
    }
    bind(region.args[0], function_->getArg(2));
    bind(region.args[1], function_->getArg(3));
    emit(region);
    finish();
  }

  // The steps of an unrolled loop often differ only in their captures, and need compiling only once.
  static llvm::Function* recent_equal_to(llvm::Function* task) {
    constexpr int kMostCompared = 64;
    llvm::GlobalNumberState globals;
    for (int compared = 0; llvm::Function& other : llvm::reverse(*task->getParent())) {
      if (++compared > kMostCompared) break;
      if (&other == task || !other.hasInternalLinkage() ||
          llvm::FunctionComparator(&other, task, &globals).compare() != 0)
        continue;
      task->eraseFromParent();
      return &other;
    }
    return task;
  }

  void emit_tasks(const Op& op) {
    const ir::Ops captures = ir::captures(op.body());
    std::vector<Value*> values;
    std::vector<llvm::Type*> types;
    for (const Op* captured : captures) {
      values.push_back(handed_over(captured, op.body()));
      types.push_back(values.back()->getType());
    }
    auto* layout = llvm::StructType::get(b.getContext(), types);
    Value* packed = on_stack(layout);
    for (unsigned i = 0; i < values.size(); ++i) b.CreateStore(values[i], b.CreateStructGEP(layout, packed, i));

    auto* signature =
        llvm::FunctionType::get(b.getInt32Ty(), {b.getPtrTy(), b.getPtrTy(), b.getInt64Ty(), b.getInt64Ty()}, false);
    auto* task = llvm::Function::Create(signature, llvm::Function::InternalLinkage, "task", function_->getParent());
    HostEmitter(source_, numbering_, features_, task).emit_task(op.body(), captures, layout);
    task = recent_equal_to(task);

    Value* count = value(op.operands[0]);
    Value* grain = value(op.operands[1]);
    const auto alone = [&] { propagate(b.CreateCall(task, {call_, packed, b.getInt64(0), count})); };
    const auto pooled = [&] {
      propagate(call_runtime(offsetof(TyRuntime, run_tasks), b.getInt32Ty(), {call_, task, packed, count, grain}));
    };
    branch(b.CreateICmpSGT(count, b.getInt64(0)), [&] { branch(b.CreateICmpSLE(count, grain), alone, pooled); }, [] {});
  }

  void emit_launch(const Op& op) {
    std::vector<Value*> parameters;
    for (const Op* captured : ir::captures(op.body())) {
      expect(captured->type.lanes == 1, "a launch captures a vector");
      expect(!is_memory(*captured) || on_device(captured), "a launch captures the host's memory");
      expect(!captured->is(Kind::Var) || is_copied(captured, op.body()), "a launch writes the host's variable");
      parameters.push_back(to_word(handed_over(captured, op.body())));
    }
    propagate(call_runtime(offsetof(TyRuntime, launch), b.getInt32Ty(),
                           {call_, b.getInt64(numbering_.of(op)), value(op.operands[0]), words_on_stack(parameters)}));
  }

  void emit_sort(const Op& op) {
    const bool positions = op.attrs.count == 1;
    llvm::SmallVector<Value*, 6> arguments = {call_, value(op.operands[0])};
    if (!positions) arguments.push_back(b.getInt64(bytes_of(op.operands[0]->dtype())));
    for (const Op* index : std::span(op.operands).subspan(1)) arguments.push_back(value(index));
    propagate(
        call_runtime(positions ? offsetof(TyRuntime, argsort) : offsetof(TyRuntime, sort), b.getInt32Ty(), arguments));
  }

  Value* other(const Op& op) override {
    switch (op.kind) {
      case Kind::Scalar:
        return from_stored(argument_field(op, offsetof(TyArgument, scalar), stored_type(op.dtype())), op.dtype());
      case Kind::Size:
      case Kind::Stride: {
        const size_t list = op.is(Kind::Size) ? offsetof(TyArgument, shape) : offsetof(TyArgument, strides);
        return field(argument_field(op, list, b.getPtrTy()), op.attrs.axis * sizeof(int64_t), b.getInt64Ty());
      }
      case Kind::Address: return argument_field(op, offsetof(TyArgument, data), b.getInt64Ty());
      case Kind::Param: return argument_field(op, offsetof(TyArgument, data), b.getPtrTy());
      case Kind::Overlap:
        return call_runtime(offsetof(TyRuntime, overlap), b.getInt64Ty(),
                            {call_, b.getInt64(op.attrs.param), b.getInt64(op.attrs.other)});
      case Kind::Alloc: return allocate(op);
      case Kind::Atomic:
      case Kind::CompareSwap: return atomic(op);
      case Kind::Lane: {
        Value* vector = as_vector(value(op.operands[0]));
        return convert(b.CreateExtractElement(vector, value(op.operands[1])), held(op.operands[0]), held(&op));
      }
      case Kind::Dot:
        return build_dot(b, op.operands[1]->dtype(),
                         {value(op.operands[0]), value(op.operands[1]), value(op.operands[2])});
      case Kind::Any: return b.CreateOrReduce(as_vector(value(op.operands[0])));
      default: emit_statement(op); return nullptr;
    }
  }

  void emit_statement(const Op& op) {
    switch (op.kind) {
      case Kind::Guard: return require(value(op.operands[0]), [&] { return b.getInt32(TY_MISMATCH); });
      case Kind::Check: return emit_check(op);
      case Kind::For: return emit_for(op);
      case Kind::While: return emit_while(op);
      case Kind::If:
        if (op.flag(ir::kLikely)) {
          return branch(
              b.CreateNot(value(op.operands[0])), [&] { emit(*op.regions[1]); }, [&] { emit(*op.regions[0]); }, true);
        }
        return branch(
            value(op.operands[0]), [&] { emit(*op.regions[0]); }, [&] { emit(*op.regions[1]); },
            only_raises(op.body()));
      case Kind::Tasks: return emit_tasks(op);
      case Kind::Launch: return emit_launch(op);
      case Kind::Result: return fill_result(op);
      case Kind::Sort: return emit_sort(op);
      case Kind::TakeMatrices:
      case Kind::LeaveMatrices:
      case Kind::ClearMatrix:
      case Kind::MatrixDot: return build_matrix_statement(b, op);
      case Kind::LoadMatrix:
      case Kind::StoreMatrix:
        return build_matrix_statement(
            b, op, address(op.operands[0], op.operands[1]),
            b.CreateMul(value(op.operands[2]), b.getInt64(bytes_of(op.operands[0]->dtype()))));
      case Kind::Free:
        if (is_alloc_in(*op.operands[0], ir::Space::Heap)) {
          call_runtime(offsetof(TyRuntime, release), b.getVoidTy(), {call_, memory_of(op.operands[0])});
        }
        return;
      case Kind::Exchange: return exchange(op.operands[0], op.operands[1]);
      case Kind::Report:
        return propagate(call_runtime(offsetof(TyRuntime, report), b.getInt32Ty(),
                                      {call_, value(op.operands[0]), value(op.operands[1])}));
      case Kind::SimplifySpace:
        call_runtime(offsetof(TyRuntime, simplify_space), b.getVoidTy(),
                     {value(op.operands[0]), b.getInt64(op.attrs.axis), b.getInt64(op.attrs.count)});
        return;
      case Kind::Prefetch:  // For reading, into every level of the data cache.
        b.CreateIntrinsic(llvm::Intrinsic::prefetch, {b.getPtrTy()},
                          {address(op.operands[0], op.operands[1]), b.getInt32(0), b.getInt32(3), b.getInt32(1)});
        return;
      default: throw InternalError(std::string(info(op.kind).spelling) + " reached the host's back end");
    }
  }

  const ir::Function& source_;
  const Numbering& numbering_;
  const HostFeatures& features_;
  llvm::Function* function_;
  Value* call_;
  int open_loops_ = 0;
  Value* arguments_ = nullptr;
  std::unordered_map<const Op*, Value*> addresses_;
  llvm::IRBuilder<> b;
  // By array and offset: where the access starts, and how far it has moved.
  std::map<std::pair<const Op*, const Op*>, std::pair<Value*, ir::Linear>> cursors_;
  bool streams_ = false;  // Streaming stores must be fenced before another thread may look.
};

}  // namespace

void build_host_module(const ir::Function& function, const HostFeatures& features, llvm::Module& module) {
  llvm::LLVMContext& context = module.getContext();
  auto* signature =
      llvm::FunctionType::get(llvm::Type::getInt32Ty(context), {llvm::PointerType::get(context, 0)}, false);
  auto* entry = llvm::Function::Create(signature, llvm::Function::ExternalLinkage, kEntrySymbol, module);
  HostEmitter(function, Numbering(function), features, entry).emit_entry();
}

}  // namespace tilery::codegen
