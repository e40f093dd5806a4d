// Which loops test TyCall.stop.
#pragma once

#include "ir/ir.h"

namespace tilery::codegen {

// Inner loops that walk through memory are spared, as is a lone one that streams vectors: their arrays soon end them.
bool may_run_long(const ir::Op& loop, bool is_outermost);

// Whether an innermost While steps through an array in every round, so that testing after it is enough.
bool ends_with_its_array(const ir::Op& loop);

}  // namespace tilery::codegen
