#include "driver/tuning/tunings.h"

#include <fmt/core.h>
#include <llvm/ADT/StringRef.h>
#include <llvm/TargetParser/Host.h>

#include <algorithm>
#include <cstdlib>

#include "driver/build_id.h"
#include "driver/disk_cache.h"
#include "ir/text.h"

namespace tilery::driver {
namespace {

using ir::Kind;
using ir::Op;

// "cpu" means other instructions on each machine, so an entry names them.
std::string name_of(const Target& target) {
  if (target.architecture == "native") {
    return target.vector_bytes == 64 ? "cpu:x86-64-v4" : target.vector_bytes == 32 ? "cpu:x86-64-v3" : "cpu:x86-64";
  }
  const std::string backend = kBackendNames[static_cast<int>(target.backend)];
  return target.architecture.empty() ? backend : backend + ":" + target.architecture;
}

std::string device_of(const Target& target) {
  if (target.is_device()) return fmt::format("{} units", target.cores);
  return fmt::format("{} x {}", target.cores, llvm::sys::getHostCPUName().str());
}

int64_t inner_axis_of(const ir::Argument& array) {
  int64_t inner = -1;
  int64_t last = -1;
  for (int64_t axis = 0; axis < std::ssize(array.shape); ++axis) {
    if (array.shape[axis] < 2 || array.strides[axis] == 0) continue;
    last = axis;
    if (inner < 0 || std::abs(array.strides[axis]) <= std::abs(array.strides[inner])) inner = axis;
  }
  return inner == last ? -1 : inner;
}

// Such as `axis`, and what is passed to ty.static.
bool is_specialised_on(const ir::Function& traced, int param) {
  const auto is_argument = [&](const Op* value) {
    while (value->is(Kind::Assume) || value->is(Kind::Cast)) value = value->operands[0];
    return value->is(Kind::Scalar) && value->attrs.param == param;
  };
  return std::ranges::any_of(traced.prologue().ops, [&](const Op* op) {
    if (!op->is(Kind::Guard) || !op->operands[0]->is(Kind::Eq)) return false;
    const ir::Ops& sides = op->operands[0]->operands;
    return std::ranges::any_of(sides, is_argument) &&
           std::ranges::any_of(sides, [](const Op* side) { return side->is(Kind::Const); });
  });
}

bool has_sizes_of(const Entry& entry, const Entry& call) {
  return std::ranges::equal(entry.arguments, call.arguments, [](const TunedArgument& a, const TunedArgument& b) {
    return std::ranges::equal(a.shape, b.shape,
                              [](int64_t m, int64_t n) { return size_class(m).low == size_class(n).low; });
  });
}

Config cached(const std::string& key) {
  const std::optional<Binary> found = DiskCache::from_environment().find(key);
  return found ? Config::from_json(found->object, "an entry of the cache") : Config();
}

}  // namespace

void Selection::add_region(const Entry& entry) {
  std::vector<Bound>& region = regions_.emplace_back();
  for (size_t param = 0; param < entry.arguments.size(); ++param) {
    const std::vector<int64_t>& shape = entry.arguments[param].shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) region.push_back({param, axis, size_class(shape[axis])});
  }
}

bool Selection::in_a_region(const TyArgument* arguments) const {
  const auto holds = [&](const Bound& bound) {
    const int64_t extent = arguments[bound.param].shape[bound.axis];
    return bound.extents.low <= extent && extent <= bound.extents.high;
  };
  return std::ranges::any_of(regions_, [&](const auto& region) { return std::ranges::all_of(region, holds); });
}

Tunings::Tunings(std::string kernel, const std::optional<Config>& given, Preferences fallback)
    : kernel_(std::move(kernel)), reads_cache_(!given), fallback_(std::move(fallback)) {
  if (!given) return;
  for (const Entry& entry : given->entries()) {
    if (entry.kernel == kernel_) known_.add(entry);
  }
}

Entry Tunings::entry_for(const Occasion& occasion) const {
  const ir::Context& context = *occasion.traced.context;
  Entry entry{kernel_, name_of(occasion.target), device_of(occasion.target), context.reorder, occasion.constants()};
  for (int param = 0; param < std::ssize(context.arguments); ++param) {
    const ir::Argument& argument = context.arguments[param];
    entry.arguments.push_back(
        {argument.name, std::string(info(argument.dtype).name), argument.shape, inner_axis_of(argument)});
    if (!argument.is_array && is_integer(argument.dtype) && is_specialised_on(occasion.traced, param)) {
      entry.constants.push_back(fmt::format("{}={}", argument.name, argument.bits));
    }
  }
  return entry;
}

// What was best for another program or another compiler may now be worse than the model. Where the lines stand in their
// file does not matter.
std::string Tunings::cache_key(const Occasion& occasion) const {
  std::string program = ir::print(occasion.traced, /*with_arguments=*/false);
  const size_t code = program.find("\nprologue {");
  const size_t sources = std::min(program.find("\nsource "), code);
  program.erase(sources, code - sources);
  for (const ir::ScheduleStep& step : occasion.traced.context->schedule) program += step.text;
  return fmt::format("tuning\n{}\n{}\n{} {} {}\n{}", build_id(), kernel_, name_of(occasion.target),
                     occasion.target.architecture, device_of(occasion.target), program);
}

Selection Tunings::select(const Occasion& occasion) {
  if (reads_cache_) {
    Config found = cached(cache_key(occasion));
    found.merge(known_);
    known_ = std::move(found);
  }
  Selection selection;
  selection.preferences = fallback_;
  if (known_.entries().empty()) return selection;

  const Entry call = entry_for(occasion);
  const Entry* best = nullptr;
  for (const Entry& entry : known_.entries()) {
    if (!entry.is_like(call)) continue;
    selection.add_region(entry);
    if (has_sizes_of(entry, call) && (!best || entry.device == call.device)) best = &entry;
  }
  if (!best) return selection;
  selection.preferences = best->choices;
  selection.regions_.clear();
  selection.add_region(*best);
  selection.inside_ = true;
  return selection;
}

Config Tunings::remember(const Occasion& occasion, Preferences choices) {
  Entry entry = entry_for(occasion);
  entry.choices = std::move(choices);
  Config tuned;
  tuned.add(std::move(entry));
  known_.merge(tuned);

  const std::string key = cache_key(occasion);
  Config stored = cached(key);
  stored.merge(tuned);
  DiskCache::from_environment().store(key, {.object = stored.to_json()});
  return tuned;
}

void prefer(const ir::Function& traced, const Preferences& preferences) {
  ir::Context& context = *traced.context;
  context.choices.clear();
  context.preferences.clear();
  for (const auto& [name, value] : preferences) context.preferences.push_back({name, value});
}

}  // namespace tilery::driver
