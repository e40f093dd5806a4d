// The automatic schedule for loops that the user wrote, from the same primitives as the user's own.
#include <algorithm>

#include "ir/choices.h"
#include "ir/remarks.h"
#include "transform/loops.h"
#include "transform/passes.h"
#include "transform/schedule/primitives.h"

namespace tilery::transform {

using namespace ir;

namespace {

constexpr int kMostRearrangements = 16;  // Each rewrites the whole function.
constexpr int64_t kRowsInAWave = 8;

Ops loops_of(const Function& function) {
  Ops loops;
  walk(function.body(), [&](Op* op) {
    if (op->is(Kind::For)) loops.push_back(op);
  });
  return loops;
}

// The loop and the long innermost one that it directly holds, if the user has left both alone.
Ops last_two(Op* loop) {
  Ops nest = schedule::perfect_nest(loop);
  const auto is_long_loop = [](const Op* op) {
    return op->is(Kind::While) || op->is(Kind::Tile) || (op->is(Kind::For) && !is_small(op->operands[0]));
  };
  if (nest.size() < 2 || loop->flag(kScheduled) || !is_long_loop(nest[0]) || !is_long_loop(nest[1]) ||
      any_op(nest[1]->body(), is_long_loop))
    return {};
  nest.resize(2);
  return nest;
}

// How many accesses jump through memory from one iteration of `loop` to the next; writes count double.
int jumps(const Op* loop, const Block& body) {
  int count = 0;
  walk(body, [&](const Op* op) {
    if (!is_memory_access(op)) return;
    const Op* array = array_of(op);
    const std::span<Op* const> subscripts = subscripts_of(op);
    bool far = false;
    for (size_t axis = 0; axis < subscripts.size(); ++axis) {
      const bool near =
          array->is(Kind::Tensor) ? axis + 1 == subscripts.size() : strides_of(array)[axis]->is(Kind::Const);
      far |= !near && depends_on(subscripts[axis], loop->body().args[0]);
    }
    if (far) count += op->has(kWrites) ? 2 : 1;
  });
  return count;
}

class LoopArranger {
 public:
  LoopArranger(const Function& function, const Target& target) : target_(target), function_(Rewriter(function).run()) {}

  Function run() {
    bool changed = sweep(&LoopArranger::interchange);
    if (changed) function_ = resolve_races(function_, target_);
    changed = sweep(&LoopArranger::run_in_waves);
    // A CPU overlaps the chains of a wave by itself; lanes would need gathers.
    return changed && target_.is_device() ? resolve_races(function_, target_) : std::move(function_);
  }

 private:
  using Step = std::optional<Function> (LoopArranger::*)(const Ops& nest, size_t number);

  bool sweep(Step step) {
    const int before = rearrangements_;
    Ops loops = loops_of(function_);
    for (size_t number = 0; number < loops.size() && rearrangements_ < kMostRearrangements; ++number) {
      const Ops nest = last_two(loops[number]);
      if (nest.empty()) continue;
      const Tentative attempt(*function_.context);
      std::optional<Function> result = (this->*step)(nest, number);
      if (!result) {
        attempt.retract();
        continue;
      }
      function_ = std::move(*result);
      loops = loops_of(function_);
      ++number;
      ++rearrangements_;
    }
    return rearrangements_ != before;
  }

  static std::optional<Function> swapped(const Function& function, const Ops& nest) {
    analysis::Dependences dependences(function);
    const Ops order{nest[1], nest[0]};
    if (schedule::reorder_obstacle(dependences, order)) return std::nullopt;
    return schedule::reorder(function, order);
  }

  std::optional<Function> interchange(const Ops& nest, size_t /*number*/) {
    const bool outer_parallel = is_parallel(nest[0]->attrs.mode);
    const bool inner_parallel = is_parallel(nest[1]->attrs.mode);
    bool wanted = jumps(nest[0], nest[1]->body()) < jumps(nest[1], nest[1]->body());
    // On a device, a parallel loop outside a sequential one is a single launch rather than one per iteration.
    if (target_.is_device() && outer_parallel != inner_parallel) {
      analysis::Dependences dependences(function_);
      wanted = inner_parallel && reached_by_host(nest[0]) &&
               std::ranges::all_of(dependences.carried_by(nest[0]), [&](const analysis::Dependence& each) {
                 const Range distance = inside(each.earlier, nest[1]->body()) && inside(each.later, nest[1]->body())
                                            ? dependences.distance(each, nest[1])
                                            : Range{};
                 return distance.low == 0 && distance.high == 0;
               });
    }
    // The sweep retracts these two remarks if the dependences refuse.
    remark(*function_.context, Verdict::Rearranged, nest[1], "interchanged with the loop around it");
    std::optional<Function> result = wanted ? swapped(function_, nest) : std::nullopt;
    if (wanted && !result) return std::nullopt;
    const char* reason =
        wanted ? "the other order suits the target better" : "the other order jumps no less through memory";
    if (choose(*function_.context, nest[1], "interchange", wanted ? 1 : 0, {0, 1}, reason) == 0) return std::nullopt;
    return wanted ? std::move(result) : swapped(function_, nest);
  }

  // Where each element depends on its neighbours in both directions, those along a diagonal do not depend on each
  // other.
  std::optional<Function> run_in_waves(const Ops& nest, size_t number) {
    const auto carries_variable = [&](const Op* op) {
      return op->has(kWrites) && array_of(op)->is(Kind::Var) && !inside(array_of(op), nest[1]->body());
    };
    // A CPU predicts the branches along a row far better than those of several rows in turn.
    const auto branches = [](const Op* op) { return op->is(Kind::If); };
    if (!target_.is_device() && any_op(nest[1]->body(), branches)) return std::nullopt;
    if (is_parallel(nest[0]->attrs.mode) || is_parallel(nest[1]->attrs.mode) ||
        any_op(nest[0]->body(), carries_variable) || !nest[1]->operands[0]->invariant() || !reached_by_host(nest[0]) ||
        any_has(nest[0]->body(), kFails | kEffect)) {
      return std::nullopt;
    }
    remark(*function_.context, Verdict::Rearranged, nest[1],
           "skewed to run in diagonal waves with the loop around it, which now runs along a wave");
    const Function banded =
        target_.is_device() ? Rewriter(function_).run() : schedule::split(function_, nest[0], rows_in_a_wave(nest[0]));
    const size_t at = number + (target_.is_device() ? 0 : 1);
    for (const int64_t lag : {1, 2}) {
      const Ops loops = loops_of(banded);
      const Function skewed = schedule::skew(banded, loops[at + 1], loops[at], lag);
      const Ops skewed_loops = loops_of(skewed);
      if (std::optional<Function> waves = swapped(skewed, {skewed_loops[at], skewed_loops[at + 1]})) return waves;
    }
    return std::nullopt;
  }

  int64_t rows_in_a_wave(const Op* rows) const {
    return choose(*function_.context, rows, "wave_rows", kRowsInAWave, {2, 4, 16},
                  "enough independent chains to hide the latency of one");
  }

  const Target& target_;
  Function function_;
  int rearrangements_ = 0;
};

}  // namespace

Function arrange_loops(const Function& function, const Target& target) { return LoopArranger(function, target).run(); }

}  // namespace tilery::transform
