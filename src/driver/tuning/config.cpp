#include "driver/tuning/config.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <tuple>

namespace tilery::driver {
namespace {

constexpr int64_t kLargestOwnClass = 16;

auto types_of(const Entry& entry) {
  std::vector<std::tuple<std::string_view, size_t, int64_t>> types;
  for (const TunedArgument& each : entry.arguments) types.emplace_back(each.dtype, each.shape.size(), each.inner_axis);
  return types;
}

std::vector<int64_t> sizes_of(const Entry& entry) {
  std::vector<int64_t> sizes;
  for (const TunedArgument& argument : entry.arguments) {
    for (const int64_t extent : argument.shape) sizes.push_back(size_class(extent).low);
  }
  return sizes;
}

bool comes_before(const Entry& first, const Entry& second) {
  const auto names = [](const Entry& e) { return std::tie(e.kernel, e.target, e.device, e.reorder, e.constants); };
  if (names(first) != names(second)) return names(first) < names(second);
  return std::pair(types_of(first), sizes_of(first)) < std::pair(types_of(second), sizes_of(second));
}

}  // namespace

SizeClass size_class(int64_t extent) {
  if (extent <= kLargestOwnClass) return {extent, extent};
  const uint64_t low = 3 * std::bit_floor(static_cast<uint64_t>(extent) / 3);
  return {std::max(kLargestOwnClass + 1, static_cast<int64_t>(low)),
          static_cast<int64_t>(std::min<uint64_t>(2 * low - 1, std::numeric_limits<int64_t>::max()))};
}

bool Entry::is_like(const Entry& other) const {
  return kernel == other.kernel && target == other.target && reorder == other.reorder && constants == other.constants &&
         types_of(*this) == types_of(other);
}

void Config::add(Entry entry) {
  const auto at = std::ranges::lower_bound(entries_, entry, comes_before);
  if (at == entries_.end() || comes_before(entry, *at)) {
    entries_.insert(at, std::move(entry));
    return;
  }
  if (entry.unknown.empty()) entry.unknown = at->unknown;  // Such as a note that someone has added.
  *at = std::move(entry);
}

void Config::merge(const Config& newer) {
  for (const Entry& entry : newer.entries_) add(entry);
  if (unknown_.empty()) unknown_ = newer.unknown_;
}

}  // namespace tilery::driver
