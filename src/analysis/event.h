// Something that may happen while a kernel runs, such as a check failing or two iterations colliding.
#pragma once

#include "analysis/isl.h"
#include "ir/rewriter.h"

namespace tilery::analysis {

struct Event {
  Set happens;   // The values of the atoms for which it is not ruled out.
  Set occasion;  // Those for which the code in question runs at all.

  bool impossible() const { return surely_empty(happens); }

  // Specialises the function that `rewriter` builds on whether a call may see the event, and answers for the call being
  // compiled. Where no call that gives it an occasion can rule it out, the answer is true and nothing is guarded.
  // With `blame_idle_calls`, calls that give it no occasion fall on whichever side makes the guard simplest.
  bool decide(ir::Rewriter& rewriter, bool blame_idle_calls) const;

  // The same, but always guarded where it can be.
  bool decide_exactly(ir::Rewriter& rewriter) const;
};

}  // namespace tilery::analysis
