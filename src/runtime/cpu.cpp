#include <algorithm>
#include <cstring>
#include <vector>

#include "runtime/call.h"
#include "runtime/memory_pool.h"

namespace tilery::runtime {
namespace {

// What this thread has allocated and not released. A thread serves one call at a time, so tasks need no lock.
thread_local std::vector<std::unique_ptr<void, ReleaseHost>> scratch;

class CpuCall final : public Call {
 public:
  using Call::Call;

 private:
  void* allocate(int64_t bytes) override {
    std::unique_ptr<void, ReleaseHost> memory(allocate_host(bytes));
    if (!memory) throw out_of_memory(bytes, "the CPU");
    return scratch.emplace_back(std::move(memory)).get();
  }

  void release(void* memory) override {
    const auto found = std::find_if(scratch.rbegin(), scratch.rend(), [&](auto& held) { return held.get() == memory; });
    expect(found != scratch.rend(), "memory was released by a thread that does not hold it");
    scratch.erase(std::next(found).base());
  }

  void read(void* to, const void* from, int64_t bytes) override { std::memcpy(to, from, bytes); }
  void abandon_task() override { scratch.clear(); }
};

class CpuProgram final : public Program {
 public:
  CpuProgram(TyEntry entry, Interface interface) : entry_(entry), interface_(std::move(interface)) {}

  bool run(Caller& caller) const override {
    try {
      return CpuCall(caller, interface_).run(entry_);
    } catch (...) {
      scratch.clear();
      throw;
    }
  }

 private:
  TyEntry entry_;
  Interface interface_;
};

}  // namespace

std::unique_ptr<Program> cpu_program(TyEntry entry, Interface interface) {
  return std::make_unique<CpuProgram>(entry, std::move(interface));
}

}  // namespace tilery::runtime
