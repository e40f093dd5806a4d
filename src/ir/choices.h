// Sizes and strategies that only bear on speed. A pass offers each with its model's value, and a tuned configuration
// may prefer another.
#pragma once

#include "ir/builder.h"

namespace tilery::ir {

// Whether the options give the same bits for every input. If not, reorder=False leaves only the model's.
enum class Rounding : uint8_t { MayDiffer, Same };

// Returns `modelled`, unless the context's configuration names one of `others` for this choice. Every one of them must
// give a right program. A kernel's second choice of one `knob` is named "knob#2", and so on. Stored configurations
// hold these names, so a knob keeps its meaning for good. docs/tuning.md lists them.
//   rows = choose(b, product, "register_rows", 6, {4, 8}, "24 of 32 registers hold sums");
int64_t choose(Context& context, const Op* about, std::string_view knob, int64_t modelled, std::vector<int64_t> others,
               std::string reason, Rounding rounding = Rounding::MayDiffer);

inline int64_t choose(const Builder& b, const Op* about, std::string_view knob, int64_t modelled,
                      std::vector<int64_t> others, std::string reason, Rounding rounding = Rounding::MayDiffer) {
  return choose(*b.function().context, about, knob, modelled, std::move(others), std::move(reason), rounding);
}

// The same for yes or no, which are 1 and 0.
inline bool choose_whether(const Builder& b, const Op* about, std::string_view knob, bool modelled, std::string reason,
                           Rounding rounding = Rounding::MayDiffer) {
  return choose(b, about, knob, modelled ? 1 : 0, {0, 1}, std::move(reason), rounding) != 0;
}

// `least`, twice that, and so on, up to `most`.
std::vector<int64_t> doublings(int64_t least, int64_t most);

// The knob that a choice is named after.
inline std::string_view knob_of(std::string_view name) { return name.substr(0, name.find('#')); }

}  // namespace tilery::ir
