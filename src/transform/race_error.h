// What a user is told about a parallel loop that may race.
#pragma once

#include "analysis/collisions.h"

namespace tilery::transform {

// Two accesses that different iterations of a loop may make to one element.
struct Race {
  const ir::Op* loop;
  const ir::Op* write;
  const ir::Op* other;  // Perhaps the same.

  bool is_regardless_of_subscripts() const {
    return subscripts_of(write).empty() || analysis::overlap_anywhere(write, other);
  }
};

// Shows both accesses and, if the maps of the call being compiled prove a collision, its two iterations.
UserError race_error(const Race& race, const ir::Context& context, analysis::AccessMaps& example);

// For a remark: why the race keeps a `range` loop in order.
std::string dependence(const Race& race, const ir::Context& context, analysis::AccessMaps& example);

}  // namespace tilery::transform
