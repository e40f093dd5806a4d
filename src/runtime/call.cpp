#include "runtime/call.h"

#include <fmt/args.h>

#include <algorithm>
#include <bit>

#include "runtime/sort.h"
#include "runtime/thread_pool.h"

namespace {

// In a check's message, "{}" is an integer. Otherwise a letter after the colon tells how to read the bits: as a bool,
// an integer, an unsigned, or a double that came from a double or a float. The rest is the format of that.
struct Detail {
  int64_t bits;
};

// With Python's ".0" after a whole number.
template <class Real>
std::string shortest(Real number) {
  const std::string digits = fmt::format("{}", number);
  return digits.find_first_not_of("-0123456789") == std::string::npos ? digits + ".0" : digits;
}

std::string spell(Detail detail, char type, std::string_view spec) {
  const auto format = [&](auto number) { return fmt::format(fmt::runtime(fmt::format("{{:{}}}", spec)), number); };
  const auto real = std::bit_cast<double>(detail.bits);
  if (type == 'b' && spec.empty()) return detail.bits != 0 ? "True" : "False";
  if (type == 'd' || type == 'f')
    return !spec.empty() ? format(real) : type == 'd' ? shortest(real) : shortest(static_cast<float>(real));
  return type == 'u' ? format(static_cast<uint64_t>(detail.bits)) : format(detail.bits);
}

}  // namespace

template <>
struct fmt::formatter<Detail> {
  std::string_view spec;

  auto parse(format_parse_context& context) {
    const auto* end = std::find(context.begin(), context.end(), '}');
    spec = {context.begin(), end};
    return end;
  }

  auto format(Detail detail, format_context& context) const {
    const std::string text = spec.empty() ? spell(detail, 'i', "") : spell(detail, spec[0], spec.substr(1));
    return std::copy(text.begin(), text.end(), context.out());
  }
};

namespace tilery::runtime {

struct Services {
  static Call& self(TyCall* call) { return *static_cast<Call*>(call); }

  // Exceptions cannot pass through compiled code.
  template <class Action>
  static int32_t attempt(TyCall* call, Action action) noexcept {
    try {
      action(self(call));
      return TY_OK;
    } catch (...) {
      if (!self(call).has_error_.exchange(true)) self(call).error_ = std::current_exception();
      return TY_DEVICE_ERROR;
    }
  }

  static void* allocate(TyCall* call, int64_t bytes) {
    void* memory = nullptr;
    attempt(call, [&](Call& c) { memory = c.allocate(bytes); });
    return memory;
  }

  static void release(TyCall* call, void* memory) {
    attempt(call, [&](Call& c) { c.release(memory); });
  }

  static void* allocate_output(TyCall* call, int64_t output, int64_t bytes) {
    void* memory = nullptr;
    attempt(call, [&](Call& c) { memory = c.allocate_output(output, bytes); });
    return memory;
  }

  static int32_t run_tasks(TyCall* call, TyTask task, const void* captures, int64_t count, int64_t grain) {
    if (count <= grain) return count > 0 ? task(call, captures, 0, count) : TY_OK;
    auto chunk = [=](int64_t begin, int64_t end) {
      const int32_t status = task(call, captures, begin, end);
      if (status != TY_OK && on_worker_thread()) self(call).abandon_task();
      return status;
    };
    const Chunk forward = [](void* context, int64_t begin, int64_t end) {
      return (*static_cast<decltype(chunk)*>(context))(begin, end);
    };
    return parallel_for(forward, &chunk, count, grain);
  }

  static void fail(TyCall* call, int64_t check, const int64_t* details, int64_t count) {
    int64_t none = 0;
    if (!std::atomic_ref(call->failure.check).compare_exchange_strong(none, check + 1)) return;
    std::copy_n(details, std::min<int64_t>(count, TY_MAX_DETAILS), call->failure.details);
  }

  static int32_t launch(TyCall* call, int64_t kernel, int64_t groups, const int64_t* parameters) {
    return groups > 0 ? attempt(call, [&](Call& c) { c.launch(kernel, groups, parameters); }) : TY_OK;
  }

  static int32_t read(TyCall* call, void* to, const void* from, int64_t bytes) {
    return attempt(call, [&](Call& c) { c.read(to, from, bytes); });
  }

  static int32_t report(TyCall* call, const int64_t* words, int64_t count) {
    return attempt(call, [&](Call& c) {
      std::vector<int64_t> copy(count);
      c.read(copy.data(), words, count * static_cast<int64_t>(sizeof(int64_t)));
      c.caller_.report(copy);
    });
  }

  static int64_t overlap(TyCall* call, int64_t first, int64_t second) {
    const Caller& caller = self(call).caller_;
    if (first != second) return static_cast<int64_t>(tilery::overlap(caller.layout(first), caller.layout(second)));
    return static_cast<int64_t>(overlaps_itself(caller.layout(first)) ? Overlap::Partial : Overlap::None);
  }

  static int32_t sort(TyCall* call, void* keys, int64_t key_bytes, int64_t count, int64_t first, int64_t last) {
    return attempt(call, [&](Call&) { sort_keys(keys, key_bytes, count, first, last); });
  }

  static int32_t argsort(TyCall* call, uint64_t* keys, int64_t count, int64_t first, int64_t last) {
    return attempt(call, [&](Call&) { argsort_keys(keys, count, first, last); });
  }

  static constexpr TyRuntime kTable = {allocate, release, allocate_output, run_tasks, fail, launch,
                                       read,     overlap, simplify_space,  report,    sort, argsort};
};

UserError error_of(const TyFailure& failure, const Interface& interface) {
  expect(failure.check >= 1 && failure.check <= std::ssize(interface.checks), "an unknown check failed");
  const CheckInfo& check = interface.checks[failure.check - 1];
  fmt::dynamic_format_arg_store<fmt::format_context> details;
  for (const int64_t detail : failure.details) details.push_back(Detail{detail});
  return {check.error, fmt::vformat(check.text, details), check.source ? &*check.source : nullptr};
}

UserError out_of_memory(int64_t bytes, std::string_view where) {
  const std::string amount = bytes < 0 ? "more than 2**63" : std::to_string(bytes);
  return {
      ErrorKind::MemoryError,
      fmt::format("could not allocate {} bytes on {}. Free some memory, or work on smaller arrays.", amount, where)};
}

// NOLINTNEXTLINE(*-member-init): a failure's details are not read until it has set them.
Call::Call(Caller& caller, const Interface& interface) : caller_(caller), interface_(interface) {
  runtime = &Services::kTable;
  arguments = caller.arguments;
  results = caller.results;
  static const int never = 0;
  stop = caller.stop ? caller.stop : &never;
  failure.check = 0;
}

void Call::launch(int64_t /*kernel*/, int64_t /*groups*/, const int64_t* /*parameters*/) {
  throw InternalError("a launch without a device");
}

bool Call::run(TyEntry entry) {
  const int32_t status = entry(this);
  if (status == TY_MISMATCH) return false;
  if (error_) std::rethrow_exception(error_);
  finish();
  if (failure.check != 0) throw error_of(failure, interface_);
  if (status == TY_STOPPED) throw Stopped();
  if (status == TY_OUT_OF_MEMORY) throw out_of_memory(-1, "any device");
  expect(status == TY_OK, "a kernel failed without a reason");
  return true;
}

}  // namespace tilery::runtime
