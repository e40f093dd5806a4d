#include "ir/linear.h"

#include <algorithm>

#include "ir/fold.h"

namespace tilery::ir {
namespace {

int64_t multiply_add(int64_t a, int64_t b, int64_t c) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b) + static_cast<uint64_t>(c));
}

Range range_by_atoms(const Linear& sum) {
  Range range{sum.constant, sum.constant};
  for (const auto& [atom, factor] : sum.terms) {
    const std::optional<Range> term = exact_range(Kind::Mul, atom->range, {factor, factor});
    const std::optional<Range> total = term ? exact_range(Kind::Add, range, *term) : std::nullopt;
    if (!total) return {};
    range = *total;
  }
  return range;
}

// The largest value of a loop's index, in terms of what is defined before it.
std::optional<Linear> last_value(const Op* atom) {
  const Op* loop = atom->parent->owner;
  if (!atom->is(Kind::None) || loop->is(Kind::Tasks) || loop->is(Kind::Launch)) return std::nullopt;
  const Ops& args = atom->parent->args;
  if (loop->is(Kind::Tile) && atom == args[1]) return linear_form(loop->operands[0]).add(linear_form(args[0]), -1);
  return linear_form(loop->operands[std::ranges::find(args, atom) - args.begin()]).add({.constant = -1});
}

// An upper bound on sign * sum, replacing rising loop indices by their last values from the innermost outwards.
int64_t upper_bound(const Linear& sum, int64_t sign) {
  Linear bound = Linear{}.add(sum, sign);
  int64_t best = range_by_atoms(bound).high;
  for (auto term = bound.terms.rbegin(); term != bound.terms.rend();) {
    const auto [atom, factor] = *term++;
    const std::optional<Linear> last = factor > 0 && factor < (1 << 20) ? last_value(atom) : std::nullopt;
    if (!last) continue;
    bound.add({{{atom, 1}}}, -factor).add(*last, factor);
    best = std::min(best, range_by_atoms(bound).high);
    term = bound.terms.rbegin();
  }
  return best;
}

}  // namespace

Linear& Linear::add(const Linear& other, int64_t factor) {
  const auto place = [](const Term& term) { return std::pair(term.atom->parent->depth, term.atom->id); };
  constant = multiply_add(other.constant, factor, constant);
  for (const Term& term : other.terms) {
    auto at = std::ranges::lower_bound(terms, place(term), {}, place);
    if (at == terms.end() || at->atom != term.atom) at = terms.insert(at, {term.atom, 0});
    at->factor = multiply_add(term.factor, factor, at->factor);
    if (at->factor == 0) terms.erase(at);
  }
  return *this;
}

int64_t Linear::factor_of(const Op* atom) const {
  const auto found = std::ranges::find(terms, atom, &Term::atom);
  return found == terms.end() ? 0 : found->factor;
}

Linear Linear::without(const Op* atom) const {
  Linear rest = *this;
  std::erase_if(rest.terms, [&](const Term& term) { return term.atom == atom; });
  return rest;
}

Linear linear_form(Op* index) {
  const Ops& operands = index->operands;
  if (index->is(Kind::Const)) return {.constant = index->attrs.bits};
  if (index->is(Kind::Add) || index->is(Kind::Sub)) {
    Linear sum = linear_form(operands[0]);
    sum.add(linear_form(operands[1]), index->is(Kind::Add) ? 1 : -1);
    return sum;
  }
  if (index->is(Kind::Mul) && operands[1]->is(Kind::Const)) {
    return Linear{}.add(linear_form(operands[0]), operands[1]->attrs.bits);
  }
  return {{{index, 1}}};
}

Range range_of(const Linear& sum) {
  const Range plain = range_by_atoms(sum);
  if (plain == Range{}) return plain;
  const int64_t negated_low = upper_bound(sum, -1);
  const bool bounded = negated_low != Range{}.high && negated_low != Range{}.low;
  return {bounded ? std::max(plain.low, -negated_low) : plain.low, upper_bound(sum, 1)};
}

}  // namespace tilery::ir
