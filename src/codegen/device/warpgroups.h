// The PTX for Hopper's copy engine and warpgroups. Its operands are too many and too varied for a table of spellings.
#pragma once

#include <functional>

#include "codegen/device/writer.h"

namespace tilery::codegen {

// False if the operation is none of those.
bool emit_warpgroup_statement(Writer& out, const ir::Op& op, const std::function<Lanes(const ir::Op*)>& value);

}  // namespace tilery::codegen
