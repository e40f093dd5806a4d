#include "transform/schedule/names.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "transform/schedule/refusal.h"

namespace tilery::transform::schedule {

using namespace ir;

namespace {

bool is_same_place(const Op* a, const Op* b) {
  if (!a->source || !b->source) return a->source == b->source;
  return std::tie(a->source->file, a->source->line, a->source->column) ==
         std::tie(b->source->file, b->source->line, b->source->column);
}

// The name that picks out just this loop.
std::string full_name(const Function& function, const Op* loop) {
  const Ops namesakes = find_loops(function, loop->attrs.text);
  if (namesakes.size() == 1) return loop->attrs.text;
  return fmt::format("{}#{}", loop->attrs.text, std::ranges::find(namesakes, loop) - namesakes.begin() + 1);
}

[[noreturn]] void refuse_name(const Function& function, const std::string& reason) {
  std::vector<std::string> loops;
  walk(function.body(), [&](const Op* op) {
    if (!op->is(Kind::For) || op->attrs.text.empty()) return;
    loops.push_back(fmt::format("`{}` (line {})", full_name(function, op), op->source ? op->source->line : 0));
  });
  if (loops.empty()) throw Refusal(reason + ". The kernel has no loops that can be scheduled");
  throw Refusal(fmt::format("{}. The loops at this step are {}", reason, fmt::join(loops, ", ")));
}

bool is_array(const Op* op) { return op->has(kDeclares) && !op->is(Kind::Var); }

}  // namespace

std::string_view plain_name(std::string_view name) { return name.substr(0, name.find('#')); }

Ops LoopNames::candidates(const Function& function, std::string_view name) const {
  const std::string_view plain = plain_name(name);
  Ops found = find_loops(function, plain);
  const bool numbered = plain != name;
  if (numbered) {
    std::erase_if(found, [&, number = 0](const Op*) mutable { return name != fmt::format("{}#{}", plain, ++number); });
  }
  const bool idle = valid_.contains(std::string(plain)) && (!numbered || has_idle_loops(function));
  if (found.empty() && !idle) {
    refuse_name(function, fmt::format("there is no loop `{}` (one that has a break or return, or that had to be "
                                      "unrolled, cannot be scheduled)",
                                      name));
  }
  return found;
}

Ops LoopNames::loops(const Function& function, std::string_view name) const {
  Ops found = candidates(function, name);
  if (!std::ranges::all_of(found, [&](const Op* loop) { return is_same_place(loop, found[0]); })) {
    refuse_name(function, fmt::format("several loops are named `{}`", name));
  }
  return found;
}

std::vector<Ops> LoopNames::nests(const Function& function, const std::vector<std::string>& names) const {
  std::vector<Ops> nests{{}};
  for (const std::string& name : names) {
    std::vector<Ops> longer;
    for (Op* loop : candidates(function, name)) {
      const auto nests_with = [&](const Op* other) {
        return inside(loop, other->body()) || inside(other, loop->body());
      };
      for (const Ops& nest : nests) {
        if (std::ranges::all_of(nest, nests_with)) longer.emplace_back(nest).push_back(loop);
      }
    }
    nests = std::move(longer);
  }
  const auto is_idle = [&](const std::string& name) { return candidates(function, name).empty(); };
  if (nests.empty() && std::ranges::none_of(names, is_idle)) {
    refuse_name(function, "these loops do not lie one within another");
  }
  if (!std::ranges::all_of(nests, [&](const Ops& nest) { return std::ranges::equal(nest, nests[0], is_same_place); })) {
    refuse_name(function, "several nests have loops with these names");
  }
  return nests;
}

bool LoopNames::has_idle_loops(const Function& function) const {
  return std::ranges::any_of(valid_, [&](const std::string& name) { return find_loops(function, name).empty(); });
}

Ops arrays_named(const Function& function, std::string_view name) {
  const std::vector<Argument>& arguments = function.context->arguments;
  const auto named = std::ranges::find(arguments, name, &Argument::name);
  // Arguments that are the same view have become one array, under the first's name.
  const auto is_twin = [&](const Op* op) {
    if (!op->is(Kind::Param) || named == arguments.end() || !named->is_array) return false;
    const Argument& own = arguments[op->attrs.param];
    return own.address == named->address && own.shape == named->shape && own.strides == named->strides;
  };
  Ops found;
  Ops twins;
  walk(function.body(), [&](Op* op) {
    if (is_array(op) && op->attrs.text == name) found.push_back(op);
    if (is_twin(op)) twins.push_back(op);
  });
  return found.empty() ? twins : found;
}

bool is_in_source(const Context& context, std::string_view name) {
  while (std::ranges::count(context.value_names, name) == 0 &&
         std::ranges::count(context.arguments, name, &Argument::name) == 0) {
    if (!name.ends_with(kStagedSuffix)) return false;
    name.remove_suffix(kStagedSuffix.size());
  }
  return true;
}

std::string array_names(const Function& function) {
  std::set<std::string> names;
  walk(function.body(), [&](const Op* op) {
    if (is_array(op) && !op->attrs.text.empty()) names.insert(fmt::format("`{}`", op->attrs.text));
  });
  return fmt::to_string(fmt::join(names, ", "));
}

}  // namespace tilery::transform::schedule
