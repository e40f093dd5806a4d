#include "transform/partial_results.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "ir/fold.h"
#include "ir/remarks.h"

namespace tilery::transform {

using namespace ir;
using Dependence = DependentSum::Form;

PartialResults::PartialResults(Rewriter& rewriter, const Function& old, Op* loop)
    : rewriter_(rewriter), b(rewriter.builder()), loops_{loop}, first_(accumulators_of(loop)) {
  if (const std::optional<DependentReduction> dependent = dependent_on(old, loop)) {
    loops_.push_back(dependent->loop);
    second_ = dependent->sums;
  }
}

void PartialResults::allocate(Op* count) {
  const auto entries_for = [&](const Op* var) { return b.alloc(var->dtype(), {count}); };
  for (const Accumulator& sum : first_) entries_[sum.var] = entries_for(sum.var);
  for (const DependentSum& sum : second_) {
    const Op* var = sum.accumulator.var;
    entries_[var] = entries_for(var);
    if (sum.form == Dependence::Squares) deviations_[var] = {entries_for(var), entries_for(var), entries_for(var)};
  }
  if (!second_.empty())
    remark(b, Verdict::Fused, loops_[1], "shares one pass over memory with the reduction that it depends on");
}

Op* PartialResults::hold(Op* entries, Kind combiner) {
  held_.push_back({entries, {b.var_holding(b.constant(identity(combiner, entries->dtype()))), combiner}});
  return held_.back().second.var;
}

void PartialResults::store_held(Op* offset, Op* fresh) {
  for (const auto& [entries, sum] : held_) {
    Op* added = b.load(sum.var);
    b.store(entries, b.select(fresh, added, b.apply(sum.combiner, {b.load(entries, {offset}), added})), {offset});
  }
  held_.clear(), sums_.clear(), deviation_sums_.clear(), centres_.clear();
}

void PartialResults::centre_squares(const DependentSum& sum, Op* centre, Op* offset, Op* length) {
  const Op* var = sum.accumulator.var;
  centres_[sum.comparison] = centre;
  deviation_sums_[var] = hold(deviations_.at(var).sums, Kind::Add);
  b.store(deviations_.at(var).counts, b.cast(length, var->dtype()), {offset});
  b.store(deviations_.at(var).centres, centre, {offset});
}

void PartialResults::reduce(const Op* loop, Op* offset, Op* length, Op* fresh, const std::function<void()>& run) {
  for (const auto& [var, combiner] : accumulators_of(loop)) sums_[var] = hold(entries_.at(var), combiner);
  for (const DependentSum& sum : second_) {
    if (loop == loops_[0] || sum.form == Dependence::Independent) continue;
    centres_[sum.comparison] = own_centre(sum, b.load(entries_.at(first_[sum.source].var), {offset}), length);
    if (sum.form == Dependence::Squares) centre_squares(sum, centres_[sum.comparison], offset, length);
  }
  run();
  store_held(offset, fresh);
}

void PartialResults::reduce_at_once(Op* offset, const std::function<Op*(Op*)>& nth, Op* length) {
  // Squares are taken around the mean of this share of the piece, which bounds their cancellation by as many roundings.
  constexpr int64_t kShare = 32;
  const auto run = [&](const Op* loop, Op* i) { rewriter_.inline_block(loop->body(), {nth(i)}); };
  if (!deviations_.empty()) {
    for (const auto& [var, combiner] : first_) sums_[var] = b.var_holding(b.constant(identity(combiner, var->dtype())));
    Op* few = b.ceil_div(length, kShare);
    b.loop(few, Mode::Serial, [&](Op* i) { run(loops_[0], i); });
    for (const DependentSum& sum : second_) {
      if (sum.form == Dependence::Squares)
        centre_squares(sum, own_centre(sum, b.load(sums_.at(first_[sum.source].var)), few), offset, length);
    }
  }
  for (const Op* loop : loops_) {
    for (const auto& [var, combiner] : accumulators_of(loop)) sums_[var] = hold(entries_.at(var), combiner);
  }
  b.loop(length, Mode::Serial, [&](Op* i) {
    Ops before;
    for (const Accumulator& sum : first_) before.push_back(b.load(sums_.at(sum.var)));
    run(loops_[0], i);
    for (const DependentSum& sum : second_) {
      if (sum.form == Dependence::Exponentials || sum.form == Dependence::Position)
        follow_extreme(sum, before[sum.source]);
    }
    run(loops_[1], i);
  });
  store_held(offset, b.boolean(true));
}

// Corrects what has been gathered for the extreme's change since `before`.
void PartialResults::follow_extreme(const DependentSum& sum, Op* before) {
  Op* centre = centres_[sum.comparison] = own_centre(sum, b.load(sums_.at(first_[sum.source].var)), nullptr);
  Op* own = sums_.at(sum.accumulator.var);
  b.store(own, against(sum, b.load(own), before, centre));
}

// What was gathered against the extreme `total`, as it would be against `centre`.
Op* PartialResults::against(const DependentSum& sum, Op* own, Op* total, Op* centre) {
  if (sum.form == Dependence::Exponentials) return b.mul(own, b.apply(Kind::Exp, {b.sub(total, centre)}));
  return b.select(b.either(b.eq(total, centre), b.ne(total, total)), own, rewriter_.map(sum.term->operands[2]));
}

Op* PartialResults::own_centre(const DependentSum& sum, Op* total, Op* length) {
  if (sum.form == Dependence::Squares) return b.apply(Kind::Div, {total, b.cast(length, total->dtype())});
  if (sum.form == Dependence::Position) return total;
  // A piece that is all masked out adds zeros, not exp(-inf + inf).
  return b.max(total, b.real(total->type, total->dtype() == DType::F32 ? -FLT_MAX : -DBL_MAX));
}

std::optional<Op*> PartialResults::rewrite(Op* old) {
  if (const auto centre = centres_.find(old); centre != centres_.end()) {
    const DependentSum& sum = *std::ranges::find(second_, old, &DependentSum::comparison);
    return b.apply(old->kind, {rewriter_.map(sum.value), centre->second});
  }
  // The largest of these terms is exactly one, and the error of the rest is like that of rounding their arguments.
  if (old->is(Kind::Exp) && centres_.contains(old->operands[0]) && old->dtype() == DType::F32)
    return b.apply(Kind::Exp, rewriter_.map(old->operands), {.flags = kApproximate});
  if (!old->is(Kind::Update) || !sums_.contains(array_of(old))) return std::nullopt;
  b.update(old->attrs.combiner, sums_.at(array_of(old)), rewriter_.map(stored_value(old)));
  if (const auto deviations = deviation_sums_.find(array_of(old)); deviations != deviation_sums_.end())
    b.update(Kind::Add, deviations->second, rewriter_.map(stored_value(old)->operands[0]));
  return nullptr;
}

void PartialResults::combine(const Op* loop, Op* count, Op* stride, Op* offset) {
  b.loop(count, Mode::Array, [&](Op* piece) {
    Op* entry = b.add(b.mul(piece, stride), offset);
    if (loop == loops_[0]) {
      for (const auto& [var, combiner] : first_)
        b.update(combiner, rewriter_.map(var), b.load(entries_.at(var), {entry}));
      return;
    }
    for (const DependentSum& sum : second_)
      b.update(sum.accumulator.combiner, rewriter_.map(sum.accumulator.var), corrected(sum, entry));
  });
}

// What a piece would have given with the centre of the whole.
Op* PartialResults::corrected(const DependentSum& sum, Op* entry) {
  Op* own = b.load(entries_.at(sum.accumulator.var), {entry});
  if (sum.form == Dependence::Independent) return own;
  Op* centre = rewriter_.map(sum.centre);
  if (sum.form != Dependence::Squares)
    return against(sum, own, b.load(entries_.at(first_[sum.source].var), {entry}), centre);
  // With d = x - c, the sum of (d + shift)^2 is exact for any c, so the rounding of a piece's mean does no harm.
  const auto [sums, counts, centres] = deviations_.at(sum.accumulator.var);
  Op* length = b.load(counts, {entry});
  Op* deviations = b.load(sums, {entry});
  Op* own_centre = b.load(centres, {entry});
  Op* shift = b.sub(own_centre, centre);
  Op* squares = b.add(own, b.mul(shift, b.add(b.add(deviations, deviations), b.mul(length, shift))));
  // An overflow stays infinite. An infinite element, which shows in the deviations alone, gives NaN.
  const auto is_infinite = [&](Op* x) { return b.eq(b.apply(Kind::Abs, {x}), b.real(x->type, INFINITY)); };
  Op* overflowed = b.both(is_infinite(own), b.either(is_infinite(own_centre), b.invert(is_infinite(deviations))));
  return b.select(overflowed, own, squares);
}

}  // namespace tilery::transform
