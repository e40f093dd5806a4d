#include "transform/schedule/nest_bounds.h"

#include <algorithm>
#include <numeric>

#include "transform/schedule/editor.h"

namespace tilery::transform::schedule {

using namespace ir;

namespace {

constexpr int kMostSteps = 1000;

// Whether a product of two of its numbers, and a sum of two such, cannot overflow.
bool is_small(const Linear& sum) {
  const auto small = [](int64_t number) { return number > -(1 << 30) && number < (1 << 30); };
  return small(sum.constant) && std::ranges::all_of(sum.terms, small, &Linear::Term::factor);
}

}  // namespace

NestBounds::NestBounds(const Ops& nest, const Ops& order) : nest_(nest), levels_(order.size()) {
  for (const Op* loop : nest) {
    const Linear index{{{index_of(loop), 1}}};
    require(in_places(index));
    require(in_places(linear_form(extent_of(loop)).add(index, -1).add({.constant = -1})));
  }
  for (size_t level = order.size(); known_ && level-- > 0;) eliminate(order[level], levels_[level]);
}

Linear NestBounds::moving_origin(const Op* loop) const { return origin_of(loop).add(fixed_origin(loop), -1); }

Linear NestBounds::fixed_origin(const Op* loop) const {
  Linear origin = origin_of(loop);
  std::erase_if(origin.terms, [&](const Linear::Term& term) { return inside(term.atom, nest_[0]->body()); });
  return origin;
}

const Op* NestBounds::loop_of(const Op* atom) const {
  const auto found = std::ranges::find(nest_, atom, index_of);
  return found == nest_.end() ? nullptr : *found;
}

Linear NestBounds::in_places(const Linear& sum) const {
  Linear result = sum;
  for (const auto& [atom, factor] : sum.terms) {
    if (const Op* loop = loop_of(atom)) result.add(in_places(moving_origin(loop)), -factor);
  }
  return result;
}

bool NestBounds::never_holds(const Linear& sum) const {
  Linear in_indices = sum;
  for (const auto& [atom, factor] : sum.terms) {
    if (const Op* loop = loop_of(atom)) in_indices.add(moving_origin(loop), factor);
  }
  return range_of(in_indices).high < 0;
}

void NestBounds::require(const Linear& sum) {
  known_ = known_ && ++steps_ < kMostSteps;
  if (!known_) return;
  for (size_t at = sum.terms.size(); at-- > 0;) {
    const auto [atom, factor] = sum.terms[at];
    if (loop_of(atom) || !inside(atom, nest_[0]->body())) continue;
    known_ = is_small(sum) && is_moderate(atom->range);
    return require_through(Linear(sum).add({{{atom, 1}}}, -factor), atom, factor);
  }
  add(sum);
}

// rest + factor * atom >= 0, for an atom that is not linear.
void NestBounds::require_through(const Linear& rest, Op* atom, int64_t factor) {
  const auto operand = [&](size_t at) { return in_places(linear_form(atom->operands[at])); };
  const auto with = [&](size_t at) { return Linear(rest).add(operand(at), factor); };
  if (atom->is(Kind::Assume)) return require(with(0));
  if (atom->is(Kind::Min) || atom->is(Kind::Max)) {
    if (atom->is(Kind::Min) == (factor > 0)) {
      require(with(0));
      return require(with(1));
    }
    // Either would do, as in the max(n, 0) of an extent.
    if (never_holds(with(1))) return require(with(0));
    if (never_holds(with(0))) return require(with(1));
  }
  const int64_t divisor = atom->is(Kind::FloorDiv) ? constant_of(atom->operands[1]).value_or(0) : 0;
  if (divisor > 0 && std::abs(factor) == 1 && is_small(Linear{.constant = divisor})) {
    return require(Linear{.constant = factor > 0 ? 0 : divisor - 1}.add(rest, divisor).add(operand(0), factor));
  }
  known_ = false;
}

// Keeps the tightest of the sums that differ only in their constant.
void NestBounds::add(Linear sum) {
  if (std::ranges::none_of(sum.terms, [&](const Linear::Term& term) { return loop_of(term.atom); })) return;
  int64_t common = 0;
  for (const Linear::Term& term : sum.terms) common = std::gcd(common, term.factor);
  for (Linear::Term& term : sum.terms) term.factor /= common;
  sum.constant = sum.constant / common - (sum.constant % common < 0 ? 1 : 0);
  const auto alike = std::ranges::find(pending_, sum.terms, &Linear::terms);
  if (alike == pending_.end()) return pending_.push_back(std::move(sum));
  alike->constant = std::min(alike->constant, sum.constant);
}

void NestBounds::eliminate(const Op* loop, std::vector<Linear>& bounds) {
  const auto factor = [&](const Linear& sum) { return sum.factor_of(index_of(loop)); };
  std::ranges::copy_if(pending_, std::back_inserter(bounds), factor);
  std::erase_if(pending_, factor);
  const auto is_alone = [&](const Linear& sum) {
    return std::ranges::count_if(sum.terms, [&](const Linear::Term& term) { return loop_of(term.atom); }) == 1;
  };
  const auto is_safe = [](const Linear& sum) { return is_small(sum) && is_moderate(range_of(sum)); };
  // A loop whose bounds owe nothing to the others keeps its own extent, however large.
  if (bounds.size() == 2 && std::ranges::all_of(bounds, is_alone) && moving_origin(loop) == Linear{}) return;
  known_ = std::ranges::all_of(bounds, is_safe);
  for (const Linear& lower : bounds) {
    for (const Linear& upper : bounds) {
      if (factor(lower) > 0 && factor(upper) < 0)
        require(Linear{}.add(lower, -factor(upper)).add(upper, factor(lower)));
    }
  }
}

}  // namespace tilery::transform::schedule
