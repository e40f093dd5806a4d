// From the host module to machine code.
#include <llvm/ADT/StringExtras.h>
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/Transforms/InstCombine/InstCombine.h>
#include <llvm/Transforms/Scalar.h>

#include <algorithm>

#include "codegen/codegen.h"
#include "codegen/host/module.h"

namespace tilery::codegen {
namespace {

struct Processor {
  std::string name;
  std::string features;
};

Processor this_processor() {
  std::vector<std::string> features;
  for (const auto& feature : llvm::sys::getHostCPUFeatures()) {
    features.push_back((feature.getValue() ? "+" : "-") + feature.getKey().str());
  }
  std::ranges::sort(features);
  return {llvm::sys::getHostCPUName().str(), llvm::join(features, ",")};
}

// A device's host code only tests shapes and launches, so the baseline serves it.
Processor processor_of(const Target& target) {
  if (target.is_device()) return {"x86-64"};
  if (target.architecture != "native") return {target.architecture};
  static const Processor native = this_processor();
  return native;
}

std::unique_ptr<llvm::TargetMachine> new_machine(const Target& target) {
  static const bool missing = llvm::InitializeNativeTarget() || llvm::InitializeNativeTargetAsmPrinter();
  expect(!missing, "LLVM was built without this processor");
#if LLVM_VERSION_MAJOR >= 21
  const llvm::Triple triple(llvm::sys::getProcessTriple());
#else
  const std::string triple = llvm::sys::getProcessTriple();
#endif
  std::string error;
  const llvm::Target* generator = llvm::TargetRegistry::lookupTarget(triple, error);
  if (generator == nullptr) throw InternalError(error);
  const Processor processor = processor_of(target);
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(generator->createTargetMachine(
      triple, processor.name, processor.features, options, llvm::Reloc::PIC_, llvm::CodeModel::Small));
}

HostFeatures features_of(const llvm::TargetMachine& machine, const Target& target) {
  const auto has = [&](const char* features) { return machine.getMCSubtargetInfo()->checkFeatures(features); };
  return {.vector_bytes = has("+avx512f")     ? 64
                          : has("+avx2,+fma") ? 32
                                              : 16,
          .has_fma = target.has_fma && has("+fma,+f16c"),
          .arrays_on_device = target.is_device()};
}

// The IR arrives vectorised, unrolled and with its invariants hoisted, so little is left to do.
void optimise(llvm::Module& module, const llvm::TargetMachine& machine) {
  llvm::legacy::PassManager passes;
  passes.add(llvm::createTargetTransformInfoWrapperPass(machine.getTargetIRAnalysis()));
  passes.add(llvm::createSROAPass());
  passes.add(llvm::createEarlyCSEPass());
  passes.add(llvm::createInstructionCombiningPass());
  passes.add(llvm::createCFGSimplificationPass());
  passes.run(module);
}

// Whether the entry point only tests its arguments and hands the work to tasks or a device.
bool only_delegates(const ir::Block& block) {
  return std::ranges::all_of(block.ops, [](const ir::Op* op) {
    if (op->is(ir::Kind::Tasks) || op->is(ir::Kind::Launch)) return true;
    if (op->is(ir::Kind::If)) return only_delegates(*op->regions[0]) && only_delegates(*op->regions[1]);
    return op->regions.empty() && op->type.lanes == 1;
  });
}

}  // namespace

std::string host_code(const ir::Function& function, const Target& target, HostOutput output, std::string_view symbol) {
  const auto machine = new_machine(target);
  llvm::LLVMContext context;
  llvm::Module module("tilery", context);
  module.setDataLayout(machine->createDataLayout());
#if LLVM_VERSION_MAJOR >= 21
  module.setTargetTriple(machine->getTargetTriple());
#else
  module.setTargetTriple(machine->getTargetTriple().str());
#endif
  build_host_module(function, features_of(*machine, target), module);

  llvm::SmallString<0> code;
  llvm::raw_svector_ostream stream(code);
  // LLVM ends the process on a module that is not sound; an exception is kinder.
  if (llvm::verifyModule(module, &stream)) throw InternalError("LLVM refused the host function: " + code.str().str());

  optimise(module, *machine);
  if (output == HostOutput::LlvmIr) {
    module.print(stream, nullptr);
    return code.str().str();
  }
  // The quick instruction selector saves milliseconds of the first call, and costs nanoseconds of the others.
  if (only_delegates(function.body())) {
    module.getFunction(kEntrySymbol)->addFnAttr(llvm::Attribute::NoInline);
    module.getFunction(kEntrySymbol)->addFnAttr(llvm::Attribute::OptimizeNone);
  }
  if (!symbol.empty()) module.getFunction(kEntrySymbol)->setName(symbol);
  llvm::legacy::PassManager passes;
  passes.add(llvm::createTargetTransformInfoWrapperPass(machine->getTargetIRAnalysis()));
  const auto kind =
      output == HostOutput::Object ? llvm::CodeGenFileType::ObjectFile : llvm::CodeGenFileType::AssemblyFile;
  expect(!machine->addPassesToEmitFile(passes, stream, nullptr, kind), "LLVM cannot write code for this processor");
  passes.run(module);
  return code.str().str();
}

std::string host_identity(const Target& target) {
  const Processor processor = processor_of(target);
  return "LLVM " LLVM_VERSION_STRING " " + llvm::sys::getProcessTriple() + " " + processor.name + " " +
         processor.features;
}

}  // namespace tilery::codegen
