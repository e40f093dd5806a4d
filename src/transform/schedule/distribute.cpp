// The primitives that change which statements share a loop.
#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "transform/schedule/editor.h"

namespace tilery::transform::schedule {

using namespace ir;
using analysis::accesses_in;
using analysis::Copy;

namespace {

// A loop's statements in two parts, and what the second takes from the first.
class Parts {
 public:
  Parts(const Op* loop, Op* first_of_second) : loop_(loop), accesses_(accesses_in(loop->body().ops)) {
    const Ops& ops = loop->body().ops;
    first = {ops.begin(), std::ranges::find(ops, first_of_second)};
    second = std::span(ops).subspan(first.size());
    for (Op* statement : second) {
      if (statement->has(kPure)) continue;
      for (Op* operand : statement->operands) need(operand);
      for (const Block* region : statement->regions) {
        for (Op* value : captures(*region)) need(value);
      }
    }
  }

  std::span<Op* const> first;
  std::span<Op* const> second;
  Ops repeated;  // Reads and checks that give the same again; in order.
  Ops saved;     // Other values.
  Ops arrays;    // And variables.

 private:
  bool is_repeatable(const Op* op) const {
    if (!op->is(Kind::Load)) return is_light(op);
    return !inside(array_of(op), loop_->body()) && std::ranges::none_of(accesses_, [&](const Op* access) {
      return access->has(kWrites) && may_alias(array_of(access), array_of(op));
    });
  }

  void need(Op* op) {
    if (op->parent != &loop_->body() || op->is(Kind::None) || !seen_.insert(op).second) return;
    if (!op->has(kPure) && std::ranges::count(first, op) == 0) return;
    if (!is_repeatable(op)) return (op->has(kDeclares) ? arrays : saved).push_back(op);
    for (Op* operand : op->operands) need(operand);
    if (!op->has(kPure)) repeated.push_back(op);
  }

  const Op* loop_;
  Ops accesses_;
  std::unordered_set<const Op*> seen_;
};

class Distributor : public Editor {
 public:
  Distributor(const Function& function, Op* loop, Op* second) : Editor(function), loop_(loop), parts_(loop, second) {
    replace(loop, [this] { build(); });
    for (const Op* array : parts_.arrays) replace(array, [] {});
    walk(loop->body(), [&](Op* op) {
      if (is_access(op) && is_expanded(array_of(op))) replace_value(op, [this, op] { return expanded_access(op); });
      // What was a reduction into a variable is now a series of updates of one element.
      if (is_parallel_loop(op) && std::ranges::any_of(accumulators_of(op), [&](const Accumulator& accumulator) {
            return is_expanded(accumulator.var);
          })) {
        Attributes attrs = op->attrs;
        attrs.mode = Mode::Serial;
        replace_value(op, [this, op, attrs] { return copy(op, attrs); });
      }
    });
  }

 private:
  bool is_expanded(const Op* array) const { return std::ranges::count(parts_.arrays, array) > 0; }

  Op* expanded_access(const Op* access) {
    Ops subscripts = map(subscripts_of(access));
    subscripts.insert(subscripts.begin(), map(index_of(loop_)));
    return redirect(access, memory_.at(array_of(access)), subscripts);
  }

  void build() {
    Op* extent = b.max(map(extent_of(loop_)), b.index(0));
    for (const Op* value : parts_.saved) memory_[value] = b.alloc(value->dtype(), {extent});
    for (const Op* array : parts_.arrays) {
      Ops shape = map(shape_of(array));
      shape.insert(shape.begin(), extent);
      memory_[array] = b.alloc(array->dtype(), shape, {.text = array->attrs.text});
    }
    loop(header_of(loop_), [&](Op* index) {
      start_block(loop_->body(), {index});
      emit_all(parts_.first);
      for (Op* value : parts_.saved) b.store(memory_.at(value), map(value), {index});
    });
    loop(header_of(loop_), [&](Op* index) {
      start_block(loop_->body(), {index});
      for (const Op* value : parts_.saved) {
        Op* loaded = b.load(memory_.at(value), {index});
        bind(value, value->dtype() == DType::Index ? b.assume(loaded, value->range) : loaded);
      }
      emit_all(parts_.repeated);
      emit_all(parts_.second);
    });
  }

  const Op* loop_;
  Parts parts_;
  std::unordered_map<const Op*, Op*> memory_;
};

std::span<Op* const> statements_between(const Op* first, const Op* second) {
  const Ops& ops = first->parent->ops;
  return {std::ranges::find(ops, first) + 1, std::ranges::find(ops, second)};
}

// An access of the first loop and one of the second, at coordinates that stand in a relation.
analysis::Occasion across(const Op* first, const Op* second,
                          analysis::Set (*relation)(const analysis::Value&, const analysis::Value&)) {
  return {.scope = first->parent, .where = [=](const analysis::Pair& pair) {
            return relation(coordinate(pair, second, Copy::Second), coordinate(pair, first, Copy::First));
          }};
}

bool have_equal_bounds(const Function& function, const Op* first, const Op* second) {
  return origin_of(first) == origin_of(second) && known_equal(function, extent_of(first), extent_of(second));
}

}  // namespace

Verdict distribute_obstacle(Dependences& dependences, Op* loop, Op* second) {
  if (Verdict found = unjudged_obstacle({loop})) return found;
  const Parts parts(loop, second);
  for (const Op* array : parts.arrays) {
    const auto varies = [&](const Op* extent) { return inside(extent, loop->body()); };
    if (array->is(Kind::Tensor) || std::ranges::any_of(array->operands, varies)) {
      return Obstacle{
          fmt::format("both parts of {} use {}, which is made in it", quoted(loop), quoted(array)), {}, array->source};
    }
  }
  if (is_parallel_loop(loop)) return std::nullopt;
  const auto found =
      dependences.find(accesses_in(parts.second), accesses_in(parts.first), {.scope = loop->parent, .carrier = loop});
  if (!found) return std::nullopt;
  return Obstacle{fmt::format("a loop over {} for each statement would swap two accesses", quoted(loop)), found};
}

Function distribute(const Function& function, Op* loop, Op* second) {
  return Distributor(function, loop, second).run();
}

Verdict fuse_obstacle(Dependences& dependences, Op* first, Op* second) {
  if (Verdict found = unjudged_obstacle({first, second})) return found;
  if (first->parent != second->parent) {
    return Obstacle{"the two loops are not directly in the same loop or branch", {}, second->source};
  }
  const auto is_tame = [](const Op* loop) {
    return is_moderate(range_of(origin_of(loop))) && is_moderate(extent_of(loop)->range);
  };
  if (!have_equal_bounds(dependences.function(), first, second) && !(is_tame(first) && is_tame(second))) {
    return Obstacle{"their bounds differ, and may be too large to compare", {}, second->source};
  }
  const Ops accesses = accesses_in(first->body().ops);
  if (auto found = dependences.find(accesses, accesses_in(statements_between(first, second)), {first->parent})) {
    return Obstacle{"a statement between the loops cannot move before them", found};
  }
  if (auto found = dependences.find(accesses, accesses_in(second->body().ops), across(first, second, analysis::lt))) {
    return Obstacle{"two accesses would change places", found};
  }
  return std::nullopt;
}

Function fuse(Dependences& dependences, Op* first, Op* second) {
  analysis::Occasion apart = across(first, second, analysis::ne);
  apart.includes_accumulations = true;
  const bool parallel = is_parallel_loop(first) && is_parallel_loop(second) &&
                        !dependences.find(accesses_in(first->body().ops), accesses_in(second->body().ops), apart);
  Editor e(dependences.function());
  Builder& b = e.b;
  e.replace(first, [] {});
  e.replace(second, [&] {
    const bool equal = have_equal_bounds(dependences.function(), first, second);
    const auto begin_of = [&](const Op* loop) { return e.map(origin_of(loop)); };
    const auto end_of = [&](const Op* loop) { return b.add(begin_of(loop), e.map(extent_of(loop))); };
    Op* begin = b.min(begin_of(first), begin_of(second));
    Editor::Header header = e.header_of(first);
    if (!equal) {
      header.extent = b.sub(b.max(end_of(first), end_of(second)), begin);
      header.step = step_of(first) == -1 ? -1 : 1;
      header.start = b.mul(begin, header.step);
    }
    header.attrs.mode = parallel ? Mode::Parallel : Mode::Serial;
    e.loop(std::move(header), [&](Op* fused) {
      for (const Op* loop : {first, second}) {
        Op* index = b.sub(b.add(begin, fused), begin_of(loop));
        Op* runs = equal ? b.boolean(true) : b.both(b.le(b.index(0), index), b.lt(index, e.map(extent_of(loop))));
        b.when(runs, [&] { e.inline_block(loop->body(), {index}); });
      }
    });
  });
  return e.run();
}

}  // namespace tilery::transform::schedule
