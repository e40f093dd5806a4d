// Every pass, in order.
#pragma once

#include <functional>

#include "ir/ir.h"
#include "target/target.h"

namespace tilery::transform {

// Told of each pass's name, result and time.
using Observer = std::function<void(std::string_view pass, const ir::Function& result, double seconds)>;

// From the tensor stage to the lane stage.
ir::Function lower(const ir::Function& function, const Target& target, const Observer& observer = {});

}  // namespace tilery::transform
