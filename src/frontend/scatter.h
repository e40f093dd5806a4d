#pragma once

#include "frontend/indexing.h"

namespace tilery::frontend {

// Calls `store` with each index into the selection's shape, so that of those that name one element the last one wins.
void store_in_order(Emitter& e, const Selection& selection, const std::function<void(const Ops&)>& store);

}  // namespace tilery::frontend
