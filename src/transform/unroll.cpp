#include <algorithm>
#include <unordered_set>
#include <utility>

#include "analysis/varying.h"
#include "ir/choices.h"
#include "ir/remarks.h"
#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

constexpr int64_t kMostUnrolledOps = 4096;
constexpr int64_t kShortestRow = 8;

bool is_short(const Op* loop) { return loop->is(Kind::For) && loop->operands[0]->range.high <= kSmallExtent; }

int64_t unrolled_size(const Block& block) {
  int64_t size = 0;
  for (const Op* op : block.ops) {
    const int64_t copies = is_short(op) ? std::max<int64_t>(op->operands[0]->range.high, 0) : 1;
    for (const Block* region : op->regions) size += copies * unrolled_size(*region);
    size = std::min(size + 1, kMostUnrolledOps + 1);
  }
  return size;
}

bool only_array_loops_around(const Op* op) {
  for (const Block* block = op->parent; block->owner; block = block->outer) {
    if (is_loop(block->owner) && block->owner->attrs.mode != Mode::Array) return false;
  }
  return true;
}

// Whether it is an axis of a whole-array statement, with no loop beside it.
bool fills_a_nest(const Op* loop) {
  return loop->attrs.mode == Mode::Array && accumulators_of(loop).empty() && only_array_loops_around(loop) &&
         std::ranges::count_if(loop->parent->ops, is_loop) == 1;
}

bool is_axis_of_a_launch(const Op* loop) {
  if (loop->attrs.mode != Mode::Array) return false;
  return reached_by_host(loop) ||
         (std::ranges::count_if(loop->parent->ops, is_loop) == 1 && is_axis_of_a_launch(loop->parent->owner));
}

bool worth_unrolling(const Op* loop, int64_t extent) {
  if (mapping_of(loop) != 0) return false;
  if (extent > kSmallExtent || extent * unrolled_size(loop->body()) > kMostUnrolledOps) return false;
  const bool has_long_loop = any_op(loop->body(), [](const Op* op) { return is_loop(op) && !is_short(op); });
  if (any_op(loop->body(), [](const Op* op) { return op->type.lanes > 1 || op->is(Kind::Launch); })) return false;
  if (loop->attrs.mode != Mode::Array) return !has_long_loop;
  // The copies of a long inner reduction can be merged, but not those of a long nest.
  if (has_long_loop &&
      any_op(loop->body(), [](const Op* op) { return is_loop(op) && !is_short(op) && accumulators_of(op).empty(); }))
    return false;
  // A row that fills vectors is better left to them.
  return extent % 8 != 0 || !fills_a_nest(loop);
}

// Unrolling leaves the lanes to the loop around, which would have to gather rows that lie far apart.
bool is_distant_row(const Op* loop, int64_t extent) {
  const Op* around = loop->parent->owner;
  if (loop->attrs.mode != Mode::Array || extent < kShortestRow || !around || !is_parallel_loop(around) ||
      !only_array_loops_around(loop) || std::ranges::count_if(loop->parent->ops, is_loop) > 1)
    return false;
  const analysis::Varying along(loop);
  const analysis::Varying across(around);
  bool distant = false;
  for (const Op* op : loop->body().ops) {
    if (!op->regions.empty()) return false;
    if (!is_memory_access(op)) continue;
    const int64_t stride = along.stride(offset_of(op)).value_or(-1);
    if (stride < 0 || stride > 1 || in_loop(array_of(op))) return false;
    distant |= stride == 1 && std::abs(across.stride(offset_of(op)).value_or(kSmallArray + 1)) > kSmallArray;
  }
  return distant;
}

class Unroller : public Rewriter {
 public:
  Unroller(const Function& function, const Target& target) : Rewriter(function), target_(target) {
    walk(function.body(), [&](const Op* op) {
      if (!is_memory_access(op) || !op->parent->owner || !is_short(op->parent->owner)) return;
      const Op* array = array_of(op);
      if (array->is(Kind::Alloc) && in_loop(array) && array->operands[0]->range.high <= kSmallArray)
        small_matrices_.insert(array);
    });
  }

 private:
  // A loop whose short axes were merged must not be all that keeps a matrix out of registers.
  bool walks_small_matrix(const Op* loop, int64_t extent) const {
    if (loop->attrs.mode != Mode::Array || extent > kSmallArray ||
        extent * unrolled_size(loop->body()) > kMostUnrolledOps)
      return false;
    return !any_op(loop->body(), [](const Op* op) { return !op->regions.empty() || op->type.lanes > 1; }) &&
           any_op(loop->body(),
                  [&](const Op* op) { return is_memory_access(op) && small_matrices_.contains(array_of(op)); });
  }

  Op* rewrite(Op* old) override {
    if (old->is(Kind::Launch) || scheduled_) {
      const bool outer = std::exchange(scheduled_, true);
      Op* launch = copy(old);
      scheduled_ = outer;
      return launch;
    }
    const std::optional<int64_t> extent = old->is(Kind::For) ? constant_of(map(old->operands[0])) : std::nullopt;
    if (!extent || !(worth_unrolling(old, *extent) || (*extent > kSmallExtent && walks_small_matrix(old, *extent))))
      return copy(old);
    if (old->flag(kForTeam)) return copy(old);  // Unrolled, every thread would do all of it.
    // Neighbouring threads, or masked lanes, should take the columns of a long reduction.
    const auto is_long_loop = [](const Op* op) { return is_loop(op) && !is_short(op); };
    if (*extent >= kShortestRow && any_op(old->body(), is_long_loop) &&
        (target_.is_device() ? is_axis_of_a_launch(old) : target_.smallest_masked_bytes == 1 && fills_a_nest(old)))
      return copy(old);
    if (target_.smallest_masked_bytes > 0 && is_distant_row(old, *extent) &&
        !choose_whether(b, old, "unroll_row", false, "lanes across these rows would have to gather them"))
      return copy(old);
    remark(b, Verdict::Rearranged, old, "unrolled {} times", *extent);
    for (int64_t i = 0; i < *extent; ++i) inline_block(old->body(), {b.index(i)});
    return nullptr;
  }

  const Target& target_;
  std::unordered_set<const Op*> small_matrices_;  // Local arrays that short loops take element by element.
  bool scheduled_ = false;
};

}  // namespace

Function unroll_small_loops(const Function& function, const Target& target) { return Unroller(function, target).run(); }

}  // namespace tilery::transform
