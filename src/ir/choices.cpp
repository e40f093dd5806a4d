#include "ir/choices.h"

#include <fmt/core.h>

#include <algorithm>

namespace tilery::ir {

int64_t choose(Context& context, const Op* about, std::string_view knob, int64_t modelled, std::vector<int64_t> others,
               std::string reason, Rounding rounding) {
  const auto earlier =
      std::ranges::count_if(context.choices, [&](const Choice& choice) { return knob_of(choice.name) == knob; });
  const std::string name = earlier == 0 ? std::string(knob) : fmt::format("{}#{}", knob, earlier + 1);
  if (!context.reorder && rounding == Rounding::MayDiffer) others.clear();
  others.push_back(modelled);
  std::ranges::sort(others);
  others.erase(std::ranges::unique(others).begin(), others.end());
  const auto preferred = std::ranges::find(context.preferences, name, &Preference::name);
  const bool offered = preferred != context.preferences.end() && std::ranges::binary_search(others, preferred->value);
  const int64_t value = offered ? preferred->value : modelled;
  context.choices.push_back({name, value, modelled, std::move(others), std::move(reason), about->source});
  return value;
}

std::vector<int64_t> doublings(int64_t least, int64_t most) {
  std::vector<int64_t> values;
  for (int64_t value = std::max<int64_t>(least, 1); value <= most; value *= 2) values.push_back(value);
  return values;
}

}  // namespace tilery::ir
