#pragma once

#include "transform/passes.h"

namespace tilery::transform {

// Leaves no ByTarget. One that is a condition on sizes becomes a constant, by a guard.
Pass settle_target;

}  // namespace tilery::transform
