// The loops around a vector body: a wide main loop, partial sums in blocks, and what is left over at either end.
#include <algorithm>
#include <utility>

#include "ir/choices.h"
#include "ir/fold.h"
#include "ir/remarks.h"
#include "target/tile_model.h"
#include "transform/lane_body.h"
#include "transform/lane_choice.h"
#include "transform/lane_latency.h"
#include "transform/lane_shuffles.h"
#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

// Vector steps per partial sum, which keeps rounding error near that of NumPy's pairwise sums.
constexpr int64_t kStepsPerBlock = 128;
// Operations in a body that is worth compiling only once, with masks, rather than again for its last iterations.
constexpr int64_t kLongBody = 400;
constexpr int64_t kShortRound = 40;  // The cost of a body of which four vectors fit the registers.
constexpr int64_t kLongRound = 180;  // A dearer body has much work of its own to overlap.

using Sums = std::unordered_map<const Op*, Op*>;  // By the old accumulator.

class Vectoriser : public Rewriter {
 public:
  Vectoriser(const Function& function, const Target& target) : Rewriter(function), target_(target) {}

 private:
  Op* rewrite(Op* old) override {
    if (const std::optional<Op*> vector = body_ ? body_->rewrite(old) : std::nullopt) return *vector;
    if (!old->is(Kind::For) || old->attrs.mode != Mode::Lanes) return copy(old);
    expect(body_ == nullptr, "Lanes loops are nested");
    vectorise(old);
    return nullptr;
  }

  void vectorise(const Op* old) {
    LaneLoop loop(old, target_);
    const auto lanes = static_cast<int>(old->attrs.count);
    accumulators_ = accumulators_of(old);
    const int wide = lanes * vectors_per_step(loop);
    Op* extent = b.max(map(old->operands[0]), b.index(0));
    const bool streams = old->flag(kStreaming) && (wide == lanes || accumulators_.empty());
    Op* head = streams ? b.min(extent, choose_streams(loop, lanes)) : b.index(0);
    const bool once = is_compiled_once(loop);
    const bool masks =
        once || (can_mask(loop) && choose_whether(b, old, "masked_tail", true, "one step ends the loop"));
    Op* steps = once ? b.index(0) : b.floor_div(b.sub(extent, head), wide);
    Op* done = b.add(head, b.mul(steps, wide));
    Op* left = once ? extent : b.assume(b.mod(b.sub(extent, head), wide), {0, wide - 1});

    const Sums sums = new_sums(lanes);
    if (listening(b)) remark(b, Verdict::Vectorised, old, "{}", summary_of(loop, wide / lanes));
    if (!once) main_loop(loop, wide, head, steps, sums);
    loop.streamed.clear();
    // One copy of the body serves both ends: first the tail, then the head.
    const int rest = masks ? lanes : 1;
    Op* tail_steps = b.ceil_div(left, rest);
    b.loop(b.add(tail_steps, b.ceil_div(head, rest)), Mode::Serial, [&](Op* step) {
      Op* in_tail = is_constant(head, 0) ? b.boolean(true) : b.lt(step, tail_steps);
      Op* first = b.select(in_tail, b.add(done, b.mul(step, rest)), b.mul(b.sub(step, tail_steps), rest));
      if (!masks) return static_cast<void>(inline_block(old->body(), {first}));
      Op* count = b.min(b.sub(b.select(in_tail, extent, head), first), b.index(lanes));
      Op* iota = b.make(Kind::Iota, value_type(DType::Index, lanes), {});
      Op* mask = b.lt(b.cast(iota, DType::I32), b.cast(count, DType::I32));
      build_body(loop, lanes, first, mask, sums);
    });
    for (const auto& [var, combiner] : accumulators_)
      b.update(combiner, map(var), fold_lanes(b, combiner, b.load(sums.at(var)), 1));
  }

  void main_loop(const LaneLoop& loop, int wide, Op* head, Op* steps, const Sums& sums) {
    const auto run = [&](Op* first_step, Op* count) {
      const Sums partial = new_sums(wide);
      if (count->range.high == 1) {
        b.when(b.eq(count, b.index(1)),
               [&] { build_body(loop, wide, b.add(head, b.mul(first_step, wide)), nullptr, partial); });
      } else {
        b.loop(count, Mode::Serial, [&](Op* step) {
          build_body(loop, wide, b.add(head, b.mul(b.add(first_step, step), wide)), nullptr, partial);
        });
      }
      for (const auto& [var, combiner] : accumulators_) {
        b.combine_into(combiner, sums.at(var),
                       fold_lanes(b, combiner, b.load(partial.at(var)), sums.at(var)->type.lanes));
      }
    };
    const auto rounds = [](const Accumulator& sum) { return sum.combiner == Kind::Add && is_float(sum.var->dtype()); };
    if (std::ranges::none_of(accumulators_, rounds) || steps->range.high <= kStepsPerBlock)
      return run(b.index(0), steps);
    b.loop(b.ceil_div(steps, kStepsPerBlock), Mode::Serial, [&](Op* block) {
      Op* first = b.mul(block, kStepsPerBlock);
      run(first, b.min(b.sub(steps, first), b.index(kStepsPerBlock)));
    });
  }

  void build_body(const LaneLoop& loop, int lanes, Op* first, Op* mask, const Sums& sums) {
    LaneBody body(*this, target_, loop, lanes, first, mask, sums);
    body_ = &body;
    body.build();
    body_ = nullptr;
  }

  Sums new_sums(int lanes) {
    Sums sums;
    for (const auto& [var, combiner] : accumulators_)
      sums[var] = b.var_holding(b.constant(identity(combiner, var->dtype()), lanes));
    return sums;
  }

  int vectors_per_step(const LaneLoop& loop) const {
    if (target_.is_device()) return 1;
    const model::Size modelled = interleaving(loop);
    const int64_t most = std::min<int64_t>(8, loop.op->operands[0]->range.high / loop.op->attrs.count);
    // It moves the start of the tail, where a library may be called for one element at a time.
    const bool rounds = !accumulators_.empty() || any_has(loop.op->body(), kCallsLibrary);
    return static_cast<int>(choose(b, loop.op, "vectors_per_step", modelled.value, doublings(1, most), modelled.reason,
                                   rounds ? Rounding::MayDiffer : Rounding::Same));
  }

  // How many vectors to take per step, so that chains of dependent additions overlap.
  model::Size interleaving(const LaneLoop& loop) const {
    int64_t cost = 0;
    int64_t chains = 0;
    bool has_functions = false;
    bool is_straight = true;
    bool has_rounds = false;
    bool waits = false;
    bool has_rows = false;
    walk(loop.op->body(), [&](const Op* op) {
      if (op->type.form == Form::Void || op->dtype() != DType::Index) cost += info(op->kind).cost;
      if (op->is(Kind::Update) && array_of(op)->is(Kind::Var)) ++chains;
      has_functions |= op->has(kCallsLibrary);
      waits |= has_slow_rounds(op);
      const bool branches =
          is_loop(op) && any_op(op, [&](const Op* inner) { return inner->is(Kind::If) && loop.varying(inner); });
      waits |= branches;
      has_rounds |= is_loop(op);
      has_rows |= op->is(Kind::Alloc) || (is_parallel_loop(op) && !branches);
      is_straight &= op->regions.empty() && !op->is(Kind::Alloc);
      if (is_memory_access(op) && loop.accesses.at(op).indexing >= Indexing::Interleaved) cost += 16;
    });
    model::Size vectors = model::independent_sums(target_, chains, cost);
    if (has_functions && is_straight) {
      model::Size overlapped = model::overlapped_functions(target_, chains, cost);
      // A vector may span several registers already.
      overlapped.value /= std::max<int64_t>(1, loop.op->attrs.count * widest_element(loop.op) / target_.vector_bytes);
      if (overlapped.value > vectors.value) vectors = overlapped;
    }
    // Each round of a serial loop waits for the last. A long wait, or a branch on a mask, costs more than
    // spilling registers does.
    const int64_t four_fit = waits ? kLongRound : kShortRound;
    if (cost <= 2 * four_fit && has_rounds && !has_rows)
      vectors = {.value = cost <= four_fit ? 4 : 2, .reason = "the rounds of their inner loops overlap"};
    // With more, unaligned loads can halve the rate of the streaming stores behind them.
    if (loop.op->flag(kStreaming) && vectors.value > 4) vectors = {.value = 4, .reason = "memory sets the pace"};
    // Four vectors share one branch on a gather's check. That pays only with AVX-512 and keys of 32 bits.
    const auto is_check = [](const Op* op) { return op->is(Kind::Check); };
    if (cost <= 28 && target_.vector_bytes == 64 && loop.op->attrs.count == 16 && any_op(loop.op->body(), is_check))
      vectors = {.value = 4, .reason = "four vectors share one branch on a check"};
    while (vectors.value > 1 && loop.op->operands[0]->range.high < vectors.value * loop.op->attrs.count)
      vectors = {.value = vectors.value / 2, .reason = "the loop is too short for more"};
    return vectors;
  }

  // Scalar iterations are less code than masks that the hardware lacks, and quicker than gathering records.
  bool can_mask(const LaneLoop& loop) const {
    // A vector load of what the last round stored would wait for it to retire, where a scalar load takes it at once.
    if (target_.is_device() || target_.smallest_masked_bytes == 0 || fresh_values_of(loop.op) != Fresh::Nowhere)
      return false;
    const auto is_stepped_read = [&](const Op* access, const AccessPlan& plan) {
      return access->is(Kind::Load) && target_.smallest_masked_bytes == 1 &&
             (plan.last_field_used == 0 || 16 * plan.fields <= loop.op->attrs.count);
    };
    return std::ranges::all_of(loop.accesses, [&](const auto& entry) {
      const auto& [access, plan] = entry;
      return plan.indexing == Indexing::Uniform || plan.indexing == Indexing::Local ||
             ((plan.indexing != Indexing::Interleaved || is_stepped_read(access, plan)) &&
              bytes_of(array_of(access)->dtype()) >= target_.smallest_masked_bytes);
    });
  }

  // Masks are almost free with AVX-512.
  bool is_compiled_once(const LaneLoop& loop) const {
    if (target_.is_device() || target_.smallest_masked_bytes != 1 || !loop.streamed.empty() || !accumulators_.empty())
      return false;
    int64_t size = 0;
    return any_op(loop.op->body(), [&](const Op*) { return ++size > kLongBody; });
  }

  // Picks the stores that bypass the cache, and returns how many iterations come before they are aligned.
  Op* choose_streams(LaneLoop& loop, int lanes) {
    Op* head = nullptr;
    for (const Op* op : loop.op->body().ops) {
      if (!op->is(Kind::Store) || !is_memory_access(op)) continue;
      const Op* array = array_of(op);
      const AccessPlan& plan = loop.accesses.at(op);
      const int bytes = bytes_of(array->dtype());
      Op* start = start_of(loop, offset_of(op));
      if (!start || array->flag(kByteStrides) || lanes * bytes < target_.vector_bytes) continue;
      if (array->is(Kind::Param)) {
        Op* address = b.make(Kind::Address, value_type(DType::Index), {}, {.param = array->attrs.param});
        if (!is_multiple(b, address, bytes)) continue;
        start = b.add(start, b.floor_div(address, bytes));
      }
      Op* before = nullptr;
      if (plan.indexing == Indexing::Block) before = b.mod(b.mul(start, -1), kCacheLine / bytes);
      if (plan.indexing == Indexing::Interleaved &&
          b.add(start, -plan.field)->range.multiple % (kCacheLine / bytes) == 0)
        before = b.index(0);
      if (!before || (head && head != before)) continue;
      head = before;
      loop.streamed.push_back(op);
    }
    return head ? head : b.index(0);
  }

  // An offset in the loop's first iteration, if that can be computed before the loop.
  Op* start_of(const LaneLoop& loop, Op* offset) {
    const Linear start = linear_form(offset).without(loop.op->body().args[0]);
    const auto varies = [&](const Linear::Term& term) { return inside(term.atom, loop.op->body()); };
    return std::ranges::any_of(start.terms, varies) ? nullptr : map(start);
  }

  const Target& target_;
  std::vector<Accumulator> accumulators_;
  LaneBody* body_ = nullptr;
};

}  // namespace

Function vectorise(const Function& function, const Target& target) { return Vectoriser(function, target).run(); }

}  // namespace tilery::transform
