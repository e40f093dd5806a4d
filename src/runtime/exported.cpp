#include "runtime/exported.h"

#include <fmt/core.h>

#include <array>
#include <atomic>
#include <mutex>
#include <nlohmann/json.hpp>
#include <utility>

#include "runtime/cuda.h"
#include "support/instructions.h"

namespace tilery {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Source, file, line, column, end_column, text)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DeviceKernel::View::Operand, parameter, constant)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DeviceKernel::View, operands, lines)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DeviceKernel, symbol, threads, dynamic_shared_bytes, parameters, views, can_fail)

inline void to_json(nlohmann::json& json, const CheckInfo& check) {
  json = {check.error, check.text};
  if (check.source) json.push_back(*check.source);
}

inline void from_json(const nlohmann::json& json, CheckInfo& check) {
  check = {json[0].get<ErrorKind>(), json[1].get<std::string>()};
  if (json.size() > 2) check.source = json[2].get<Source>();
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Interface, checks, kernels)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Returned, form, slot, in_output, base, rank, item_bytes)

namespace runtime {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Operand, rank, item_bytes, written)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Prototype, operands, number_bytes, results)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Manifest, architecture, prototype, interface)

std::string text_of(const Manifest& manifest) { return nlohmann::json(manifest).dump(); }

namespace {

constexpr int kMostDevices = 64;

struct Loaded {
  Prototype prototype;
  std::unique_ptr<Program> program;
};

struct Unsupported : std::runtime_error {
  using runtime_error::runtime_error;
};

Loaded load(const TyVariant& variant, int device) {
  auto [architecture, prototype, interface] = nlohmann::json::parse(variant.manifest).get<Manifest>();
  if (!architecture.starts_with("sm_")) {
    if (level_of(architecture) > host_level())
      throw Unsupported(fmt::format("this CPU lacks instructions of {}. Export for a lower target.", architecture));
    return {std::move(prototype), cpu_program(variant.entry, std::move(interface))};
  }
  if (device < 0 || device >= cuda::device_count()) throw Unsupported(fmt::format("there is no cuda:{}", device));
  if (const std::string& found = cuda::properties(device).architecture; found != architecture)
    throw Unsupported(fmt::format("cuda:{} is {}, but the kernel was exported for {}", device, found, architecture));
  return {std::move(prototype),
          cuda::load(device, variant.entry, std::move(interface), {variant.cubin, variant.cubin_end})};
}

// Never destroyed, since other threads may call while the process ends.
const std::vector<Loaded>& loaded_on(const TyVariant* variants, int device) {
  static std::array<std::atomic<const std::vector<Loaded>*>, kMostDevices + 1> by_device;
  static std::mutex mutex;
  if (device < kCpu || device >= kMostDevices) throw Unsupported(fmt::format("there is no cuda:{}", device));
  auto& place = by_device[device - kCpu];
  if (const auto* known = place.load()) return *known;
  const std::scoped_lock lock(mutex);
  if (!place) {
    std::vector<Loaded> all;
    for (; variants->entry; ++variants) all.push_back(load(*variants, device));
    place = new std::vector<Loaded>(std::move(all));
  }
  return *place;
}

thread_local std::string last_error;

int failed(TyStatus status, std::string message) {
  last_error = std::move(message);
  return status;
}

TyStatus status_of(const UserError& error) {
  if (error.kind() == ErrorKind::MemoryError) return TY_OUT_OF_MEMORY;
  return error.kind() == ErrorKind::RuntimeError && !error.has_source() ? TY_DEVICE_ERROR : TY_CHECK_FAILED;
}

}  // namespace
}  // namespace runtime
}  // namespace tilery

using namespace tilery;
using namespace tilery::runtime;

int tilery_run(const TyVariant* variants, const void* const* arguments, void* const* results, int device,
               void* stream) try {
  for (const Loaded& variant : loaded_on(variants, device)) {
    if (run(*variant.program, variant.prototype, {arguments, results, device, stream})) return TY_OK;
  }
  return failed(TY_MISMATCH,
                "the kernel was not exported for arguments like these. Check that their shapes fit together; if they "
                "do, export it with such a call among the examples.");
} catch (const Unsupported& error) {
  return failed(TY_UNSUPPORTED, error.what());
} catch (const UserError& error) {
  return failed(status_of(error), fmt::format("{}: {}", kErrorNames[static_cast<int>(error.kind())], error.what()));
} catch (const std::bad_alloc&) {
  return failed(TY_OUT_OF_MEMORY, "out of memory");
} catch (const std::exception& error) {
  return failed(TY_DEVICE_ERROR, error.what());
}

const char* tilery_error() { return last_error.c_str(); }

void tilery_free(TyArray* result) { delete static_cast<Owner*>(std::exchange(result->owner, nullptr)); }
