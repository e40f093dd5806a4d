// How a step of the user's schedule is refused.
#pragma once

#include "transform/schedule/primitives.h"

namespace tilery::transform::schedule {

// Thrown within a step, and turned into a CompileError while the step's function still lives.
class Refusal : public std::exception {
 public:
  explicit Refusal(Obstacle obstacle) : obstacle(std::move(obstacle)) {}
  explicit Refusal(std::string reason, const Source* source = nullptr) : obstacle{std::move(reason), {}, source} {}

  Obstacle obstacle;
};

inline void require_none(Verdict verdict) {
  if (verdict) throw Refusal(std::move(*verdict));
}

// Shows the step and what it would break.
UserError schedule_error(const ir::ScheduleStep& step, const Obstacle& obstacle, Dependences& dependences);

}  // namespace tilery::transform::schedule
