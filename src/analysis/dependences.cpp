#include "analysis/dependences.h"

#include <isl/ilp.h>

#include <algorithm>

#include "analysis/collisions.h"

namespace tilery::analysis {
namespace {

using ir::Kind;
using ir::Op;
using ir::Ops;

Set order_of(const Pair& pair, const Occasion& occasion) {
  const Set carried = occasion.carrier ? pair.precedes(occasion.carrier, Copy::First) : pair.affine().everything();
  return occasion.where ? carried & occasion.where(pair) : carried;
}

Value variable(const Pair& pair, const Op* loop, Copy copy) {
  const Value index = pair.value(loop->body().args[0], copy);
  return start_of(loop) ? pair.value(start_of(loop), copy) + pair.affine().constant(step_of(loop)) * index : index;
}

int64_t integer_or(isl_val* owned, int64_t otherwise) {
  const Number number(owned);
  return isl_val_is_int(number.get()) == isl_bool_true ? isl_val_get_num_si(number.get()) : otherwise;
}

}  // namespace

bool accumulate_alike(const Op* first, const Op* second) {
  const Kind combiner = first->attrs.combiner;
  if (array_of(first)->dtype() != array_of(second)->dtype() || combiner != second->attrs.combiner) return false;
  return combiner == Kind::Lesser || combiner == Kind::Greater || (info(combiner).traits & ir::kCommutes) != 0;
}

Ops accesses_in(std::span<Op* const> statements) {
  Ops accesses;
  const auto note = [&](Op* op) {
    if (is_access(op) && array_of(op)->type.form == ir::Form::Buffer) accesses.push_back(op);
  };
  for (Op* statement : statements) {
    note(statement);
    for (const ir::Block* region : statement->regions) walk(*region, note);
  }
  return accesses;
}

Value coordinate(const Pair& pair, const Op* loop, Copy copy) {
  if (step_of(loop) == 1) return variable(pair, loop, copy);
  return step_of(loop) == -1 ? -variable(pair, loop, copy) : pair.value(loop->body().args[0], copy);
}

Ops loops_around(const Op* access, const Occasion& occasion) {
  const bool moves = occasion.within && !inside(access, *occasion.within);
  Ops loops;
  for (const ir::Block* block = moves ? occasion.within : access->parent; block->owner; block = block->outer) {
    if (block->owner->is(Kind::For) || block->owner->is(Kind::Tile)) loops.insert(loops.begin(), block->owner);
  }
  return loops;
}

AccessMaps& Dependences::maps() {
  if (!maps_) maps_.emplace(function_);
  return *maps_;
}

// An Atomic gives the old element, which shows the order.
bool Dependences::commute(const Op* first, const Op* second) const {
  return first->is(Kind::Update) && second->is(Kind::Update) && accumulate_alike(first, second) &&
         (function_.context->reorder || !is_float(array_of(first)->dtype()));
}

std::optional<Dependence> Dependences::between(const Op* earlier, const Op* later, const Occasion& occasion) {
  if (!earlier->has(ir::kWrites) && !later->has(ir::kWrites)) return std::nullopt;
  if (!may_alias(array_of(earlier), array_of(later)) || !fixed_during(array_of(earlier), *occasion.scope)) {
    return std::nullopt;
  }
  const bool accumulation = commute(earlier, later);
  if (accumulation && !occasion.includes_accumulations) return std::nullopt;
  if (!overlap_anywhere(earlier, later)) {
    if (occasion.carrier && plainly_apart(earlier, later, occasion.carrier)) return std::nullopt;
    const Pair pair(maps(), earlier, later, *occasion.scope, occasion.within);
    if (pair.never_meet(order_of(pair, occasion))) return std::nullopt;
  }
  return Dependence{earlier, later, occasion, accumulation};
}

std::optional<Dependence> Dependences::find(const Ops& earlier, const Ops& later, const Occasion& occasion) {
  for (const Op* first : earlier) {
    for (const Op* second : later) {
      if (std::optional<Dependence> found = between(first, second, occasion)) return found;
    }
  }
  return std::nullopt;
}

std::vector<Dependence> Dependences::carried_by(Op* loop) {
  const Occasion occasion{.scope = loop->parent, .carrier = loop, .includes_accumulations = true};
  const Ops accesses = accesses_in(loop->body().ops);
  std::vector<Dependence> all;
  for (const Op* first : accesses) {
    for (const Op* second : accesses) {
      if (std::optional<Dependence> found = between(first, second, occasion)) all.push_back(std::move(*found));
    }
  }
  return all;
}

std::optional<Dependence> Dependences::first_carried_by(Op* loop) {
  const Ops accesses = accesses_in(loop->body().ops);
  return find(accesses, accesses, {.scope = loop->parent, .carrier = loop});
}

ir::Range Dependences::distance(const Dependence& dependence, const Op* loop) {
  const auto& [earlier, later, occasion, accumulation] = dependence;
  const ir::Range any;
  if (overlap_anywhere(earlier, later)) return any;
  const Pair pair(maps(), earlier, later, *occasion.scope, occasion.within);
  const Value step = coordinate(pair, loop, Copy::Second) - coordinate(pair, loop, Copy::First);
  isl_set* steps = isl_set_from_pw_aff(step.copy());
  steps = isl_set_intersect_params(steps, isl_set_params(pair.common(order_of(pair, occasion)).copy()));
  const Set all(isl_set_project_out_all_params(steps));
  return {integer_or(isl_set_dim_min_val(all.copy(), 0), any.low),
          integer_or(isl_set_dim_max_val(all.copy(), 0), any.high)};
}

std::optional<Witness> Dependences::example(const Dependence& dependence) {
  const auto& [earlier, later, occasion, accumulation] = dependence;
  if (!example_) example_.emplace(function_, Invariants::Example);
  if (overlap_anywhere(earlier, later) || depends_on_unknowns(*example_, earlier, later)) return std::nullopt;
  const Pair pair(*example_, earlier, later, *occasion.scope, occasion.within);
  std::vector<Value> values[2];
  for (const Op* loop : loops_around(earlier, occasion)) values[0].push_back(variable(pair, loop, Copy::First));
  for (const Op* loop : loops_around(later, occasion)) values[1].push_back(variable(pair, loop, Copy::Second));
  return pair.earliest(order_of(pair, occasion), values);
}

}  // namespace tilery::analysis
