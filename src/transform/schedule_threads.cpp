#include <algorithm>
#include <utility>

#include "analysis/varying.h"
#include "ir/choices.h"
#include "ir/remarks.h"
#include "transform/lane_choice.h"
#include "transform/lane_latency.h"
#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

// In work_of's units: about what it costs to wake the other threads, some microseconds.
constexpr int64_t kVectorWorkPerTask = 150'000;
constexpr int64_t kScalarWorkPerTask = 40'000;
constexpr int64_t kLongestPiece = 4096;

class ThreadScheduler : public Rewriter {
 public:
  ThreadScheduler(const Function& function, const Target& target) : Rewriter(function), target_(target) {}

 private:
  Op* rewrite(Op* old) override {
    if (!is_parallel_loop(old)) return copy(old);
    // What split_reductions left at this level is short, or is its last step.
    if (!threaded_ && !in_lanes_ && accumulators_of(old).empty()) return thread(old);
    const Attributes attrs = schedule_of(old);
    const bool outer = std::exchange(in_lanes_, in_lanes_ || attrs.mode == Mode::Lanes);
    const bool was_threaded = std::exchange(threaded_, true);
    Op* loop = copy(old, attrs);
    in_lanes_ = outer;
    threaded_ = was_threaded;
    return loop;
  }

  const char* obstacle_to_lanes(const Op* loop) const {
    if (in_lanes_) return "the lanes run across a loop around it";
    if (loop->attrs.count == 1 && !loop->flag(kOnLanes)) return "each iteration walks a run of memory of its own";
    if (!can_vectorise(loop))
      return "it holds a large local array or vector code, which leaves lanes to the loops in it";
    if (!wants_lanes(loop, lanes_for(loop, target_))) return "lanes pay better across the loops in it";
    return only_atomics(loop) && !loop->flag(kOnLanes) ? "most of its work is atomic, which goes lane by lane"
                                                       : nullptr;
  }

  // Lanes are not worth doubting in an innermost loop whose accesses are all blocks or broadcasts.
  const char* chosen_obstacle(const Op* loop) const {
    const char* obstacle = obstacle_to_lanes(loop);
    if (in_lanes_ || !can_vectorise(loop) || loop->flag(kOnLanes) || holds_mapped(loop, kOnLanes)) return obstacle;
    const analysis::Varying varying(loop);
    const bool doubtful =
        obstacle || any_op(loop->body(), [&](const Op* op) {
          return is_loop(op) || (is_memory_access(op) && std::abs(varying.stride(offset_of(op)).value_or(2)) > 1);
        });
    if (!doubtful || choose_whether(b, loop, "in_lanes", !obstacle, obstacle ? obstacle : "lanes pay best across it"))
      return nullptr;
    return obstacle ? obstacle : "the configuration gives it no lanes";
  }

  Attributes schedule_of(const Op* loop) {
    if (const char* obstacle = chosen_obstacle(loop)) {
      // Where an earlier pass asked for the lanes, that was only a wish.
      if (loop->flag(kOnLanes) && loop->flag(kScheduled) && !holds_mapped(loop, kOnLanes)) {
        throw UserError(ErrorKind::CompileError,
                        fmt::format("the schedule cannot put `{}` on lanes: {}. Choose a loop further in.",
                                    loop->attrs.text, obstacle),
                        loop->source);
      }
      remark(b, Verdict::Scalar, loop, "{}", obstacle);
      return {.mode = Mode::Serial};
    }
    int lanes = lanes_for(loop, target_);
    while (lanes > 2 && loop->operands[0]->range.high <= lanes / 2) lanes /= 2;
    if (loop->flag(kOnLanes) && loop->attrs.count > 0) {
      lanes = static_cast<int>(loop->attrs.count);
    } else {
      const bool doubled = target_.vector_registers >= 32 && lanes <= 16 &&
                           loop->operands[0]->range.high >= int64_t{4} * lanes && waits_on_latency(loop);
      lanes = static_cast<int>(choose(b, loop, "lanes", doubled ? 2 * lanes : lanes,
                                      doublings(std::max(2, lanes / 2), std::min(64, 2 * lanes)),
                                      doubled ? "two registers at a time overlap its long chain of operations"
                                              : "its widest elements fill a register"));
    }
    return {.flags = outgrows_cache(loop) ? kStreaming : 0, .count = lanes, .mode = Mode::Lanes};
  }

  // Atomics go lane by lane, so vectors pay only if there is other work.
  bool only_atomics(const Op* loop) const {
    const int handover = lanes_for(loop, target_) < 16 ? 8 : 0;  // Few lanes hardly repay the trip through memory.
    int64_t balance = 0;
    walk(loop->body(), [&](const Op* op) {
      balance += op->is(Kind::Atomic) || op->flag(kAtomic) ? -cost_in_turn(op) - handover : info(op->kind).cost;
    });
    return balance < 0;
  }

  // Whether the statement around the loop fills an array that is too large to stay in the cache for its next reader.
  bool outgrows_cache(const Op* loop) {
    if (!root_) return false;
    int64_t bytes = 0;
    Op* offset = nullptr;
    for (const Op* op : loop->body().ops) {
      if (op->is(Kind::Store) && is_memory_access(op) && !inside(array_of(op), root_->body())) {
        const auto reads_it = [&](const Op* other) {
          return other->has(kReads) && may_alias(array_of(other), array_of(op));
        };
        if (any_op(root_->body(), reads_it)) return false;
        bytes += bytes_of(array_of(op)->dtype());
        offset = offset_of(op);
      }
    }
    Op* length = offset ? upper_bound(*this, loop->operands[0], 0) : nullptr;
    if (!length) return false;
    const int64_t shortest = 512 / bytes;  // In shorter runs, the partial cache lines at the ends dominate.
    Op* total = b.index(bytes);
    for (const Op* around = loop; around != root_->parent->owner; around = around->parent->owner) {
      if (around->is(Kind::If)) continue;
      const bool advances = around->is(Kind::For) && depends_on(offset, around->body().args[0]);
      Op* extent = advances ? upper_bound(*this, around->operands[0], 0) : b.index(1);
      if (!extent) return false;
      total = b.mul(total, extent);
    }
    return holds(b, b.both(b.le(b.index(shortest), length), b.lt(b.index(target_.l3_bytes / 2), total)));
  }

  // How many pieces of this much work make a task. A loop with fewer than two tasks runs on the calling thread.
  Op* grain_of(const Op* root, Op* work, bool vectors) {
    const bool contends = any_op(root->body(), [](const Op* op) { return op->is(Kind::Atomic) || op->flag(kAtomic); });
    if (contends && !choose_whether(b, root, "threads", true, "its atomics are taken to meet seldom", Rounding::Same))
      return b.index(std::numeric_limits<int64_t>::max());
    const int64_t usual = vectors ? kVectorWorkPerTask : kScalarWorkPerTask;
    const int64_t per_task =
        choose(b, root, "task_work", usual, {usual / 16, usual / 4, usual * 4, usual * 16, usual * 64},
               "less would not pay for waking a thread", Rounding::Same);
    return b.ceil_div(b.index(per_task), work);
  }

  Op* thread(Op* root) {
    const Nest nest(root);
    root_ = root;
    for (const Op* loop : nest.loops) remark(b, Verdict::Parallel, loop, "shared among the CPU's threads");
    const Op* innermost = nest.innermost();
    const Attributes attrs = schedule_of(innermost);
    const bool straight = !any_op(nest.body(), is_loop);
    const bool lanes = attrs.mode == Mode::Lanes;
    const bool vectors = lanes || any_op(nest.body(), is_parallel_loop);
    const int depth = root->parent->depth;
    Op* work = work_of(*this, nest.body(), depth);
    // A piece is long enough to hide the division that finds it, and short enough to leave many.
    int64_t length = lanes ? 4 * attrs.count : 1;
    while (lanes && straight && length < kLongestPiece && length * work->range.high < kScalarWorkPerTask) length *= 2;
    const Pieces pieces(*this, nest, length);
    work = b.mul(work, b.max(b.min(map(innermost->operands[0]), b.index(length)), b.index(1)));
    Op* grain = root->flag(kOnThreads | kOnGroups) ? b.index(1) : grain_of(root, work, vectors);

    const Ops range = b.begin(Kind::Tasks, {}, {pieces.count(), grain})->body().args;
    threaded_ = true;
    in_lanes_ = lanes;
    b.loop(b.sub(range[1], range[0]), Mode::Serial,
           [&](Op* i) { pieces.run(b.assume(b.add(range[0], i), range[0]->range), attrs); });
    threaded_ = in_lanes_ = false;
    root_ = nullptr;
    return b.end();
  }

  const Target& target_;
  const Op* root_ = nullptr;
  bool threaded_ = false;
  bool in_lanes_ = false;
};

}  // namespace

Function schedule_threads(const Function& function, const Target& target) {
  return ThreadScheduler(function, target).run();
}

}  // namespace tilery::transform
