// Links object code into this process.
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>
#if __has_include(<llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h>)
#include <llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h>
#endif
#include <llvm/ExecutionEngine/Orc/ExecutionUtils.h>
#include <sleef.h>

#include <array>

#include "codegen/codegen.h"
#include "codegen/host/module.h"

namespace tilery::codegen {
namespace {

namespace orc = llvm::orc;

void check(llvm::Error error) {
  if (error) throw InternalError("cannot load compiled code: " + llvm::toString(std::move(error)));
}

template <class T>
T checked(llvm::Expected<T> result) {
  check(result.takeError());
  return std::move(*result);
}

// SLEEF is found by a function of its own, since a wheel renames it. That would not do for libm: the address of one of
// its functions may be a stub in the Python executable.
auto maths_libraries() {
  Dl_info sleef{};
  expect(dladdr(reinterpret_cast<void*>(Sleef_sin_u10), &sleef) != 0, "SLEEF is not loaded");
  return std::array{llvm::sys::DynamicLibrary::getPermanentLibrary(sleef.dli_fname),
                    llvm::sys::DynamicLibrary::getPermanentLibrary(LIBM_SO)};
}

}  // namespace

// Each has a session of its own, so that loading and unloading need no lock.
struct LoadedCode::State {
  State() = default;
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { llvm::consumeError(session.endSession()); }

  orc::ExecutionSession session{
      checked(orc::SelfExecutorProcessControl::Create(nullptr, std::make_unique<orc::InPlaceTaskDispatcher>()))};
  orc::ObjectLinkingLayer linker{session, session.getExecutorProcessControl().getMemMgr()};
  TyEntry entry = nullptr;
};

LoadedCode::LoadedCode(std::string_view object) : state_(std::make_unique<State>()) {
  static const auto libraries = maths_libraries();
  orc::JITDylib& code = state_->session.createBareJITDylib("kernel");
  for (const auto& library : libraries) {
    code.addGenerator(std::make_unique<orc::DynamicLibrarySearchGenerator>(library, '\0'));
  }
  check(state_->linker.add(code, llvm::MemoryBuffer::getMemBufferCopy(object)));
  state_->entry = checked(state_->session.lookup({&code}, llvm::StringRef(kEntrySymbol))).getAddress().toPtr<TyEntry>();
}

LoadedCode::~LoadedCode() = default;

TyEntry LoadedCode::entry() const { return state_->entry; }

}  // namespace tilery::codegen
