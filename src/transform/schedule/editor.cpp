#include "transform/schedule/editor.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace tilery::transform::schedule {

using namespace ir;

namespace {

bool is_check(const Op* op) { return op->has(kFails); }

// What lies between a loop and the next of a perfect nest.
std::span<Op* const> before_next(const Op* loop) {
  const Ops& ops = loop->body().ops;
  return {ops.begin(), std::ranges::find_if_not(ops, is_light)};
}

bool has_checks_between(std::span<Op* const> nest) {
  return std::ranges::any_of(nest.first(nest.size() - 1),
                             [](const Op* loop) { return std::ranges::any_of(before_next(loop), is_check); });
}

}  // namespace

Op* Editor::rewrite(Op* old) {
  const auto edit = edits_.find(old);
  return edit == edits_.end() ? copy(old) : edit->second();
}

void Editor::replace(const Op* old, std::function<void()> edit) {
  replace_value(old, [edit = std::move(edit)]() -> Op* {
    edit();
    return nullptr;
  });
}

Op* Editor::redirect(const Op* access, Op* array, const Ops& subscripts) {
  Ops operands{array};
  if (access->has(kWrites)) operands.push_back(map(stored_value(access)));
  operands.insert(operands.end(), subscripts.begin(), subscripts.end());
  return b.make(access->kind, access->type, std::move(operands), access->attrs);
}

Editor::Header Editor::header_of(const Op* loop, std::string_view suffix) {
  Header header{map(extent_of(loop)), start_of(loop) ? map(start_of(loop)) : nullptr, step_of(loop), loop->attrs,
                loop->source};
  header.attrs.text += suffix;
  // An Array loop is never empty, which a part of it may be.
  if (header.attrs.mode == Mode::Array) header.attrs.mode = Mode::Parallel;
  return header;
}

Editor::Header Editor::part_of(const Op* loop, Op* first, Op* extent, std::string_view suffix) {
  Header header = header_of(loop, suffix);
  header.extent = extent;
  header.start = b.add(header.start ? header.start : b.index(0), b.mul(first, header.step));
  return header;
}

void Editor::loop(Header header, const std::function<void(Op*)>& body) {
  if (header.extent->range.high <= 0) return;
  const bool has_start = header.start && (header.step != 1 || !is_constant(header.start, 0));
  header.attrs.bits = has_start ? header.step : 0;
  const Source* outer = std::exchange(b.source, header.source);
  const Op* loop =
      b.begin(Kind::For, {}, has_start ? Ops{header.extent, header.start} : Ops{header.extent}, header.attrs);
  body(index_of(loop));
  b.end();
  b.source = outer;
}

void Editor::emit_all(std::span<Op* const> statements) {
  for (Op* op : statements) {
    if (!op->has(kPure)) emit(op);
  }
}

void Editor::run_nest(const Ops& nest, const std::function<Op*(size_t)>& index) {
  for (size_t level = 0; level + 1 < nest.size(); ++level) {
    start_block(nest[level]->body(), {index(level)});
    emit_all(before_next(nest[level]));
  }
  inline_block(nest.back()->body(), {index(nest.size() - 1)});
}

void Editor::run_checks(std::span<Op* const> nest) {
  if (!has_checks_between(nest)) return;
  loop(header_of(nest[0], "_checks"), [&](Op* index) {
    start_block(nest[0]->body(), {index});
    emit_all(before_next(nest[0]));
    run_checks(nest.subspan(1));
  });
}

Linear origin_of(const Op* loop) {
  if (!start_of(loop) || (step_of(loop) != 1 && step_of(loop) != -1)) return {};
  return Linear{}.add(linear_form(start_of(loop)), step_of(loop));
}

bool is_moderate(const Range& range) {
  constexpr int64_t kLimit = int64_t{1} << 56;
  return range.low > -kLimit && range.high < kLimit;
}

std::string quoted(const Op* named) {
  if (!named->attrs.text.empty()) return fmt::format("`{}`", named->attrs.text);
  return named->is(Kind::Var) ? "a variable" : named->has(kDeclares) ? "an array" : "a loop";
}

Ops find_loops(const Function& function, std::string_view name) {
  Ops loops;
  walk(function.body(), [&](Op* op) {
    if (op->is(Kind::For) && op->attrs.text == name) loops.push_back(op);
  });
  return loops;
}

Ops perfect_nest(Op* loop) {
  Ops nest{loop};
  while (true) {
    const Ops& ops = nest.back()->body().ops;
    if (before_next(nest.back()).size() + 1 != ops.size() || !ops.back()->is(Kind::For)) return nest;
    nest.push_back(ops.back());
  }
}

Verdict unjudged_obstacle(const Ops& loops) {
  for (const Op* loop : loops) {
    if (loop->attrs.mode == Mode::Grid || loop->attrs.mode == Mode::Independent) {
      return Obstacle{quoted(loop) + " has not been checked for races yet", {}, loop->source};
    }
  }
  return std::nullopt;
}

Verdict sinking_obstacle(Dependences& dependences, const Ops& nest) {
  if (Verdict found = unjudged_obstacle(nest)) return found;
  const Ops perfect = perfect_nest(nest[0]);
  const auto differs = std::ranges::mismatch(nest, perfect).in1;
  if (differs != nest.end()) {
    const Op* outer = *(differs - 1);
    const auto extra = std::ranges::find_if(outer->body().ops, [&](Op* op) { return op != *differs && !is_light(op); });
    return Obstacle{fmt::format("{} holds more than the loop {}", quoted(outer), quoted(*differs)),
                    {},
                    extra != outer->body().ops.end() ? (*extra)->source : outer->source};
  }
  const Ops inner = analysis::accesses_in(nest.back()->body().ops);
  for (size_t level = 0; level + 1 < nest.size(); ++level) {
    const Ops loads = analysis::accesses_in(before_next(nest[level]));
    // Checks that run ahead of the nest must see the values that they would have seen in it.
    const Block* scope = has_checks_between(nest) ? nest[0]->parent : &nest[level]->body();
    if (auto found = dependences.find(loads, inner, {.scope = scope})) {
      return Obstacle{fmt::format("a read before {} would have to move into it", quoted(nest[level + 1])), found};
    }
  }
  return std::nullopt;
}

}  // namespace tilery::transform::schedule
