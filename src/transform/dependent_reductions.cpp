#include "transform/dependent_reductions.h"

#include <algorithm>
#include <map>
#include <unordered_set>

namespace tilery::transform {

using namespace ir;

namespace {

using Form = DependentSum::Form;

// Whether a nest only computes, and updates each of its accumulators once.
bool only_reduces(const Nest& nest) {
  const auto is_update = [](const Op* op) { return op->is(Kind::Update) && array_of(op)->is(Kind::Var); };
  const bool has_more = any_op(nest.loops[0]->body(), [&](Op* op) {
    return !op->has(kPure) && !(op->is(Kind::Load) && is_memory_access(op)) && !is_update(op) &&
           std::ranges::count(nest.loops, op) == 0;
  });
  return !has_more && !nest.loops[0]->flag(kScheduled) &&
         std::ranges::count_if(nest.body().ops, is_update) == std::ssize(accumulators_of(nest.loops[0]));
}

Op* term_of(const Nest& nest, const Op* var) {
  const auto updates = [&](const Op* op) { return op->is(Kind::Update) && array_of(op) == var; };
  return stored_value(*std::ranges::find_if(nest.body().ops, updates));
}

class Matcher {
 public:
  Matcher(const Nest& first, const Nest& second, std::span<Op* const> between)
      : first_(first), second_(second), between_(between), sources_(accumulators_of(first.loops[0])) {}

  std::optional<DependentSum> match(const Accumulator& accumulator) {
    Op* term = term_of(second_, accumulator.var);
    DependentSum sum{.accumulator = accumulator, .term = term};
    if (is_early(term)) return sum;
    const Ops& parts = term->operands;
    if (accumulator.combiner == Kind::Add && term->is(Kind::Mul) && parts[0] == parts[1]) {
      sum.form = Form::Squares;
      if (parts[0]->is(Kind::Sub) && (find_centre(sum, parts[0], 1) || find_centre(sum, parts[0], 0))) return sum;
    } else if (accumulator.combiner == Kind::Add && term->is(Kind::Exp)) {
      sum.form = Form::Exponentials;
      if (parts[0]->is(Kind::Sub) && find_centre(sum, parts[0], 1)) return sum;
    } else if (accumulator.combiner == Kind::Min && term->is(Kind::Select) && is_early(parts[1]) &&
               parts[2]->invariant()) {
      sum.form = Form::Position;
      if (matches_extreme(sum, parts[0])) return sum;
    }
    return std::nullopt;
  }

 private:
  bool matches_extreme(DependentSum& sum, Op* condition) {
    const auto equals = [&](Op* op) {
      return op->is(Kind::Eq) && (find_centre(sum, op, 0) || find_centre(sum, op, 1));
    };
    if (!condition->is(Kind::Or)) return equals(condition) && !is_float(sum.value->dtype());
    const auto is_nan = [&](const Op* op) { return op->is(Kind::Ne) && op->operands == Ops{sum.value, sum.value}; };
    const Ops& sides = condition->operands;
    return (equals(sides[0]) && is_nan(sides[1])) || (equals(sides[1]) && is_nan(sides[0]));
  }

  // Whether one side of a comparison is the mean or extreme of the other.
  bool find_centre(DependentSum& sum, Op* comparison, int side) {
    sum.comparison = comparison;
    sum.centre = comparison->operands[side];
    sum.value = comparison->operands[1 - side];
    const Op* total = sum.centre;
    if (sum.form == Form::Squares) {
      if (!is_float(total->dtype()) || !total->is(Kind::Div) || !total->operands[1]->invariant()) return false;
      total = total->operands[0];
    }
    if (!total->is(Kind::Load) || std::ranges::count(between_, total) == 0) return false;
    const auto source = std::ranges::find(sources_, array_of(total), &Accumulator::var);
    if (source == sources_.end()) return false;
    sum.source = source - sources_.begin();
    const Kind wanted = sum.form == Form::Squares ? Kind::Add : Kind::Max;
    const bool fits = source->combiner == wanted || (sum.form == Form::Position && source->combiner == Kind::Min);
    return fits && is_early(sum.value) && same(term_of(first_, source->var), sum.value);
  }

  // Whether a value of the second loop could be computed in place of the first.
  bool is_early(const Op* value) {
    if (early_.contains(value)) return true;
    if (!value->has(kPure) && std::ranges::count(between_, value) > 0) return false;
    const bool derived = value->has(kPure) || inside(value, second_.loops[0]->body());
    if (derived && !value->invariant() &&
        !std::ranges::all_of(value->operands, [&](const Op* operand) { return is_early(operand); }))
      return false;
    early_.insert(value);
    return true;
  }

  // Whether values of the two loops are the same function of their indices.
  bool same(const Op* x, const Op* y) {
    if (x == y) return true;
    if (x->kind != y->kind || x->type != y->type || x->attrs != y->attrs || !inside(x, first_.loops[0]->body()) ||
        !inside(y, second_.loops[0]->body()))
      return false;
    if (x->is(Kind::None)) return x->parent->depth == y->parent->depth;
    if (const auto known = same_.find({x, y}); known != same_.end()) return known->second;
    const auto alike = [&](const Op* a, const Op* b) { return same(a, b); };
    return same_[{x, y}] =
               std::ranges::equal(x->operands, y->operands, alike) ||
               (x->has(kCommutes) && same(x->operands[0], y->operands[1]) && same(x->operands[1], y->operands[0]));
  }

  const Nest& first_;
  const Nest& second_;
  std::span<Op* const> between_;
  std::vector<Accumulator> sources_;
  std::unordered_set<const Op*> early_;
  std::map<std::pair<const Op*, const Op*>, bool> same_;
};

}  // namespace

std::optional<DependentReduction> dependent_on(const Function& function, Op* first) {
  const Ops& ops = first->parent->ops;
  const auto after = std::ranges::find(ops, first) + 1;
  const auto next = std::find_if(after, ops.end(), [](const Op* op) { return !op->regions.empty(); });
  if (!function.context->reorder || next == ops.end() || !is_parallel_loop(*next)) return std::nullopt;
  const Nest earlier(first);
  const Nest later(*next);
  const auto equal = [&](Op* a, Op* b) { return known_equal(function, a, b); };
  if (!only_reduces(earlier) || !only_reduces(later) || !std::ranges::equal(earlier.extents(), later.extents(), equal))
    return std::nullopt;
  // The second loop moves up past these.
  const bool pinned = std::any_of(after, next, [&](const Op* op) {
    const auto touches = [&](const Op* other) { return is_access(other) && may_alias(array_of(other), array_of(op)); };
    if (!op->has(kWrites)) return op->has(kFails | kEffect) && !op->is(Kind::Result);
    return any_op(first->body(), touches) || (is_memory_access(op) && any_op((*next)->body(), touches));
  });
  if (pinned) return std::nullopt;

  Matcher matcher(earlier, later, {after, next});
  DependentReduction found{*next, {}};
  for (const Accumulator& accumulator : accumulators_of(*next)) {
    const std::optional<DependentSum> sum = matcher.match(accumulator);
    if (!sum) return std::nullopt;
    found.sums.push_back(*sum);
  }
  const auto is_independent = [](const DependentSum& sum) { return sum.form == Form::Independent; };
  return std::ranges::all_of(found.sums, is_independent) ? std::nullopt : std::optional(found);
}

}  // namespace tilery::transform
