#include "transform/schedule/refusal.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analysis/collisions.h"
#include "transform/schedule/editor.h"

namespace tilery::transform::schedule {

using namespace ir;

namespace {

std::string_view verb_of(const Op* access) {
  return access->is(Kind::Load) ? "reads" : access->is(Kind::Store) ? "writes" : "updates";
}

// Such as "iteration (i=0, j=4)".
std::string iteration(const Ops& loops, const std::vector<int64_t>& values) {
  std::vector<std::string> parts;
  for (size_t at = 0; at < loops.size(); ++at) {
    const std::string& name = loops[at]->attrs.text;
    parts.push_back(fmt::format("{}{}{}", name, name.empty() ? "" : "=", values[at]));
  }
  return parts.empty() ? "a statement" : fmt::format("iteration ({})", fmt::join(parts, ", "));
}

std::string describe(const analysis::Dependence& dependence, Dependences& dependences) {
  const auto& [earlier, later, occasion, accumulation] = dependence;
  const Op* array = array_of(earlier);
  if (array != array_of(later)) {
    return fmt::format("The arguments {} and {} overlap in this call; pass a copy of one.", quoted(array),
                       quoted(array_of(later)));
  }
  if (analysis::overlap_anywhere(earlier, later)) {
    return fmt::format("The elements of {} overlap one another in this call; pass a copy.", quoted(array));
  }
  const bool only_rounding = earlier->is(Kind::Update) && later->is(Kind::Update) && is_float(array->dtype()) &&
                             analysis::accumulate_alike(earlier, later);
  const std::string_view remedy = only_rounding ? "reorder=False fixes the order of floating-point accumulations."
                                                : "Leave the step out, or change the steps before it.";
  const std::optional<analysis::Witness> example = dependences.example(dependence);
  if (!example) {
    return fmt::format("In some calls one {} an element of {} that the other then {}, as far as can be proven. {}",
                       verb_of(earlier), quoted(array), verb_of(later), remedy);
  }
  const std::string element =
      example->element.empty() ? "" : fmt::format("element [{}] of ", fmt::join(example->element, ", "));
  return fmt::format("For example, {} {} {}{}, and then {} {} it. {}",
                     iteration(loops_around(earlier, occasion), example->indices[0]), verb_of(earlier), element,
                     quoted(array), iteration(loops_around(later, occasion), example->indices[1]), verb_of(later),
                     remedy);
}

std::string shown(std::string_view when, const Op* access) {
  return access->source ? fmt::format("\n{}, this {}:\n{}", when, verb_of(access), excerpt(*access->source)) : "";
}

}  // namespace

UserError schedule_error(const ScheduleStep& step, const Obstacle& obstacle, Dependences& dependences) {
  const std::string refusal = fmt::format("the schedule's step {} is refused: {}.", step.text, obstacle.reason);
  if (!obstacle.dependence) return {ErrorKind::CompileError, refusal, obstacle.source};
  const analysis::Dependence& broken = *obstacle.dependence;
  const Source* last = broken.later->source;
  return {ErrorKind::CompileError,
          fmt::format("{} {}{}{}", refusal, describe(broken, dependences), shown("First", broken.earlier),
                      last ? fmt::format("\nThen, this {}:", verb_of(broken.later)) : ""),
          last};
}

}  // namespace tilery::transform::schedule
