// The box around the elements of an array that one iteration of a loop touches.
#pragma once

#include "analysis/access_maps.h"
#include "ir/rewriter.h"

namespace tilery::transform::schedule {

// Values of the function that the rewriter builds. The bounds lie within the array, but mean nothing unless `touched`.
struct Box {
  ir::Op* touched;
  ir::Ops first;
  ir::Ops extents;
  std::vector<std::optional<int64_t>> largest_extents;
};

// The rewriter stands at the start of the loop's body. Empty past isl's budget.
std::optional<Box> box_around(ir::Rewriter& rewriter, analysis::AccessMaps& maps, const ir::Ops& accesses,
                              const ir::Op* loop);

}  // namespace tilery::transform::schedule
