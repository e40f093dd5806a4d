#include <algorithm>
#include <unordered_map>
#include <utility>

#include "ir/fold.h"
#include "ir/remarks.h"
#include "transform/lane_choice.h"
#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

// No choice here depends on the number of threads, so neither does the order of a sum.
constexpr int kLanes = 16;
constexpr int64_t kStraightPiece = 16384;
constexpr int64_t kFewIterations = 8;
constexpr int64_t kLongIteration = 1 << 20;

class ReductionSplitter : public Rewriter {
 public:
  ReductionSplitter(const Function& function, const Target& target) : Rewriter(function), target_(target) {}

 private:
  using Accumulators = std::vector<Accumulator>;

  Op* rewrite(Op* old) override {
    if (old->is(Kind::Update) && partial_sums_.contains(array_of(old))) {
      b.update(old->attrs.combiner, partial_sums_.at(array_of(old)), map(stored_value(old)));
      return nullptr;
    }
    if (old == replaced_) {
      replacement_();
      return nullptr;
    }
    if (!on_host_ || !(is_parallel_loop(old) || old->is(Kind::Launch))) return copy(old);
    if (is_parallel_loop(old) && has_few_long_iterations(old)) {
      remark(b, Verdict::Sequential, old, "it has few iterations, so the loops in it get the threads");
      return copy(old, {.mode = Mode::Serial});
    }
    on_host_ = false;
    if (old->is(Kind::Launch) || !(split_whole(old) || split_columns(old))) copy(old);
    on_host_ = true;
    return nullptr;
  }

  bool has_few_long_iterations(Op* loop) {
    const Nest nest(loop);
    if (mapping_of(loop) != 0 || !can_vectorise(loop) || wants_lanes(nest.innermost(), kLanes)) return false;
    Op* iterations = b.product(map(nest.extents()));
    return holds(b, b.both(b.lt(iterations, b.index(kFewIterations)),
                           b.lt(b.index(kLongIteration), work_of(*this, nest.body(), 0))));
  }

  Ops allocate_partials(const Accumulators& accumulators, Op* count) {
    Ops partials;
    for (const Accumulator& sum : accumulators) partials.push_back(b.alloc(sum.var->dtype(), {count}));
    return partials;
  }

  // Sends the updates that `body` copies to fresh variables, and stores those at `offset`.
  void reduce_into(const Accumulators& accumulators, const Ops& partials, Op* offset,
                   const std::function<void()>& body) {
    for (const auto& [var, combiner] : accumulators)
      partial_sums_[var] = b.var_holding(b.constant(identity(combiner, var->dtype())));
    body();
    for (size_t i = 0; i < partials.size(); ++i)
      b.store(partials[i], b.load(partial_sums_.at(accumulators[i].var)), {offset});
    partial_sums_.clear();
  }

  void combine(const Accumulators& accumulators, const Ops& partials, Op* count, Op* stride, Op* offset) {
    b.loop(count, Mode::Array, [&](Op* piece) {
      for (size_t i = 0; i < partials.size(); ++i) {
        b.update(accumulators[i].combiner, map(accumulators[i].var),
                 b.load(partials[i], {b.add(b.mul(piece, stride), offset)}));
      }
    });
  }

  // A loop that reduces into variables of the host's.
  bool split_whole(Op* loop) {
    const Accumulators accumulators = accumulators_of(loop);
    if (accumulators.empty()) return false;
    const Nest nest(loop);
    const int64_t length = loop->flag(kOnGroups)                                             ? 1
                           : !any_op(nest.body(), is_loop)                                   ? kStraightPiece
                           : !wants_lanes(nest.innermost(), kLanes) && !loop->flag(kOnLanes) ? 1
                           : target_.is_device()                                             ? 256
                                                                                             : 64;
    const int threads = loop->attrs.flags & (kOnThreads | kOnGroups);
    Ops bounds;
    for (Op* extent : nest.extents()) bounds.push_back(upper_bound(*this, extent, 0));
    if (threads == 0 && std::ranges::count(bounds, nullptr) == 0 && holds(b, b.le(b.product(bounds), b.index(length))))
      return false;
    remark(b, Verdict::Rearranged, loop, "pieces of {} are reduced apart, then combined in a fixed order", length);
    const Pieces pieces(*this, nest, length);
    const Ops partials = allocate_partials(accumulators, pieces.count());
    // The pieces take over the threads that a schedule gave the loop, and its lanes stay with each piece.
    Attributes within = loop->flag(kScheduled) ? nest.innermost()->attrs : Attributes{.mode = Mode::Parallel};
    within.flags &= ~threads;
    const Attributes across{.flags = threads | (within.flags & kScheduled), .mode = Mode::Parallel};
    Op* piece = b.begin(Kind::For, {}, {pieces.count()}, across)->body().args[0];
    reduce_into(accumulators, partials, piece, [&] { pieces.run(piece, within); });
    b.end();
    combine(accumulators, partials, pieces.count(), b.index(1), b.index(0));
    return true;
  }

  // The reduction in a body that only sets variables up before it, if the reduction writes nothing else.
  static Op* lone_reduction(const Block& body) {
    const auto sets_up = [&](const Op* op) {
      return is_light(op) || op->is(Kind::Var) ||
             (op->is(Kind::Store) && array_of(op)->is(Kind::Var) && inside(array_of(op), body));
    };
    const auto found = std::ranges::find_if_not(body.ops, sets_up);
    if (found == body.ops.end() || !is_parallel_loop(*found) || !(*found)->operands[0]->invariant()) return nullptr;
    return any_op((*found)->body(), [](const Op* op) { return op->has(kWrites) && !array_of(op)->is(Kind::Var); })
               ? nullptr
               : *found;
  }

  // A nest with lanes across its results, each of which is a long reduction: bands of rows are reduced apart, which
  // gives more parallelism and reads memory in order.
  bool split_columns(Op* loop) {
    const Nest nest(loop);
    Op* reduction = lone_reduction(nest.body());
    if (!reduction || loop->flag(kScheduled) || !accumulators_of(loop).empty() ||
        !wants_lanes(nest.innermost(), kLanes))
      return false;
    const Accumulators accumulators = accumulators_of(reduction);
    const Ops extents = map(nest.extents());
    Op* results = b.product(extents);
    Op* rows = map(reduction->operands[0]);
    if (accumulators.empty() || !results->invariant()) return false;
    Op* band = band_height(nest, reduction, results);
    if (!band || !b.decide(b.lt(b.mul(band, 2), rows))) return false;

    remark(b, Verdict::Tiled, reduction, "bands are reduced apart, then combined in a fixed order");
    Op* bands = b.ceil_div(rows, band);
    const Ops partials = allocate_partials(accumulators, b.mul(bands, results));
    const auto each_result = [&](const std::function<void(Op*)>& instead) {
      b.loops(extents, Mode::Array, [&](const Ops& indices) {
        Op* result = b.index(0);
        for (size_t axis = 0; axis < indices.size(); ++axis)
          result = b.add(b.mul(result, extents[axis]), indices[axis]);
        replaced_ = reduction;
        replacement_ = [&] { instead(result); };
        nest.enter(*this, indices);
        start_block(nest.body(), {indices.back()});
        for (Op* op : nest.body().ops) {
          if (!op->has(kPure) && replaced_) emit(op);
        }
      });
    };
    b.loop(bands, Mode::Array, [&](Op* piece) {
      each_result([&](Op* result) {
        Op* first = b.mul(piece, band);
        reduce_into(accumulators, partials, b.add(b.mul(piece, results), result), [&] {
          b.loop(b.min(band, b.sub(rows, first)), Mode::Array,
                 [&](Op* row) { inline_block(reduction->body(), {b.add(first, row)}); });
        });
        replaced_ = nullptr;  // What follows the reduction belongs to the last step.
      });
    });
    each_result([&](Op* result) { combine(accumulators, partials, bands, results, result); });
    replaced_ = nullptr;
    return true;
  }

  // Whether an access reads a new element in each iteration of the nest and of the reduction, a whole row apart.
  bool streams_rows(const Op* access, const Nest& nest, const Op* reduction) {
    const auto moves = [&](const Op* loop) { return depends_on(offset_of(access), loop->body().args[0]); };
    if (!is_memory_access(access) || !std::ranges::all_of(nest.loops, moves)) return false;
    Op* stride = stride_along(*this, offset_of(access), reduction->body().args[0]);
    return stride && holds(b, b.le(map(nest.innermost()->operands[0]), b.apply(Kind::Abs, {stride})));
  }

  // Null if there is nothing to gain. The partial results are either a small share of the input, or few.
  Op* band_height(const Nest& nest, const Op* reduction, Op* results) {
    constexpr int64_t kRowsThatAPrefetcherFollows = 32;
    constexpr int64_t kResultsThatFillADevice = 1 << 17;
    constexpr int64_t kShortestDeviceBand = 128;
    if (!target_.is_device()) {
      const bool streams = any_op(reduction->body(), [&](const Op* op) { return streams_rows(op, nest, reduction); });
      return streams ? b.index(kRowsThatAPrefetcherFollows) : nullptr;
    }
    if (!b.decide(b.lt(results, b.index(kResultsThatFillADevice)))) return nullptr;
    Op* bands = b.ceil_div(b.index(16 * kResultsThatFillADevice), b.max(results, b.index(1)));
    return b.max(b.ceil_div(map(reduction->operands[0]), b.max(bands, b.index(1))), b.index(kShortestDeviceBand));
  }

  const Target& target_;
  bool on_host_ = true;
  std::unordered_map<const Op*, Op*> partial_sums_;
  const Op* replaced_ = nullptr;
  std::function<void()> replacement_;
};

}  // namespace

Function split_reductions(const Function& function, const Target& target) {
  return ReductionSplitter(function, target).run();
}

}  // namespace tilery::transform
