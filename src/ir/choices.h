// Sizes and strategies that only bear on speed. A pass offers each with its model's value, and a tuned configuration
// may prefer another.
#pragma once

#include "ir/builder.h"

namespace tilery::ir {

// Returns `modelled`, unless the context's configuration names one of `others` for this choice. Every one of them must
// give a right program. A kernel's second choice of one `knob` is named "knob#2", and so on. Stored configurations
// hold these names, so a knob keeps its meaning for good.
//   rows = choose(b, product, "register_rows", 6, {4, 8}, "24 of 32 registers hold sums");
int64_t choose(const Builder& b, const Op* about, std::string_view knob, int64_t modelled, std::vector<int64_t> others,
               std::string reason);

}  // namespace tilery::ir
