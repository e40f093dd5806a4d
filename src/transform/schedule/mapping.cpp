#include "transform/schedule/mapping.h"

#include <fmt/core.h>

#include <algorithm>

#include "transform/schedule/editor.h"
#include "transform/schedule/refusal.h"

namespace tilery::transform::schedule {

using namespace ir;

namespace {

// Loops with one mapping become one space of iterations.
void require_one_space(Op* outer, const Op* inner) {
  if (std::ranges::count(Nest(outer).loops, inner) > 0) return;
  throw Refusal(
      fmt::format("{} and {} can only share a mapping if one directly holds the other, and its length is fixed",
                  quoted(outer), quoted(inner)),
      inner->source);
}

void require_fit(Op* outer, const Op* inner, bool may_share_lanes) {
  if (mapping_of(outer) == 0 || mapping_of(inner) == 0) return;
  if (!outer->flag(kOnLanes) && mapping_of(inner) == kOnLanes) return;
  if (!outer->flag(kOnLanes) || (may_share_lanes && mapping_of(inner) == kOnLanes)) {
    return require_one_space(outer, inner);
  }
  throw Refusal(fmt::format("{} lies within {}, which runs on lanes", quoted(inner), quoted(outer)), inner->source);
}

}  // namespace

void map_loop(Dependences& dependences, Op* loop, Flag flag, int64_t lanes, bool may_share_lanes) {
  const int mapping = mapping_of(loop) | flag;
  if (loop->flag(flag) || (mapping != flag && mapping != (kOnThreads | kOnLanes))) {
    throw Refusal(quoted(loop) + " is mapped already", loop->source);
  }
  if (!is_parallel_loop(loop)) {
    if (auto found = dependences.first_carried_by(loop)) {
      throw Refusal(Obstacle{fmt::format("the iterations of {} cannot run at once", quoted(loop)), found});
    }
    loop->attrs.mode = Mode::Grid;  // So that its accumulations become atomic.
  }
  loop->attrs.flags |= flag;
  if (flag == kOnLanes) loop->attrs.count = lanes;
  for (Op* outer : analysis::loops_around(loop)) require_fit(outer, loop, may_share_lanes);
  walk(loop->body(), [&](const Op* op) { require_fit(loop, op, may_share_lanes); });
}

}  // namespace tilery::transform::schedule
