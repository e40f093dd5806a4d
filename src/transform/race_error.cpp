#include "transform/race_error.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "ir/remarks.h"

namespace tilery::transform {
namespace {

using ir::Kind;
using ir::Op;

std::string name_of(const Op* array) {
  if (!array->attrs.text.empty()) return fmt::format("`{}`", array->attrs.text);
  return array->is(Kind::Var) ? "a variable" : "an array";
}

// The indices of the loops around an access that the user asked to run in parallel, outermost first.
ir::Ops parallel_indices(const Op* access) {
  ir::Ops indices;
  for (const ir::Block* block = access->parent; block->owner; block = block->outer) {
    const ir::Mode mode = block->owner->attrs.mode;
    if (mode == ir::Mode::Grid || mode == ir::Mode::Independent) {
      indices.insert(indices.begin(), block->args.begin(), block->args.end());
    }
  }
  return indices;
}

// Such as "i=0, j=4:8", where j is a tile.
std::string iteration(const ir::Ops& indices, const std::vector<int64_t>& values) {
  std::vector<std::string> parts;
  for (size_t at = 0; at < indices.size(); ++at) {
    const Op* loop = indices[at]->parent->owner;
    std::string& part = parts.emplace_back(loop->attrs.text.empty() ? "" : loop->attrs.text + "=");
    part += fmt::to_string(values[at]);
    if (loop->is(Kind::Tile)) {
      part += fmt::format(":{}", values[at] + values[at + 1]);
      ++at;
    }
  }
  return fmt::format("({})", fmt::join(parts, ", "));
}

// Identical views have become one array by now, so only the call shows that the user has two names for it.
const ir::Argument* twin_of(const Op* array, const ir::Context& context) {
  if (!array->is(Kind::Param) || array->attrs.param >= std::ssize(context.arguments)) return nullptr;
  const ir::Argument& own = context.arguments[array->attrs.param];
  for (const ir::Argument& other : context.arguments) {
    if (&other != &own && other.is_array && other.address == own.address && other.shape == own.shape) return &other;
  }
  return nullptr;
}

std::string cause_and_remedy(const Race& race, const ir::Context& context, analysis::AccessMaps& example) {
  const Op* array = array_of(race.write);
  const std::string name = name_of(array);
  if (array != array_of(race.other)) {
    return fmt::format(
        "the arguments {} and {} overlap in this call, so one iteration may write what another uses. Pass a copy of "
        "one of them, or loop with range().",
        name, name_of(array_of(race.other)));
  }
  if (array->flag(ir::kSelfOverlap)) {
    return fmt::format(
        "the elements of {} overlap one another in this call, so two iterations may use the same memory. Pass a copy, "
        "or loop with range().",
        name);
  }
  if (array->is(Kind::Var)) {
    return fmt::format(
        "its iterations share {}, and one changes it while another uses it. Only accumulate into it (+=, *=, min or "
        "max, one of them, and read it after the loop), give each iteration a variable of its own, or loop with "
        "range().",
        name);
  }
  const ir::Argument* twin = twin_of(array, context);
  const std::string overlap =
      twin ? fmt::format(" The arguments {} and `{}` overlap in this call: they are the same array.", name, twin->name)
           : "";
  const ir::Ops indices[] = {parallel_indices(race.write), parallel_indices(race.other)};
  const std::optional<analysis::Witness> witness = find_witness(example, race.write, race.other, race.loop, indices);
  if (!witness) {
    return fmt::format(
        "two iterations may use the same element of {}, and one writes it.{} If they never do, pass independent=True; "
        "otherwise accumulate with += or an atomic, or loop with range().",
        name, overlap);
  }
  return fmt::format(
      "iterations {} and {}, counted from 0, both use element [{}] of {}, and the first writes it.{} Write to a "
      "separate array, accumulate with += or an atomic, or loop with range().",
      iteration(indices[0], witness->indices[0]), iteration(indices[1], witness->indices[1]),
      fmt::join(witness->element, ", "), name, overlap);
}

std::string shown(std::string_view heading, const Op* access) {
  return access->source ? fmt::format("\n{}\n{}", heading, excerpt(*access->source)) : "";
}

std::string located(const Op* access) {
  if (!access->source) return "an access";
  return fmt::format("`{}` (line {})", ir::quoted(*access->source), access->source->line);
}

}  // namespace

std::string dependence(const Race& race, const ir::Context& context, analysis::AccessMaps& example) {
  const Op* array = array_of(race.write);
  const std::string name = name_of(array);
  if (array != array_of(race.other))
    return fmt::format("{} and {} overlap in this call", name, name_of(array_of(race.other)));
  if (array->flag(ir::kSelfOverlap)) return fmt::format("the elements of {} overlap one another in this call", name);
  if (race.is_regardless_of_subscripts()) {
    const bool rounds = !context.reorder && race.write->is(Kind::Update) && race.other->is(Kind::Update);
    return fmt::format("{} carries {} from one iteration to the next{}", located(race.write), name,
                       rounds ? ", and reorder=False fixes the order" : "");
  }
  const ir::Ops index{race.loop->body().args[0]};
  const std::optional<analysis::Witness> witness =
      find_witness(example, race.write, race.other, race.loop, {index, index});
  if (!witness) {
    return fmt::format("{} may write an element of {} that {} uses in another iteration", located(race.write), name,
                       located(race.other));
  }
  const int64_t distance = witness->indices[1][0] - witness->indices[0][0];
  return fmt::format("{} writes element [{}] of {}, which {} {} {} iteration{} {}", located(race.write),
                     fmt::join(witness->element, ", "), name, race.other == race.write ? "it" : located(race.other),
                     race.other->has(ir::kWrites) ? "writes" : "reads", std::abs(distance),
                     std::abs(distance) == 1 ? "" : "s", distance > 0 ? "later" : "earlier");
}

UserError race_error(const Race& race, const ir::Context& context, analysis::AccessMaps& example) {
  const std::string_view heading =
      race.other->has(ir::kWrites) ? "Another iteration writes:" : "Another iteration reads:";
  return {ErrorKind::RaceError, "this loop cannot run in parallel: " + cause_and_remedy(race, context, example) +
                                    shown("One iteration writes:", race.write) + shown(heading, race.other)};
}

}  // namespace tilery::transform
