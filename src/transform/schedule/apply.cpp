// Carries out the steps of the user's schedule.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "ir/remarks.h"
#include "transform/passes.h"
#include "transform/schedule/editor.h"
#include "transform/schedule/mapping.h"
#include "transform/schedule/memory.h"
#include "transform/schedule/names.h"
#include "transform/schedule/refusal.h"

namespace tilery::transform {
namespace schedule {
namespace {

using namespace ir;

void mark_nest(Op* loop) {
  const Ops around = analysis::loops_around(loop);
  Op* root = around.empty() ? loop : around[0];
  root->attrs.flags |= kScheduled;
  walk(root->body(), [](Op* op) {
    if (op->is(Kind::For) || op->is(Kind::Tile)) op->attrs.flags |= kScheduled;
  });
}

Op* ancestor(Op* op, int levels) { return levels == 0 ? op : ancestor(op->parent->owner, levels - 1); }

// Whether a statement of the source ends with this operation of a loop's body.
bool ends_statement(const Op* op) {
  return (op->has(kWrites) && !array_of(op)->is(Kind::Var)) || (!op->regions.empty() && op->type.form == Form::Void);
}

// Each step makes a new function, so what a step has yet to work on carries a tag, in `other`, that copies inherit.
class Scheduler {
 public:
  Scheduler(const Function& function, const Target& target)
      : context_(*function.context), target_(target), function_(Rewriter(function).run()), names_(context_) {
    dependences_.emplace(function_);
  }

  Function run() {
    settle_named_tiles();
    for (const ScheduleStep& step : context_.schedule) {
      if (!is_mapping(step)) carry_out(step);
    }
    remove_labels();
    // Whether a loop is parallel depends on where it ends up.
    for (const ScheduleStep& step : context_.schedule) {
      if (is_mapping(step)) carry_out(step);
    }
    if (context_.remarks) {
      std::erase_if(context_.remarks->list, [](const Remark& said) { return said.verdict == ir::Verdict::Sequential; });
    }
    return resolve_races(promote_accumulations(function_, target_), target_);
  }

 private:
  static bool is_mapping(const ScheduleStep& step) {
    return step.verb == "parallelise" || step.verb == "vectorise" || step.verb == "map";
  }

  void carry_out(const ScheduleStep& step) {
    static const std::map<std::string_view, void (Scheduler::*)()> kVerbs = {
        {"split", &Scheduler::split},
        {"join", &Scheduler::join},
        {"reorder", &Scheduler::reorder},
        {"skew", &Scheduler::skew},
        {"fuse", &Scheduler::fuse},
        {"distribute", &Scheduler::distribute},
        {"peel", &Scheduler::peel},
        {"unroll", &Scheduler::unroll},
        {"split_reduction", &Scheduler::split_reduction},
        {"stage", &Scheduler::stage},
        {"precompute", &Scheduler::precompute},
        {"layout", &Scheduler::layout},
        {"parallelise", &Scheduler::map},
        {"vectorise", &Scheduler::map},
        {"map", &Scheduler::map},
    };
    step_ = &step;
    try {
      (this->*kVerbs.at(step.verb))();
    } catch (const Refusal& refusal) {
      throw schedule_error(step, refusal.obstacle, *dependences_);
    }
  }

  const std::string& name(size_t at = 0) const { return step_->names.at(at); }
  int64_t number(size_t at = 0) const { return step_->numbers.at(at); }

  void become(Function next) {
    dependences_.reset();
    function_ = std::move(next);
    dependences_.emplace(function_);
  }

  void tag(Op* op, int with) const {
    op->attrs.other = with;
    if (op->is(Kind::For)) mark_nest(op);
    if (!context_.remarks) return;
    context_.remarks->list.push_back({op->source, ir::Verdict::Rearranged, subject_of(context_, op),
                                      fmt::format("as the schedule says: {}", step_->text)});
  }

  Op* tagged(int with) const {
    Op* found = nullptr;
    walk(function_.body(), [&](Op* op) {
      if (!found && op->attrs.other == with) found = op;
    });
    return found;
  }

  Op* untag(int with) const {
    Op* op = tagged(with);
    if (op) op->attrs.other = 0;
    return op;
  }

  void each_of(const Ops& ops, const std::function<void(Op*)>& work) {
    for (Op* op : ops) tag(op, kPending);
    while (Op* op = untag(kPending)) work(op);
  }

  void each_loop(const std::function<void(Op*)>& work) { each_of(names_.loops(function_, name()), work); }

  // Calls `work` with a nest's innermost loop, which is tagged kCurrent, and how far out from it each named loop lies.
  void each_nest(const std::function<void(Op*, const std::vector<int>&)>& work) {
    std::vector<std::vector<int>> levels;
    for (const Ops& nest : names_.nests(function_, step_->names)) {
      Op* innermost = std::ranges::max(nest, {}, [](const Op* loop) { return loop->parent->depth; });
      tag(innermost, kFirstNest + static_cast<int>(levels.size()));
      std::vector<int>& own = levels.emplace_back();
      for (const Op* loop : nest) own.push_back(innermost->parent->depth - loop->parent->depth);
    }
    for (int at = 0; at < std::ssize(levels); ++at) {
      while (Op* innermost = tagged(kFirstNest + at)) {
        innermost->attrs.other = kCurrent;
        work(innermost, levels[at]);
        while (untag(kCurrent)) continue;
      }
    }
  }

  // A step leaves loops named after its first, with these endings.
  void rename(std::initializer_list<std::string_view> endings) {
    const std::string plain(plain_name(name()));
    names_.remove(plain);
    for (const std::string_view ending : endings) names_.add(plain + std::string(ending));
  }

  void split() {
    each_loop([&](Op* loop) { become(schedule::split(function_, loop, number(), has_moving_start(loop))); });
    rename({"_outer", "_inner"});
  }

  void peel() {
    each_loop([&](Op* loop) {
      loop->attrs.other = kCurrent;
      if (number(0) > 0) become(schedule::peel(function_, loop, number(0)));
      while (Op* part = untag(kCurrent)) {
        if (number(1) > 0 && part->attrs.text == plain_name(name()))
          become(schedule::peel(function_, part, -number(1)));
      }
    });
    rename({"", number(0) > 0 ? "_first" : "", number(1) > 0 ? "_last" : ""});
  }

  // Splits a loop by position, and returns its two parts. One that never runs has none.
  std::pair<Op*, Op*> split_in_two(Op* loop, int64_t size) {
    loop->attrs.other = kCurrent;
    become(schedule::split(function_, loop, size));
    Op* outer = untag(kCurrent);
    return {outer, untag(kCurrent)};
  }

  void unroll() {
    const bool whole = step_->numbers.empty();
    each_loop([&](Op* loop) {
      if (!whole) {
        const auto [outer, inner] = split_in_two(loop, number());
        if (!inner) return;
        outer->attrs.text = inner->attrs.text = plain_name(name());
        loop = inner;
      }
      require_none(unroll_obstacle(loop));
      become(schedule::unroll(function_, loop));
    });
    if (whole) rename({});
  }

  void split_reduction() {
    each_loop([&](Op* loop) {
      const auto [outer, inner] = split_in_two(loop, number());
      if (inner) become(keep_partial_results(*dependences_, outer, inner, name(1) == "inner" ? inner : outer));
    });
    rename({"_outer", "_inner"});
  }

  void require_order(int outer_level, int inner_level, size_t outer, size_t inner) const {
    if (outer_level < inner_level)
      throw Refusal(fmt::format("`{}` does not lie within `{}`", name(inner), name(outer)));
  }

  void skew() {
    each_nest([&](Op* loop, const std::vector<int>& levels) {
      require_order(levels[1], levels[0], 1, 0);
      become(schedule::skew(function_, loop, ancestor(loop, levels[1]), number()));
    });
  }

  void join() {
    each_nest([&](Op* inner, const std::vector<int>& levels) {
      require_order(levels[0], levels[1], 0, 1);
      require_none(join_obstacle(*dependences_, ancestor(inner, levels[0]), inner));
      become(schedule::join(function_, ancestor(inner, levels[0]), inner));
    });
    names_.remove(plain_name(name(1)));
    rename({fmt::format("_{}", plain_name(name(1)))});
  }

  void distribute_at(Op* loop, Op* second) {
    require_none(distribute_obstacle(*dependences_, loop, second));
    become(schedule::distribute(function_, loop, second));
  }

  // Gives the statements beside a loop, `level` out from the current one, copies of the loop around them.
  void isolate(int level) {
    Op* loop = ancestor(tagged(kCurrent), level);
    if (!loop->parent->owner->is(Kind::For)) {
      throw Refusal(fmt::format("a branch, a while loop or a tile loop lies around {}", quoted(loop)), loop->source);
    }
    if (const Ops& ops = loop->parent->ops; loop != ops.back()) {
      distribute_at(loop->parent->owner, *(std::ranges::find(ops, loop) + 1));
      loop = ancestor(tagged(kCurrent), level);
    }
    const Ops& ops = loop->parent->ops;
    const auto heavy = std::find_if_not(std::make_reverse_iterator(std::ranges::find(ops, loop)), ops.rend(), is_light);
    if (heavy != ops.rend()) distribute_at(loop->parent->owner, *heavy.base());
  }

  void reorder() {
    each_nest([&](Op*, const std::vector<int>& levels) {
      // The named loops take one another's places, and any between them stay.
      std::vector<int> places = levels;
      std::ranges::sort(places, std::greater());
      std::vector<int> order(places[0] + 1);
      std::iota(order.begin(), order.end(), 0);
      int innermost = places[0] + 1;
      int outermost = -1;
      for (size_t at = 0; at < levels.size(); ++at) {
        order[places[at]] = levels[at];
        if (places[at] == levels[at]) continue;
        innermost = places[at];
        outermost = std::max(outermost, places[at]);
      }
      if (outermost < 0) return;
      for (int level = innermost; level < outermost; ++level) isolate(level);
      Ops loops;
      for (int level = outermost; level >= innermost; --level)
        loops.push_back(ancestor(tagged(kCurrent), order[level]));
      require_none(reorder_obstacle(*dependences_, loops));
      become(schedule::reorder(function_, loops));
    });
  }

  void distribute() {
    const auto second_statement = [](const Op* loop) -> Op* {
      const Ops& ops = loop->body().ops;
      const auto end = std::ranges::find_if(ops, ends_statement);
      return end == ops.end() || std::all_of(end + 1, ops.end(), is_light) ? nullptr : *(end + 1);
    };
    const Ops loops = names_.loops(function_, name());
    if (std::ranges::none_of(loops, second_statement) && !names_.has_idle_loops(function_)) {
      throw Refusal("the loop holds only one statement", loops[0]->source);
    }
    each_of(loops, [&](Op* loop) {
      Op* second = second_statement(loop);
      if (!second) return;
      loop->attrs.other = kPending;
      distribute_at(loop, second);
      untag(kPending);  // The first part is one statement.
    });
  }

  void fuse() {
    Ops loops;
    for (const std::string& each : step_->names) {
      const Ops named = step_->names.size() == 1 ? names_.candidates(function_, each) : names_.loops(function_, each);
      loops.insert(loops.end(), named.begin(), named.end());
    }
    if (loops.size() < 2 && !names_.has_idle_loops(function_)) throw Refusal("there is only one such loop");
    for (Op* loop : loops) tag(loop, kPending);
    Op* first = untag(kPending);
    while (first) {
      first->attrs.text = plain_name(name());
      Op* second = untag(kPending);
      if (!second) break;
      require_none(fuse_obstacle(*dependences_, first, second));
      first->attrs.other = kCurrent;
      become(schedule::fuse(*dependences_, first, second));
      first = untag(kCurrent);
    }
    for (const std::string& each : step_->names) names_.remove(plain_name(each));
    rename({""});
  }

  // Empty only if they went with a loop that never runs.
  Ops arrays(std::string_view what) const {
    Ops found = arrays_named(function_, name());
    if (found.empty() && !(names_.has_idle_loops(function_) && is_in_source(context_, name()))) {
      throw Refusal(fmt::format("the kernel uses no {} `{}`. Its arrays are {}", what, name(), array_names(function_)));
    }
    return found;
  }

  void stage() {
    const Ops loops = names_.loops(function_, name(1));
    if (loops.empty()) arrays("array");  // Refuses a mistyped name all the same.
    bool used = false;
    each_of(loops, [&](Op* loop) {
      const Ops named = arrays("array");
      const auto array = std::ranges::find_if(named, [&](const Op* candidate) {
        return any_op(loop->body(), [&](const Op* op) { return is_access(op) && array_of(op) == candidate; });
      });
      used = used || array != named.end();
      if (array != named.end()) become(schedule::stage(*dependences_, *array, loop));
    });
    if (!used && !names_.has_idle_loops(function_)) {
      throw Refusal(fmt::format("`{}` is not used within `{}`", name(), name(1)), loops[0]->source);
    }
  }

  void layout() {
    each_of(arrays("array"),
            [&](Op* array) { become(lay_out(function_, array, std::span(step_->numbers).subspan(1), number())); });
  }

  Ops labels() const {
    Ops found;
    for (const Block* block : {&function_.prologue(), &function_.body()}) {
      walk(*block, [&](Op* op) {
        if (is_label(op) && op->attrs.text == name()) found.push_back(op);
      });
    }
    return found;
  }

  // A number that lies in no loop of the scope is computed once there as it is.
  void tabulate_in(const std::function<const Block&()>& scope) {
    while (true) {
      const Ops all = labels();
      const auto label =
          std::ranges::find_if(all, [&](const Op* op) { return op->parent != &scope() && inside(op, scope()); });
      if (label == all.end()) return;
      mark_nest((*label)->parent->owner);
      become(tabulate(*dependences_, *label, scope()));
    }
  }

  void precompute() {
    const bool at_loop = step_->names.size() > 1;
    if (labels().empty()) {
      const Ops named = arrays("array, and computes no number,");
      if (at_loop) return stage();
      return each_of(named, [&](Op* array) {
        std::vector<int64_t> order(shape_of(array).size());
        std::iota(order.begin(), order.end(), 0);
        become(lay_out(function_, array, order, 0));
      });
    }
    if (!at_loop) return tabulate_in([&]() -> const Block& { return function_.body(); });
    each_of(names_.loops(function_, name(1)), [&](Op* loop) {
      loop->attrs.other = kCurrent;
      tabulate_in([&]() -> const Block& { return tagged(kCurrent)->body(); });
      untag(kCurrent);
    });
  }

  void map() {
    const bool to_lanes = step_->verb == "vectorise" || (step_->verb == "map" && name(1) == "thread");
    const Flag flag = to_lanes ? kOnLanes : step_->verb == "map" ? kOnGroups : kOnThreads;
    each_loop([&](Op* loop) {
      map_loop(*dependences_, loop, flag, step_->numbers.empty() ? 0 : number(), step_->verb == "map");
    });
  }

  // A step takes a tile loop as a loop over its tiles, so their size is chosen first.
  void settle_named_tiles() {
    bool any = false;
    walk(function_.body(), [&](Op* op) {
      const auto names_it = [&](const ScheduleStep& step) {
        return std::ranges::count(step.names, op->attrs.text, plain_name) > 0;
      };
      if (!op->is(Kind::Tile) || std::ranges::none_of(context_.schedule, names_it)) return;
      mark_nest(op);
      any = true;
    });
    if (any) become(choose_tiles(function_, target_));
  }

  void remove_labels() {
    Editor e(function_);
    for (const Block* block : {&function_.prologue(), &function_.body()}) {
      walk(*block, [&](const Op* op) {
        if (is_label(op)) e.replace_value(op, [&e, op] { return e.map(op->operands[0]); });
      });
    }
    become(e.run());
  }

  static constexpr int kPending = -1;
  static constexpr int kCurrent = -2;
  static constexpr int kFirstNest = 1;

  const Context& context_;
  const Target& target_;
  Function function_;
  std::optional<Dependences> dependences_;
  LoopNames names_;
  const ScheduleStep* step_ = nullptr;
};

}  // namespace
}  // namespace schedule

ir::Function apply_schedule(const ir::Function& function, const Target& target) {
  return schedule::Scheduler(function, target).run();
}

}  // namespace tilery::transform
