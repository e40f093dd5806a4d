// The primitives that rearrange a perfect nest.
#include <fmt/core.h>

#include <algorithm>

#include "transform/schedule/editor.h"
#include "transform/schedule/nest_bounds.h"

namespace tilery::transform::schedule {

using namespace ir;
using analysis::Copy;
using analysis::Set;

namespace {

Ops outermost_first(Ops loops) {
  std::ranges::sort(loops, {}, [](const Op* loop) { return loop->parent->depth; });
  return loops;
}

// Where the second access comes first if the loops are nested in this order.
Set swaps(const analysis::Pair& pair, const Ops& order) {
  Set swapped;
  for (size_t level = order.size(); level-- > 0;) {
    const analysis::Value first = coordinate(pair, order[level], Copy::First);
    const analysis::Value second = coordinate(pair, order[level], Copy::Second);
    swapped = level + 1 == order.size() ? lt(second, first) : lt(second, first) | (eq(second, first) & swapped);
  }
  return swapped;
}

// The loops that were inside `loop` and end up around it, in their new order.
Ops overtaking(const Op* loop, const Ops& order) {
  Ops loops(order.begin(), std::ranges::find(order, loop));
  std::erase_if(loops, [&](const Op* other) { return !inside(other, loop->body()); });
  return loops;
}

class Reorderer : public Editor {
 public:
  Reorderer(const Function& function, const Ops& order)
      : Editor(function), order_(order), nest_(outermost_first(order)), bounds_(nest_, order) {
    expect(bounds_.known(), "reordering a nest whose bounds are not affine");
    replace(nest_[0], [this] {
      run_checks(nest_);
      build(0);
    });
  }

 private:
  Op* value_of(const Linear& sum) {
    Op* total = b.index(sum.constant);
    for (const auto& [atom, factor] : sum.terms) {
      total = b.add(total, b.mul(places_.contains(atom) ? places_.at(atom) : map(atom), factor));
    }
    return total;
  }

  // A parallel loop may take over what a sequential one carried by moving out of it.
  Mode mode_of(const Op* loop) const {
    const auto hands_over = [&](const Op* other) {
      return !is_parallel_loop(other) && std::ranges::count(overtaking(other, order_), loop) > 0;
    };
    return is_parallel_loop(loop) && std::ranges::none_of(nest_, hands_over) ? Mode::Parallel : Mode::Serial;
  }

  void build(size_t level) {
    if (level == order_.size()) {
      return run_nest(nest_, [&](size_t old) {
        return b.sub(places_.at(index_of(nest_[old])), map(bounds_.moving_origin(nest_[old])));
      });
    }
    const Op* old = order_[level];
    Op* first = nullptr;
    Op* stop = nullptr;
    for (Linear bound : bounds_.at(level)) {
      const int64_t factor = bound.factor_of(index_of(old));
      Op* rest = value_of(bound.add({{{index_of(old), 1}}}, -factor));
      Op* limit = factor > 0 ? b.ceil_div(b.mul(rest, -1), factor) : b.add(b.floor_div(rest, -factor), 1);
      Op*& tightest = factor > 0 ? first : stop;
      tightest = tightest ? b.apply(factor > 0 ? Kind::Max : Kind::Min, {tightest, limit}) : limit;
    }
    const int64_t step = step_of(old) == -1 ? -1 : 1;
    Header header{b.max(b.sub(stop, first), b.index(0)), b.mul(b.add(first, map(bounds_.fixed_origin(old))), step),
                  step, old->attrs, old->source};
    header.attrs.mode = mode_of(old);
    loop(std::move(header), [&](Op* index) {
      places_[index_of(old)] = b.add(first, index);
      build(level + 1);
    });
  }

  const Ops& order_;
  Ops nest_;
  NestBounds bounds_;
  std::unordered_map<const Op*, Op*> places_;  // By old index.
};

}  // namespace

Verdict reorder_obstacle(Dependences& dependences, const Ops& order) {
  const Ops nest = outermost_first(order);
  if (Verdict found = sinking_obstacle(dependences, nest)) return found;
  if (!NestBounds(nest, order).known()) {
    return Obstacle{"the bounds of these loops are not affine in one another's variables", {}, nest.back()->source};
  }
  const Ops accesses = analysis::accesses_in(nest[0]->body().ops);
  for (const Op* carrier : nest) {
    const Ops outside = overtaking(carrier, order);
    if (is_parallel_loop(carrier) || outside.empty()) continue;
    const analysis::Occasion occasion{.scope = carrier->parent,
                                      .carrier = carrier,
                                      .where = [outside](const analysis::Pair& pair) { return swaps(pair, outside); },
                                      .within = &nest.back()->body()};
    if (auto found = dependences.find(accesses, accesses, occasion)) {
      return Obstacle{"two accesses would change places", found};
    }
  }
  return std::nullopt;
}

Function reorder(const Function& function, const Ops& order) { return Reorderer(function, order).run(); }

Function skew(const Function& function, Op* loop, Op* outer, int64_t factor) {
  Editor e(function);
  e.replace(loop, [&] {
    Editor::Header header = e.header_of(loop);
    header.start = e.map(origin_of(loop).add(origin_of(outer).add({{{index_of(outer), 1}}}), factor));
    header.step = 1;
    e.loop(std::move(header), [&](Op* index) { e.inline_block(loop->body(), {index}); });
  });
  return e.run();
}

Verdict join_obstacle(Dependences& dependences, Op* outer, Op* inner) {
  if (Verdict found = sinking_obstacle(dependences, {outer, inner})) return found;
  if (!inside(extent_of(inner), outer->body())) return std::nullopt;
  return Obstacle{fmt::format("the length of {} changes with {}", quoted(inner), quoted(outer)), {}, inner->source};
}

Function join(const Function& function, Op* outer, Op* inner) {
  Editor e(function);
  Builder& b = e.b;
  const Ops nest{outer, inner};
  e.replace(outer, [&] {
    e.run_checks(nest);
    Ops extents;
    for (const Op* loop : nest) extents.push_back(b.max(e.map(extent_of(loop)), b.index(0)));
    Editor::Header header = e.header_of(outer, "_" + inner->attrs.text);
    header.extent = b.product(extents);
    header.start = nullptr;
    if (!is_parallel_loop(inner)) header.attrs.mode = Mode::Serial;
    e.loop(std::move(header), [&](Op* flat) {
      const Ops indices = unflatten(b, flat, extents);
      e.run_nest(nest, [&](size_t level) { return indices[level]; });
    });
  });
  return e.run();
}

}  // namespace tilery::transform::schedule
