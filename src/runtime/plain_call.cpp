#include "runtime/plain_call.h"

#include <algorithm>
#include <cstring>
#include <memory_resource>

#include "runtime/cuda.h"
#include "runtime/memory_pool.h"

namespace tilery::runtime {
namespace {

class PlainCaller final : public Caller {
 public:
  PlainCaller(const Prototype& prototype, const PlainCall& call) : prototype_(prototype), call_(call) {
    read_.reserve(prototype.operands.size());
    for (size_t k = 0; k < prototype.operands.size(); ++k) read_.push_back(argument(k));
    arguments = read_.data();
    operands = prototype.operands;
    // A complex number has two slots.
    results = static_cast<TyResult*>(arena_.allocate(2 * prototype.results.size() * sizeof(TyResult)));
    stream = call.stream;
  }

  void* allocate_output(int64_t output, int64_t bytes) override {
    if (bytes < 0) throw out_of_memory(bytes, device_name(call_.device));
    if (output >= std::ssize(outputs_)) outputs_.resize(output + 1);
    Output& made = outputs_[output];
    if (is_gpu(call_.device)) {
      auto memory = std::make_shared<cuda::Memory>(call_.device, bytes, stream);
      made = {memory->data(), std::move(memory)};
    } else {
      void* memory = allocate_host(bytes);
      if (!memory) throw out_of_memory(bytes, "the CPU");
      made = {static_cast<char*>(memory), Owner(memory, ReleaseHost())};
    }
    return made.data;
  }

  // Numbers come first, since reading one from a device may throw.
  void deliver() const {
    for (const bool arrays : {false, true}) {
      for (size_t k = 0; k < prototype_.results.size(); ++k) {
        const Returned& result = prototype_.results[k];
        if (arrays != (result.form == Returned::Form::Array || result.form == Returned::Form::Argument)) continue;
        arrays ? deliver_array(result, *static_cast<TyArray*>(call_.results[k]))
               : deliver_number(result, static_cast<char*>(call_.results[k]));
      }
    }
  }

 private:
  struct Output {
    char* data = nullptr;
    Owner owner;
  };

  TyArgument argument(size_t k) const {
    TyArgument made{};
    const Operand& operand = prototype_.operands[k];
    if (operand.item_bytes == 0) {
      std::memcpy(&made.scalar, call_.arguments[k], prototype_.number_bytes[k]);
      return made;
    }
    const auto& array = *static_cast<const TyArray*>(call_.arguments[k]);
    if (std::any_of(array.shape, array.shape + operand.rank, [](int64_t extent) { return extent < 0; }))
      throw UserError(ErrorKind::ValueError, "an array has a negative extent");
    return {array.data, array.shape, array.strides};
  }

  void deliver_number(const Returned& result, char* to) const {
    const TyResult* filled = results + result.slot;
    if (result.form == Returned::Form::Number) {
      for (int at = 0; at < result.item_bytes; at += 8)
        std::memcpy(to + at, &filled[at / 8].offset, std::min(result.item_bytes, 8));
    } else if (const Output& output = outputs_[result.base]; is_gpu(call_.device)) {
      static_cast<const cuda::Memory*>(output.owner.get())->read(to, filled->offset, result.item_bytes);
    } else {
      std::memcpy(to, output.data + filled->offset, result.item_bytes);
    }
  }

  void deliver_array(const Returned& result, TyArray& to) const {
    if (result.form == Returned::Form::Argument) {
      to = *static_cast<const TyArray*>(call_.arguments[result.base]);
      to.owner = nullptr;
      return;
    }
    const TyResult& filled = results[result.slot];
    char* base = result.in_output ? outputs_[result.base].data : static_cast<char*>(read_[result.base].data);
    to.data = base + filled.offset;
    std::copy_n(filled.shape, result.rank, to.shape);
    std::copy_n(filled.strides, result.rank, to.strides);
    to.owner = result.in_output ? new Owner(outputs_[result.base].owner) : nullptr;
  }

  const Prototype& prototype_;
  const PlainCall& call_;
  alignas(16) char room_[2048];
  std::pmr::monotonic_buffer_resource arena_{room_, sizeof room_};
  std::pmr::vector<TyArgument> read_{&arena_};
  std::pmr::vector<Output> outputs_{&arena_};
};

}  // namespace

bool run(const Program& program, const Prototype& prototype, const PlainCall& call) {
  PlainCaller caller(prototype, call);
  if (!program.run(caller)) return false;
  caller.deliver();
  return true;
}

}  // namespace tilery::runtime
