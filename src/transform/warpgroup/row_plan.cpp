#include "transform/warpgroup/row_plan.h"

#include <algorithm>
#include <unordered_set>

#include "ir/fold.h"
#include "transform/loops.h"

namespace tilery::transform::warpgroup {

using namespace ir;

namespace {

bool is_contract(const Op* op) { return op->is(Kind::Contract); }

bool holds_number(const Op* op, Constant number) {
  return op->is(Kind::Const) && Constant{op->dtype(), op->attrs.bits}.real() == number.real();
}

// Whether values of two sweeps are the same function of the column. Every Contract in them is the first product's.
bool same(const Op* x, const Op* y, const Term& of_x, const Term& of_y, int& budget) {
  if (x == y || (x == of_x.sweep->args[0] && y == of_y.sweep->args[0]) || (is_contract(x) && is_contract(y)))
    return true;
  if (--budget < 0 || x->kind != y->kind || x->type != y->type || x->attrs != y->attrs || !is_light(x) ||
      !inside(x, *of_x.sweep))
    return false;
  const auto alike = [&](const Op* a, const Op* b) { return same(a, b, of_x, of_y, budget); };
  return std::ranges::equal(x->operands, y->operands, alike) ||
         (x->has(kCommutes) && alike(x->operands[0], y->operands[1]) && alike(x->operands[1], y->operands[0]));
}

class Rescaling {
 public:
  Rescaling(const RowPlan& plan, RowPass& pass, Term& term) : plan_(plan), pass_(pass), term_(term) {}

  bool find() { return term_.combiner == Kind::Add && scales(term_.var ? term_.value : before_rounding(term_.value)); }

 private:
  bool is_ready(const Op* value) const { return plan_.is_ready(value, pass_.terms[0].statement); }

  bool scales(Op* op) {
    if (op->is(Kind::Exp)) return is_against_maximum(op);
    if (!op->is(Kind::Mul) && !op->is(Kind::Div)) return false;
    for (int side = 0; side < (op->is(Kind::Mul) ? 2 : 1); ++side) {
      Op* factor = op->operands[1 - side];
      const bool of_row = !inside(factor, term_.statement->body());
      // Without the late factors, float16 weights might leave its range.
      const bool may_stay = is_ready(factor) && term_.value->dtype() != DType::F16;
      if ((!of_row && !may_stay) || is_ready(op->operands[side]) || !scales(op->operands[side])) continue;
      if (of_row) term_.late.emplace_back(op, factor);
      return true;
    }
    return false;
  }

  bool is_against_maximum(Op* exponential) {
    const Op* difference = exponential->operands[0];
    if (!difference->is(Kind::Sub) || exponential->dtype() != DType::F32 || !is_ready(difference->operands[0]))
      return false;
    const Op* centre = difference->operands[1];
    if (!centre->is(Kind::Load)) return false;
    const auto source = std::ranges::find(pass_.terms, array_of(centre), &Term::var);
    const size_t number = source - pass_.terms.begin();
    int budget = 1000;
    if (source == pass_.terms.end() || source->combiner != Kind::Max || source->exponential ||
        pass_.maximum.value_or(number) != number || !is_only_maximum(centre, *source) ||
        !same(source->value, difference->operands[0], *source, term_, budget))
      return false;
    pass_.maximum = number;
    term_.exponential = exponential;
    return true;
  }

  // Whether a load gives the greatest of one term's values, and of nothing else.
  bool is_only_maximum(const Op* load, const Term& term) const {
    Ops writes;
    walk(plan_.row(), [&](Op* op) {
      if (op->has(kWrites) && array_of(op) == term.var) writes.push_back(op);
    });
    const Ops& row = plan_.row().ops;
    return writes.size() == 2 && writes[0]->is(Kind::Store) &&
           holds_number(stored_value(writes[0]), identity(Kind::Max, DType::F32)) &&
           std::ranges::find(row, term.statement) < std::ranges::find(row, load);
  }

  const RowPlan& plan_;
  RowPass& pass_;
  Term& term_;
};

Op* before_casts(Op* value) {
  while (value->is(Kind::Cast) && is_float(value->dtype()) && is_float(value->operands[0]->dtype()))
    value = value->operands[0];
  return value;
}

// Half-planes outside which a value is the combiner's identity.
HalfPlanes planes_of(const RowAndColumn& place, Op* value, Kind combiner) {
  value = before_casts(value);
  for (const bool side : {true, false}) {
    if (value->is(Kind::Select) && holds_number(value->operands[side ? 2 : 1], identity(combiner, value->dtype())))
      return place.implied_by(value->operands[0], side);
  }
  return {};
}

// Another factor of the element's might not be finite.
bool is_only_exponential(const Term& term) {
  Op* unscaled = before_rounding(term.value);
  for (auto late = term.late.rbegin(); late != term.late.rend() && late->first == unscaled; ++late)
    unscaled = unscaled->operands[unscaled->operands[1] == late->second ? 0 : 1];
  return unscaled == term.exponential;
}

HalfPlanes planes_of(const RowPlan& plan, const Term& term) {
  if (!term.exponential) return planes_of(plan.place_of(term), term.value, term.combiner);
  if (!is_only_exponential(term)) return {};
  return planes_of(plan.place_of(term), term.exponential->operands[0]->operands[0], Kind::Max);
}

bool reads_what_it_writes(const Block& block) {
  return any_op(block, [&](const Op* write) {
    return writes_memory(write) && any_op(block, [&](const Op* read) {
             return read->has(kReads) && may_alias(array_of(read), array_of(write));
           });
  });
}

// Rows for which the fill turns out to matter are run again.
void find_finite_fill(RowPlan& plan) {
  const RowPass& pass = plan.passes[0];
  if (plan.passes.size() > 1 || !pass.maximum || reads_what_it_writes(plan.loops[0]->body())) return;
  const Term& maximum = pass.terms[*pass.maximum];
  const Op* choice = before_casts(maximum.value);
  const auto vanishes = [&](const Term& term) { return &term == &maximum || is_only_exponential(term); };
  if (!choice->is(Kind::Select) || !is_float(choice->dtype()) || !std::ranges::all_of(pass.terms, vanishes)) return;
  const bool side = choice->operands[2]->invariant();
  Op* fill = choice->operands[side ? 2 : 1];
  if (fill->invariant()) plan.live = plan.place_of(maximum).implied_by(choice->operands[0], side);
  if (!plan.live.empty()) plan.fill = fill;
}

}  // namespace

Op* before_rounding(Op* value) {
  const bool rounds = value->is(Kind::Cast) && is_half(value->dtype()) && value->operands[0]->dtype() == DType::F32;
  return rounds ? value->operands[0] : value;
}

bool RowPlan::is_ready(const Op* value, const Op* statement) const {
  const auto start = std::ranges::find(row().ops, statement);
  std::unordered_set<const Op*> seen;
  std::vector<const Op*> pending{value};
  while (!pending.empty()) {
    const Op* op = pending.back();
    pending.pop_back();
    if (!inside(op, row()) || !seen.insert(op).second) continue;
    if (op->is(Kind::Load) && !is_memory_access(op) && std::find(row().ops.begin(), start, op) == start) return false;
    pending.insert(pending.end(), op->operands.begin(), op->operands.end());
  }
  return true;
}

RowPlan::RowPlan(Op* outermost) : loops{outermost} {
  while (row().ops.back()->is(Kind::For) && row().ops.back()->flag(kStreamed)) loops.push_back(row().ops.back());
  walk(row(), [&](Op* op) {
    if (is_contract(op)) (op->flag(kStreamed) ? last : scores) = op;
  });
  for (Op* statement : row().ops) {
    std::vector<Term> terms;
    if (last && last->parent->owner == statement) {
      terms.push_back({statement, &last->body(), last->body().yields[last->attrs.axis], nullptr, Kind::Add});
    } else if (statement->is(Kind::For)) {
      for (const Op* op : statement->body().ops) {
        if (op->is(Kind::Update))
          terms.push_back({statement, &statement->body(), stored_value(op), array_of(op), op->attrs.combiner});
      }
    }
    if (terms.empty()) continue;
    RowPass longer = passes.empty() ? RowPass{} : passes.back();
    const bool joins = !passes.empty() && std::ranges::all_of(terms, [&](Term term) {
      const bool fits = is_ready(term.value, longer.terms[0].statement) || Rescaling(*this, longer, term).find();
      longer.terms.push_back(std::move(term));
      return fits;
    });
    joins ? passes.back() = std::move(longer) : passes.emplace_back(RowPass{.terms = std::move(terms)});
  }
  if (!passes.empty()) live = planes_of(*this, passes[0].terms[0]);
  for (const RowPass& pass : passes) {
    for (const Term& term : pass.terms) {
      const HalfPlanes own = planes_of(*this, term);
      std::erase_if(live, [&](const HalfPlane& plane) { return std::ranges::count(own, plane) == 0; });
    }
  }
  if (live.empty() && !passes.empty()) find_finite_fill(*this);
}

}  // namespace tilery::transform::warpgroup
