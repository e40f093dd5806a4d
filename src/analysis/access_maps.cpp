#include "analysis/access_maps.h"

#include <isl/space.h>

#include <algorithm>

namespace tilery::analysis {
namespace {

using ir::Kind;
using ir::Op;

// These keep a long kernel's analysis linear in its length.
constexpr int kChecksConsidered = 32;
constexpr int kChecksAssumed = 6;
constexpr int kDivisionsAssumed = 2;

// Whether a check's outcome bears on a question, and would not just bring in more atoms.
bool bears_on(const Set& outcome, const ir::Ops& in_play) {
  const ir::Ops atoms = atoms_of(outcome);
  const auto is_in_play = [&](const Op* atom) { return std::ranges::find(in_play, atom) != in_play.end(); };
  const auto is_data_in_play = [&](const Op* atom) {
    return !atom->invariant() && is_unknown(atom) && is_in_play(atom);
  };
  return std::ranges::all_of(atoms, is_in_play) || std::ranges::any_of(atoms, is_data_in_play);
}

// The point whose coordinates are the values.
Set point(Affine& affine, std::span<Op* const> coordinates) {
  isl_set* tuple = isl_set_from_params(affine.everything().copy());
  for (const Op* coordinate : coordinates) {
    tuple = isl_set_flat_product(tuple, isl_set_from_pw_aff(affine.value(coordinate).copy()));
  }
  return Set(tuple);
}

// A set that holds everywhere, and has another's atoms.
Set about(const Set& subject) { return Set(isl_set_universe(isl_space_params(isl_set_get_space(subject.get())))); }

}  // namespace

AccessMaps::AccessMaps(const ir::Function& function, Invariants invariants, const Variables* variables)
    : affine_(*function.context, invariants, variables), variables_(variables) {
  // Most guards are about layout, which no subscript depends on.
  std::vector<bool> about_layout(function.op_count());
  for (Op* op : function.prologue().ops) {
    about_layout[op->id] =
        op->is(Kind::Stride) || op->is(Kind::Address) || op->is(Kind::Overlap) ||
        std::ranges::any_of(op->operands, [&](const Op* operand) -> bool { return about_layout[operand->id]; });
    if (op->is(Kind::Guard) && !about_layout[op->id]) guards_.push_back(op);
  }
  visit(function.body(), nullptr);
}

void AccessMaps::visit(const ir::Block& block, const Passed* passed) {
  for (Op* op : block.ops) {
    if (is_access(op)) accesses_[array_of(op)].push_back(op);
    if (is_access(op) || op->has(ir::kFails)) passed_[op] = passed;
    if (op->has(ir::kFails)) passed = &links_.emplace_back(Passed{op, passed});
    for (const ir::Block* region : op->regions) visit(*region, passed);
  }
}

Set AccessMaps::where_true(const Op* condition) {
  if (!variables_) return affine_.where(condition);
  Set all = affine_.everything();
  for (const Op* each : variables_->conjuncts(condition)) all = all & affine_.where(each);
  return all;
}

Set AccessMaps::domain(const ir::Block& block) {
  if (!block.owner) return affine_.everything();
  Set& known = domains_[&block];
  if (known) return known;
  Set entry = affine_.everything();
  const ir::Block& first = block.owner->body();
  if (block.owner->is(Kind::If))
    entry = &block == &first ? where_true(block.owner->operands[0]) : affine_.where(block.owner->operands[0], false);
  if (block.owner->is(Kind::While) && &block != &first && variables_) entry = where_true(first.yields[0]);
  for (const Op* index : block.args) entry = entry & le(affine_.constant(0), affine_.value(index));
  return known = affine_.extend(domain(*block.outer), entry);
}

Set AccessMaps::failing(const Op* check) {
  if (!check->is(Kind::Subscript)) return affine_.where(check->operands[0], false);
  const Value index = affine_.value(check->operands[0]);
  const Value extent = affine_.value(check->operands[1]);
  return lt(index, check->flag(ir::kWraps) ? -extent : affine_.constant(0)) | le(extent, index);
}

Set AccessMaps::passing(const Op* check) {
  if (!check->is(Kind::Subscript)) return affine_.where(check->operands[0]);
  Set& known = passing_[check];
  if (known) return known;
  const Value index = affine_.value(check->operands[0]);
  const Value extent = affine_.value(check->operands[1]);
  return known = le(check->flag(ir::kWraps) ? -extent : affine_.constant(0), index) & lt(index, extent);
}

// An outcome that is not convex multiplies the pieces. It is worth that only beside a product, for `stride != 0`.
Set AccessMaps::with_passed(Set known, const Passed* passed) {
  const ir::Ops in_play = atoms_of(known);
  const bool has_product = std::ranges::any_of(in_play, [](const Op* atom) { return atom->is(Kind::Mul); });
  int with_divisions = 0;
  const auto assume = [&](const Op* check) {
    if (check->attrs.combiner != Kind::None) return false;
    const Set outcome = passing(check);
    const int pieces = isl_set_n_basic_set(outcome.get());
    const bool useful = (pieces == 1 || (pieces == 2 && has_product)) && bears_on(outcome, in_play);
    if (!useful || (isl_set_involves_locals(outcome.get()) != isl_bool_false && ++with_divisions > kDivisionsAssumed))
      return false;
    known = affine_.extend(known, outcome);
    return true;
  };
  for (int seen = 0, assumed = 0; passed && seen < kChecksConsidered && assumed < kChecksAssumed; ++seen) {
    if (assume(passed->check)) ++assumed;
    passed = passed->earlier;
  }
  for (const Op* guard : guards_) assume(guard);
  return known;
}

Set AccessMaps::with_bounds(Set known) {
  if (!variables_) return known;
  for (const Op* atom : atoms_of(known)) {
    const auto bounds = variables_->bounds.find(atom->is(Kind::Load) ? array_of(atom) : nullptr);
    if (bounds == variables_->bounds.end()) continue;
    const Value value = affine_.value(atom);
    if (const std::optional<int64_t> least = bounds->second.least) known = known & le(affine_.constant(*least), value);
    for (const auto& [index, slack] : bounds->second.ceilings)
      known = affine_.extend(known, le(value, affine_.value(index) + affine_.constant(slack)));
  }
  return known;
}

Set AccessMaps::before(const Op* op, const Set& subject) {
  return with_passed(with_bounds(affine_.extend(domain(*op->parent), about(subject))),
                     op->has(ir::kPure) ? nullptr : passed_.at(op));
}

Set AccessMaps::footprint(const Op* access) {
  Set& known = footprints_[access];
  if (known) return known;
  const Set element = point(affine_, subscripts_of(access));
  return known = Set(isl_set_intersect_params(element.copy(), before(access, element).copy()));
}

Set AccessMaps::assumed(const Set& subject) {
  return with_passed(affine_.extend(affine_.everything(), about(subject)), nullptr);
}

// The elements of an array, in terms of the atoms of its shape.
Set AccessMaps::box_of(const Op* array) {
  isl_set* box = isl_set_from_params(affine_.everything().copy());
  for (const Op* extent : shape_of(array)) {
    isl_set* below = isl_map_domain(isl_map_intersect_range(
        isl_map_lex_lt(isl_space_add_dims(isl_space_set_from_params(isl_set_get_space(affine_.everything().get())),
                                          isl_dim_set, 1)),
        isl_set_from_pw_aff(affine_.value(extent).copy())));
    box = isl_set_flat_product(box, isl_set_lower_bound_si(below, isl_dim_set, 0, 0));
  }
  return Set(box);
}

Set AccessMaps::elements(const Op* array) { return on_invariants(box_of(array)); }

Map AccessMaps::pairs(const Op* array, const ir::Ops& indices, std::span<Op* const> subscripts, const ir::Block& block,
                      const Passed* passed) {
  const Set all(
      isl_set_flat_product(point(affine_, indices).copy(), (point(affine_, subscripts) & box_of(array)).copy()));
  const Set known = with_passed(affine_.extend(domain(block), about(all)), passed);
  const Set reached = on_invariants(Set(isl_set_intersect_params(all.copy(), known.copy())));
  return Map(isl_map_move_dims(isl_map_from_range(reached.copy()), isl_dim_in, 0, isl_dim_out, 0, indices.size()));
}

Map AccessMaps::relation(const Op* access, const ir::Ops& indices) {
  return pairs(array_of(access), indices, subscripts_of(access), *access->parent, passed_.at(access));
}

Map AccessMaps::relation(const Op* access) {
  affine_.start_question();
  ir::Ops indices;
  for (const ir::Block* block = access->parent; block; block = block->outer) {
    indices.insert(indices.begin(), block->args.begin(), block->args.end());
  }
  return relation(access, indices);
}

Map AccessMaps::definition(const Op* tensor, const ir::Ops& indices) {
  return pairs(tensor, indices, tensor->body().args, tensor->body(), nullptr);
}

Set AccessMaps::range(const Op* array, Use use) {
  affine_.start_question();
  const Set every_element = elements(array);
  Set touched(isl_set_empty(isl_set_get_space(every_element.get())));
  for (const Op* access : accesses_of(array)) {
    if (!access->has(use == Use::Read ? ir::kReads : ir::kWrites)) continue;
    touched = coalesced(touched | Set(isl_map_range(relation(access).copy())));
  }
  return touched ? touched : every_element;
}

}  // namespace tilery::analysis
