#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "analysis/collisions.h"
#include "analysis/dependences.h"
#include "ir/remarks.h"
#include "transform/loops.h"
#include "transform/passes.h"
#include "transform/race_error.h"

namespace tilery::transform {
namespace {

using ir::Kind;
using ir::Mode;
using ir::Op;
using ir::Ops;
using ir::Verdict;

// Whether two accesses may share an element as long as both are atomic.
bool commute(const Op* first, const Op* second) {
  if (array_of(first)->dtype() != array_of(second)->dtype()) return false;
  if (first->is(Kind::Atomic) && second->is(Kind::Atomic)) return true;
  return analysis::accumulate_alike(first, second);
}

bool touch_alike(const Op* first, const Op* second) {
  return first->kind == second->kind && first->attrs.combiner == second->attrs.combiner &&
         first->parent == second->parent && array_of(first) == array_of(second) &&
         std::ranges::equal(subscripts_of(first), subscripts_of(second));
}

// The accesses in a loop to what outlives one iteration.
Ops shared_accesses(const Op* loop) {
  Ops accesses;
  walk(loop->body(), [&](Op* op) {
    if (is_access(op) && array_of(op)->type.form == ir::Form::Buffer && !inside(array_of(op), loop->body())) {
      accesses.push_back(op);
    }
  });
  return accesses;
}

// Each pair of accesses that is not plainly apart, a write first. One that settles the loop without isl leads.
std::vector<Race> suspects(const Op* loop) {
  const Ops accesses = shared_accesses(loop);
  std::vector<Race> pairs;
  for (size_t i = 0; i < accesses.size(); ++i) {
    const Op* write = accesses[i];
    for (size_t j = 0; write->has(ir::kWrites) && j < accesses.size(); ++j) {
      const Op* other = accesses[j];
      if ((j < i && other->has(ir::kWrites)) || !may_alias(array_of(write), array_of(other))) continue;
      if (analysis::overlap_anywhere(write, other) || !analysis::plainly_apart(write, other, loop)) {
        pairs.push_back({loop, write, other});
      }
    }
  }
  const auto plain = std::ranges::find_if(
      pairs, [](const Race& race) { return race.is_regardless_of_subscripts() && !commute(race.write, race.other); });
  if (plain != pairs.end()) std::iter_swap(pairs.begin(), plain);
  return pairs;
}

// The one iteration in which `moving` can meet `fixed`, if some subscript counts along with the loop in the first and
// does not change in the second: a[i] meets a[k] only where i = k.
std::optional<ir::Linear> only_meeting(const Op* loop, const Op* moving, const Op* fixed) {
  Op* index = loop->body().args[0];
  for (size_t axis = 0; axis < subscripts_of(moving).size(); ++axis) {
    ir::Linear at = linear_form(subscripts_of(fixed)[axis]);
    const auto changes = [&](const ir::Linear::Term& term) { return inside(term.atom, loop->body()); };
    if (std::ranges::any_of(at.terms, changes)) continue;
    at.add(linear_form(subscripts_of(moving)[axis]), -1).add({{{index, 1}}});
    if (std::ranges::none_of(at.terms, changes)) return at;
  }
  return std::nullopt;
}

// Subscripts that are still checked come from data, and each that may wrap doubles the cases for isl. Where the answer
// bears only on speed, it is not worth asking about several of them.
bool is_placed_by_data(const Op* access) {
  const auto wraps = [](const Op* subscript) { return subscript->is(Kind::Subscript) && subscript->flag(ir::kWraps); };
  return std::ranges::count_if(subscripts_of(access), wraps) > 1;
}

class RaceResolver : public ir::Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Op* rewrite(Op* old) override {
    ir::Attributes attrs = old->attrs;
    if (atomic_.contains(old)) {
      remark(b, Verdict::Parallel, old, "atomic, since iterations may share an element");
      attrs.flags |= ir::kAtomic;
    }
    if (old->is(Kind::While)) remark(b, Verdict::Sequential, old, "each iteration decides whether there is another");
    if (old->is(Kind::For) || old->is(Kind::Tile)) attrs.mode = mode_of(old);
    if (!pivots_.contains(old)) return copy(old, std::move(attrs));
    run_around_pivot(old, attrs);
    return nullptr;
  }

  // The iterations before the pivot, then the pivot, then the rest: each part is parallel.
  void run_around_pivot(const Op* loop, const ir::Attributes& attrs) {
    remark(b, Verdict::Rearranged, loop, "cut in three at the one iteration that the others depend on");
    Op* pivot = map(pivots_.at(loop));
    Op* extent = b.max(map(loop->operands[0]), b.index(0));
    const auto clamped = [&](Op* index) { return b.min(b.max(index, b.index(0)), extent); };
    const auto start_of = [&](Op* part) {
      return b.select(b.eq(part, b.index(0)), b.index(0),
                      b.select(b.eq(part, b.index(3)), extent, clamped(b.add(b.add(pivot, part), -1))));
    };
    b.loop(b.index(3), Mode::Serial, [&](Op* part) {
      const Op* parallel = b.begin(Kind::For, {}, {b.sub(start_of(b.add(part, 1)), start_of(part))}, attrs);
      inline_block(loop->body(), {b.add(start_of(part), parallel->body().args[0])});
      b.end();
    });
  }

  analysis::AccessMaps& maps() {
    if (!maps_) maps_.emplace(old_function);
    return *maps_;
  }

  analysis::AccessMaps& example() {
    if (!example_) example_.emplace(old_function, analysis::Invariants::Example);
    return *example_;
  }

  analysis::Event collision(const Race& race) { return analysis::collision(maps(), race.write, race.other, race.loop); }

  bool order_shows(const Op* access) const { return !b.context().reorder && is_float(array_of(access)->dtype()); }

  Mode mode_of(const Op* loop) {
    const Mode mode = loop->attrs.mode;
    if (mapping_of(loop) == 0 && holds_mapped(loop, ir::kOnThreads | ir::kOnGroups)) {
      remark(b, Verdict::Sequential, loop, "the schedule gives the threads to a loop in it");
      return Mode::Serial;
    }
    if (mode == Mode::Grid || mode == Mode::Independent) return make_parallel(loop);
    if (loop->is(Kind::For) && loop->attrs.count == 1 && !loop->flag(ir::kOnLanes))
      return mode;  // See frontend/rows.h.
    return mode == Mode::Serial && loop->is(Kind::For) && is_same_in_any_order(loop) ? Mode::Parallel : mode;
  }

  bool is_same_in_any_order(const Op* loop) {
    if (any_op(loop->body(), [](const Op* op) { return op->has(ir::kEffect) && !op->is(Kind::While); })) {
      remark(b, Verdict::Sequential, loop, "the order of its atomics may show");
      return false;
    }
    const std::vector<Race> races = suspects(loop);
    std::optional<ir::Linear> pivot;
    const auto held = std::ranges::find_if_not(races, [&](const Race& race) {
      if (array_of(race.write)->is(Kind::Var)) return commute(race.write, race.other) && !order_shows(race.write);
      if (race.is_regardless_of_subscripts()) return false;
      if (is_small(loop->operands[0]) && is_placed_by_data(race.write)) return false;
      if (collision(race).impossible()) return true;
      if (!b.context().schedule.empty()) return false;  // Its steps name the loops as they are written.
      std::optional<ir::Linear> only = only_meeting(loop, race.write, race.other);
      if (!only) only = only_meeting(loop, race.other, race.write);
      if (!pivot) pivot = only;
      return only && only == pivot && loop->operands[0]->range.high > kSmallExtent;
    });
    if (held == races.end()) {
      if (pivot) pivots_[loop] = *pivot;
      remark(b, Verdict::Proven, loop, "its iterations may run in any order{}", pivot ? ", on each side of one" : "");
      return true;
    }
    if (listening(b)) remark(b, Verdict::Sequential, loop, "{}", dependence(*held, b.context(), example()));
    return false;
  }

  Mode make_parallel(const Op* loop) {
    std::vector<Race> harmless;
    std::vector<Race> accumulations;
    for (const Race& race : suspects(loop)) {
      if (commute(race.write, race.other)) {
        if (race.is_regardless_of_subscripts() || is_placed_by_data(race.write) || !collision(race).impossible())
          accumulations.push_back(race);
        continue;
      }
      const auto is_alike = [&](const Race& seen) {
        return touch_alike(seen.write, race.write) && touch_alike(seen.other, race.other);
      };
      if (std::ranges::any_of(harmless, is_alike)) continue;
      if (must_refuse(race)) throw race_error(clearest(race), b.context(), example());
      harmless.push_back(race);
    }
    if (std::ranges::any_of(accumulations, [&](const Race& race) { return order_shows(race.write); })) {
      remark(b, Verdict::Sequential, loop, "reorder=False fixes the order of its floating-point accumulations");
      return Mode::Serial;
    }
    for (const Race& race : accumulations) {
      for (const Op* access : {race.write, race.other}) {
        if (access->is(Kind::Update) && !array_of(access)->is(Kind::Var)) atomic_.insert(access);
      }
    }
    remark(b, Verdict::Proven, loop, "{}",
           loop->attrs.mode == Mode::Grid ? "free of races" : "free of races, given independent=True");
    return Mode::Parallel;
  }

  // A race of the same loop that this call proves, if there is one.
  Race clearest(const Race& found) {
    if (found.is_regardless_of_subscripts()) return found;
    for (const Race& race : suspects(found.loop)) {
      if (!commute(race.write, race.other) && is_proven(race)) return race;
    }
    return found;
  }

  bool is_proven(const Race& race) {
    return analysis::find_witness(example(), race.write, race.other, race.loop, {}).has_value();
  }

  bool must_refuse(const Race& race) {
    if (array_of(race.write)->is(Kind::Var) || analysis::overlap_anywhere(race.write, race.other)) return true;
    if (race.loop->attrs.mode == Mode::Grid) return collision(race).decide(*this, /*blame_idle_calls=*/false);
    if (analysis::depends_on_unknowns(example(), race.write, race.other)) return false;
    // Exactly, or a call with a single iteration would leave a variant that serves the calls that do collide.
    return collision(race).decide_exactly(*this) && is_proven(race);
  }

  std::optional<analysis::AccessMaps> maps_;
  std::optional<analysis::AccessMaps> example_;
  std::unordered_set<const Op*> atomic_;
  std::unordered_map<const Op*, ir::Linear> pivots_;  // Of loops whose every conflict involves one iteration.
};

}  // namespace

ir::Function resolve_races(const ir::Function& function, const Target& /*target*/) {
  return RaceResolver(function).run();
}

}  // namespace tilery::transform
