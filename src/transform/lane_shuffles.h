// Between an array of records, in vectors laid end to end, and one vector per field.
#pragma once

#include "ir/builder.h"

namespace tilery::transform {

std::vector<int> lanes_from(int count, const std::function<int(int)>& source);

// There are as many blocks as fields.
ir::Op* pick_field(ir::Builder& b, const ir::Ops& blocks, int field);
ir::Ops interleave(ir::Builder& b, const ir::Ops& fields);

// Combines halves of a vector until it has `down_to` lanes.
ir::Op* fold_lanes(ir::Builder& b, ir::Kind combiner, ir::Op* vector, int down_to);

}  // namespace tilery::transform
