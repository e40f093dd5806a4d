#include "ir/choices.h"

#include <fmt/core.h>

#include <algorithm>

namespace tilery::ir {

int64_t choose(const Builder& b, const Op* about, std::string_view knob, int64_t modelled, std::vector<int64_t> others,
               std::string reason) {
  Context& context = *b.function().context;
  const auto earlier = std::ranges::count_if(
      context.choices, [&](const Choice& choice) { return choice.name.substr(0, choice.name.find('#')) == knob; });
  const std::string name = earlier == 0 ? std::string(knob) : fmt::format("{}#{}", knob, earlier + 1);
  others.push_back(modelled);
  std::ranges::sort(others);
  others.erase(std::ranges::unique(others).begin(), others.end());
  const auto preferred = std::ranges::find(context.preferences, name, &Preference::name);
  const bool offered = preferred != context.preferences.end() && std::ranges::binary_search(others, preferred->value);
  const int64_t value = offered ? preferred->value : modelled;
  context.choices.push_back({name, value, modelled, std::move(others), std::move(reason), about->source});
  return value;
}

}  // namespace tilery::ir
