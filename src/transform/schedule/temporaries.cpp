// Tables of precomputed numbers, layouts, and partial results.
#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "ir/fold.h"
#include "transform/schedule/editor.h"
#include "transform/schedule/memory.h"
#include "transform/schedule/refusal.h"

namespace tilery::transform::schedule {

using namespace ir;
using analysis::accesses_in;

namespace {

class Tabulator : public Editor {
 public:
  Tabulator(Dependences& dependences, Op* label, const Block& scope)
      : Editor(dependences.function()), label_(label), name_(quoted(label)) {
    for (const Block* block = label->parent; block != &scope; block = block->outer) {
      if (!block->owner->is(Kind::For)) {
        throw Refusal(name_ + " is computed under a condition, or in a loop that cannot be scheduled", label->source);
      }
      loops_.insert(loops_.begin(), block->owner);
    }
    collect(label);
    check(dependences);
    replace(loops_[0], [this] { build(); });
    replace_value(label, [this] {
      if (filling_) return map(label_->operands[0]);
      Op* value = b.load(table_, map(indices_));
      return value->dtype() == DType::Index ? b.assume(value, label_->range) : value;
    });
  }

 private:
  void collect(const Op* op) {
    if (!inside(op, loops_[0]->body()) || !needed_.insert(op).second) return;
    if (!op->is(Kind::None) && !is_light(op)) {
      throw Refusal(name_ + " depends on a variable or array that is made inside the loops", op->source);
    }
    for (const Op* operand : op->operands) collect(operand);
  }

  void check(Dependences& dependences) {
    Ops loads;
    const Op* other_check = nullptr;
    for (const Op* loop : loops_) {
      if (inside(extent_of(loop), loops_[0]->body())) {
        throw Refusal(fmt::format("the length of {} changes, so a table would have no fixed shape; precompute at a "
                                  "loop further in",
                                  quoted(loop)),
                      loop->source);
      }
      if (needed_.contains(index_of(loop))) indices_.push_back(index_of(loop));
      for (Op* op : loop->body().ops) {
        if (op->has(kFails) && !needed_.contains(op)) other_check = op;
        if (!op->is(Kind::Load) || !needed_.contains(op)) continue;
        // Its subscripts may have been proven from that check.
        if (other_check) throw Refusal(name_ + " reads an element only after this check", other_check->source);
        loads.push_back(op);
      }
    }
    const Ops accesses = accesses_in(loops_[0]->body().ops);
    if (auto found = dependences.find(accesses, accesses_in(loads), {.scope = loops_[0]->parent})) {
      throw Refusal(Obstacle{fmt::format("what {} reads may change within the loops", name_), found});
    }
  }

  void fill(size_t level) {
    if (level == loops_.size()) return b.store(table_, map(label_), map(indices_));
    const Op* old = loops_[level];
    const auto iteration = [&](Op* index) {
      start_block(old->body(), {index});
      for (Op* op : old->body().ops) {
        if (needed_.contains(op) && !op->has(kPure)) emit(op);
      }
      fill(level + 1);
    };
    if (!needed_.contains(index_of(old))) return iteration(b.index(0));
    const Attributes attrs{.mode = Mode::Parallel, .text = label_->attrs.text + "_" + old->attrs.text};
    loop({map(extent_of(old)), nullptr, 1, attrs, old->source}, iteration);
  }

  void build() {
    Ops shape;
    Op* runs = b.boolean(true);
    for (const Op* loop : loops_) {
      Op* extent = map(extent_of(loop));
      runs = b.both(runs, b.lt(b.index(0), extent));
      if (needed_.contains(index_of(loop))) shape.push_back(b.max(extent, b.index(0)));
    }
    table_ = b.alloc(label_->dtype(), shape, {.flags = kScheduled, .text = label_->attrs.text});
    filling_ = true;
    b.when(runs, [&] { fill(0); });
    filling_ = false;
    copy(loops_[0]);
  }

  Op* label_;
  std::string name_;
  Ops loops_;
  std::unordered_set<const Op*> needed_;  // What the value is computed from, within the loops.
  Ops indices_;                           // Those of the loops that it depends on.
  Op* table_ = nullptr;
  bool filling_ = false;
};

// The updates that fold into one element throughout `outer`. Those of memory must run in every iteration, for only then
// is the element sure to exist.
Ops reductions_in(Dependences& dependences, const Op* outer, const Op* inner) {
  const Ops accesses = accesses_in(outer->body().ops);
  const auto is_local = [&](const Op* op) { return inside(op, outer->body()); };
  Ops updates;
  std::ranges::copy_if(accesses, std::back_inserter(updates), [&](const Op* op) {
    return op->is(Kind::Update) && analysis::accumulate_alike(op, op) && !is_local(array_of(op)) &&
           std::ranges::none_of(subscripts_of(op), is_local) &&
           (array_of(op)->is(Kind::Var) || op->parent == &inner->body());
  });
  if (updates.empty()) {
    throw Refusal("the loop does not accumulate into one variable, or always into one element", outer->source);
  }
  if (auto found = dependences.find(updates, accesses, {.scope = outer->parent})) {
    throw Refusal(Obstacle{"the order of the accumulation shows within the loop", found});
  }
  return updates;
}

// Adding 0.0 would turn a total of -0.0 into 0.0.
Op* neutral_for(Builder& b, const Op* update) {
  const Type type = stored_value(update)->type;
  const Kind combiner = update->attrs.combiner;
  return combiner == Kind::Add && is_float(type.dtype) ? b.real(type, -0.0)
                                                       : b.constant(identity(combiner, type.dtype));
}

}  // namespace

Function tabulate(Dependences& dependences, Op* label, const Block& scope) {
  return Tabulator(dependences, label, scope).run();
}

Function lay_out(const Function& function, Op* array, std::span<const int64_t> order, int64_t padding) {
  if (array->is(Kind::Param) || array->attrs.space == Space::Output) {
    throw Refusal(quoted(array) + " is an argument or a result, not a temporary", array->source);
  }
  if (order.size() != shape_of(array).size()) {
    throw Refusal(fmt::format("{} has {} axes", quoted(array), shape_of(array).size()), array->source);
  }
  Editor e(function);
  Builder& b = e.b;
  const auto ordered = [&](const Ops& values) {
    Ops result;
    for (const int64_t axis : order) result.push_back(values[axis]);
    return result;
  };
  e.replace_value(array, [&] {
    Ops shape = ordered(e.map(shape_of(array)));
    if (!shape.empty()) shape.back() = b.add(shape.back(), padding);
    Op* memory = b.alloc(array->dtype(), shape, {.flags = kScheduled, .text = array->attrs.text});
    if (!array->is(Kind::Tensor)) return memory;
    const auto fill = [&](const Ops& at) { b.store(memory, e.inline_block(array->body(), at)[0], ordered(at)); };
    if (shape.empty()) {
      fill({});
    } else {
      fill(b.begin(Kind::Each, {}, e.map(array->operands), {.mode = Mode::Array})->body().args);
      b.end();
    }
    return memory;
  });
  walk(function.body(), [&](const Op* op) {
    if (!is_access(op) || array_of(op) != array) return;
    e.replace_value(op, [&, op] { return e.redirect(op, e.map(array), ordered(e.map(subscripts_of(op)))); });
  });
  return e.run();
}

Function keep_partial_results(Dependences& dependences, Op* outer, Op* inner, Op* kept) {
  const Ops updates = reductions_in(dependences, outer, inner);
  Editor e(dependences.function());
  Builder& b = e.b;
  std::unordered_map<const Op*, Op*> partials;
  std::unordered_map<const Op*, Op*> sums;
  for (const Op* update : updates) {
    e.replace(update, [&, update] { b.update(update->attrs.combiner, sums.at(update), e.map(stored_value(update))); });
  }
  const auto copy_loop = [&](const Op* loop) {
    Editor::Header header = e.header_of(loop);
    if (loop == outer && kept == inner) header.attrs.mode = Mode::Serial;
    e.loop(std::move(header), [&](Op* index) {
      const Ops& own = loop == kept ? updates : Ops{};
      for (const Op* update : own) sums[update] = b.var_holding(neutral_for(b, update));
      e.inline_block(loop->body(), {index});
      for (const Op* update : own)
        b.update(update->attrs.combiner, partials.at(update), b.load(sums.at(update)), {index});
    });
  };
  e.replace(inner, [&] { copy_loop(inner); });
  e.replace(outer, [&] {
    Op* count = kept == outer ? e.map(extent_of(outer)) : b.index(extent_of(inner)->range.high);
    for (const Op* update : updates) {
      partials[update] = b.alloc(stored_value(update)->dtype(), {count});
      e.loop({count, nullptr, 1, {.mode = Mode::Parallel, .text = "partial_start"}, outer->source},
             [&](Op* at) { b.store(partials.at(update), neutral_for(b, update), {at}); });
    }
    copy_loop(outer);
    b.when(b.lt(b.index(0), e.map(extent_of(outer))), [&] {
      for (const Op* update : updates) {
        e.loop({count, nullptr, 1, {.text = "partial_total"}, outer->source}, [&](Op* at) {
          b.update(update->attrs.combiner, e.map(array_of(update)), b.load(partials.at(update), {at}),
                   e.map(subscripts_of(update)), update->attrs.flags);
        });
      }
    });
  });
  return e.run();
}

}  // namespace tilery::transform::schedule
