// The check that flatten makes of a key which may count from the end.
#pragma once

#include "ir/ir.h"

namespace tilery::transform {

// Whether it is min(key, key + n) < n, without signs.
bool is_wrapping_check(const ir::Op* op);

}  // namespace tilery::transform
