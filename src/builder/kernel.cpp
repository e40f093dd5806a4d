#include "tilery/kernel.h"

#include <fmt/core.h>

#include <cstring>
#include <mutex>
#include <utility>

#include "builder/recording.h"
#include "driver/compile.h"
#include "frontend/arguments.h"
#include "frontend/arrays.h"
#include "frontend/dtypes.h"
#include "transform/pipeline.h"

namespace ty::detail {

namespace ir = tilery::ir;
namespace runtime = tilery::runtime;
using tilery::ErrorKind;
using tilery::kCpu;
using tilery::UserError;

namespace {

constexpr size_t kMostVariants = 256;

struct Variant {
  int device;
  runtime::Prototype prototype;
  tilery::driver::Executable executable;
};

using Variants = std::vector<std::shared_ptr<const Variant>>;

ir::Argument describe(const Parameter& parameter, const void* given, size_t number) {
  ir::Argument argument{fmt::format("argument {}", number + 1), parameter.rank >= 0, native(parameter.dtype)};
  if (argument.is_array) {
    const auto& array = *static_cast<const TyArray*>(given);
    argument.address = reinterpret_cast<int64_t>(array.data);
    argument.shape.assign(array.shape, array.shape + parameter.rank);
    argument.strides.assign(array.strides, array.strides + parameter.rank);
    if (std::ranges::any_of(argument.shape, [](int64_t extent) { return extent < 0; }))
      throw UserError(ErrorKind::ValueError, "an array has a negative extent");
  } else if (argument.dtype == tilery::DType::F32) {
    argument.bits = ir::Constant::of_real(argument.dtype, *static_cast<const float*>(given)).bits;
  } else {
    std::memcpy(&argument.bits, given, bytes_of(argument.dtype));
    if (!is_float(argument.dtype)) argument.bits = ir::Constant::of_integer(argument.dtype, argument.bits).bits;
  }
  // As Python's numbers, these take the type of the array that they meet.
  argument.weak = !argument.is_array && (argument.dtype == tilery::DType::I64 || argument.dtype == tilery::DType::F64);
  if (argument.weak && argument.dtype == tilery::DType::I64) argument.dtype = tilery::DType::Index;
  return argument;
}

}  // namespace

struct Dispatcher::State {
  Function function;
  std::vector<Parameter> parameters;
  Options options;
  Line line;
  std::mutex mutex;  // Held to compile.
  // Replaced, never changed, since other threads may be walking it. Newest first.
  std::atomic<std::shared_ptr<const Variants>> variants = std::make_shared<const Variants>();

  int device_of(std::span<const Device> devices) const {
    std::optional<int> found;
    for (size_t k = 0; k < parameters.size(); ++k) {
      if (parameters[k].rank < 0) continue;
      const auto device = static_cast<int>(devices[k]);
      if (found && found != device) throw UserError(ErrorKind::ValueError, "the arrays are on different devices");
      found = device;
    }
    const bool wants_gpu = options.target.starts_with("cuda");
    if (found && (*found < kCpu || (!options.target.empty() && wants_gpu != tilery::is_gpu(*found)))) {
      throw UserError(ErrorKind::ValueError,
                      fmt::format("the arrays are on device {}, which target '{}' cannot use", *found, options.target));
    }
    return found.value_or(wants_gpu ? 0 : kCpu);
  }

  std::shared_ptr<const Variant> compile(const runtime::PlainCall& call) const {
    // Extents that were specialised on along the way are better constants from the start.
    for (std::vector<std::pair<int, int>> pinned;;) {
      Recording r(options.reorder, line);
      r.e.pinned = pinned;
      std::vector<Value> values;
      for (size_t k = 0; k < parameters.size(); ++k) {
        frontend::Value value = frontend::add_argument(r.e, describe(parameters[k], call.arguments[k], k));
        value.read_only = parameters[k].is_const;
        values.push_back(r.wrap(value));
      }
      const frontend::Values returned = r[function(values)];
      if (std::exchange(pinned, r.e.pinned) != r.e.pinned) continue;
      std::vector<tilery::Returned> results = frontend::add_results(r.e, returned);
      const ir::Function traced = r.e.finish();
      runtime::Prototype prototype = tilery::driver::prototype_of(traced);
      prototype.results = std::move(results);
      const tilery::driver::Machine machine = tilery::driver::machine_named(
          options.target.empty() ? tilery::backend_of(call.device) : options.target, call.device);
      return std::shared_ptr<const Variant>(
          new Variant{call.device, std::move(prototype), {tilery::transform::lower(traced, machine.target), machine}});
    }
  }

  void run(const runtime::PlainCall& call) {
    const auto serves = [&](const std::shared_ptr<const Variant>& variant) {
      return variant->device == call.device && runtime::run(variant->executable.program(), variant->prototype, call);
    };
    std::unique_lock lock(mutex, std::defer_lock);
    std::shared_ptr<const Variants> known;
    while (!lock || known != variants.load()) {
      if (lock) lock.unlock();
      known = variants.load();
      if (std::ranges::any_of(*known, serves)) return;
      lock.lock();
    }
    Variants kept = {compile(call)};
    kept.insert(kept.end(), known->begin(), known->begin() + std::min<int64_t>(std::ssize(*known), kMostVariants - 1));
    variants = std::make_shared<const Variants>(kept);
    lock.unlock();
    tilery::expect(serves(kept[0]), "a kernel's guards refuse the call that it was compiled for");
  }
};

Dispatcher::Dispatcher(Function function, std::vector<Parameter> parameters, Options options, Line line)
    : state_(new State{std::move(function), std::move(parameters), std::move(options), line}) {}

Device Dispatcher::call(const void* const* arguments, std::span<const Device> devices, void* const* results,
                        void* stream) const try {
  const int device = state_->device_of(devices);
  state_->run({arguments, results, device, stream});
  return static_cast<Device>(device);
} catch (const UserError& error) {
  throw Error(tilery::kErrorNames[static_cast<int>(error.kind())], error.what());
}

std::shared_ptr<void> Dispatcher::owner_of(const TyArray& result) {
  const std::unique_ptr<runtime::Owner> owner(static_cast<runtime::Owner*>(result.owner));
  return owner ? std::move(*owner) : nullptr;
}

}  // namespace ty::detail
