#include "analysis/pair.h"

#include <isl/point.h>
#include <isl/space.h>

namespace tilery::analysis {
namespace {

using ir::Kind;
using ir::Op;

using Point = Handle<isl_point, isl_point_copy, isl_point_free>;

constexpr int kMostRelatedProducts = 4;

}  // namespace

bool fixed_during(const Op* value, const ir::Block& scope) {
  if (!inside(value, scope)) return true;
  for (const ir::Block* block = value->parent; block != &scope; block = block->outer) {
    if (!block->owner->is(Kind::If)) return false;
  }
  return true;
}

Pair::Pair(AccessMaps& maps, const Op* first, const Op* second, const ir::Block& scope, const ir::Block* within)
    : affine_(maps.affine()), scope_(scope), rank_(subscripts_of(first).size()) {
  affine_.start_question();
  const auto footprint = [&](const Op* access) {
    const Set own = maps.footprint(access);
    return within && !inside(access, *within) ? Set(isl_set_intersect_params(own.copy(), maps.domain(*within).copy()))
                                              : own;
  };
  first_ = footprint(first);
  second_ = footprint(second);
  second_atoms_ = atoms_of(second_);
  for (int at = 0; at < std::ssize(second_atoms_); ++at) {
    second_ = Set(isl_set_set_dim_id(second_.copy(), isl_dim_param, at, second_id(second_atoms_[at]).copy()));
  }
}

Value Pair::value(const Op* op, Copy copy) const {
  Value value = affine_.value(op);
  for (int at = 0; copy == Copy::Second && at < isl_pw_aff_dim(value.get(), isl_dim_param); ++at) {
    const Id id(isl_pw_aff_get_dim_id(value.get(), isl_dim_param, at));
    const auto* atom = static_cast<const Op*>(isl_id_get_user(id.get()));
    value = Value(isl_pw_aff_set_dim_id(value.copy(), isl_dim_param, at, second_id(atom).copy()));
  }
  return value;
}

Set Pair::precedes(const Op* loop, Copy earlier) const {
  const ir::Ops& args = loop->body().args;
  const Value size = loop->is(Kind::Tile) ? value(args[1], earlier) : affine_.constant(1);
  return le(value(args[0], earlier) + size, value(args[0], earlier == Copy::First ? Copy::Second : Copy::First));
}

Set Pair::common(const Set& order) const {
  return with_arithmetic(Set(isl_set_intersect_params((first_ & second_).copy(), order.copy())));
}

bool Pair::never_meet(const Set& order) const {
  isl_set* ordered = isl_set_intersect_params(first_.copy(), order.copy());
  return surely_empty(with_arithmetic(Set(isl_set_intersect(ordered, second_.copy()))));
}

Event Pair::event(const Set& order) const {
  const auto atoms = [](const Set& elements) { return Set(isl_set_params(elements.copy())); };
  const Set happens = atoms(common(order));
  return {happens, surely_empty(happens) ? happens : atoms(first_) & atoms(second_) & order};
}

std::optional<Witness> Pair::earliest(const Set& order, const std::vector<Value> (&values)[2]) const {
  isl_set* tuples = isl_set_from_params(affine_.everything().copy());
  for (const std::vector<Value>& side : values) {
    for (const Value& value : side) tuples = isl_set_flat_product(tuples, isl_set_from_pw_aff(value.copy()));
  }
  tuples = isl_set_flat_product(tuples, common(order).copy());
  const Point point(isl_set_sample_point(isl_set_lexmin(isl_set_project_out_all_params(tuples))));
  if (isl_point_is_void(point.get()) != isl_bool_false) return std::nullopt;

  int at = 0;
  bool complete = true;
  const auto take = [&](size_t count) {
    std::vector<int64_t> coordinates;
    while (coordinates.size() < count) {
      const Number coordinate(isl_point_get_coordinate_val(point.get(), isl_dim_set, at++));
      complete = complete && coordinate;
      coordinates.push_back(isl_val_get_num_si(coordinate.get()));
    }
    return coordinates;
  };
  Witness witness{{take(values[0].size()), take(values[1].size())}, take(rank_)};
  return complete ? std::optional(std::move(witness)) : std::nullopt;
}

Id Pair::second_id(const Op* atom) const {
  return affine_.id_of(atom, fixed_during(atom, scope_) ? Copy::First : Copy::Second);
}

Value Pair::difference(const Op* first, const Op* second) const {
  return value(first, Copy::First) - value(second, Copy::Second);
}

// Relates the two sides' products and quotients, so that a[i * m + j] and a[i // m, i % m] are seen to be distinct.
Set Pair::with_arithmetic(Set elements) const {
  const auto add = [&](const Set& facts) {
    elements = coalesced(Set(isl_set_intersect_params(elements.copy(), facts.copy())));
  };
  const auto varies = [&](const Op* atom) { return atom->dtype() == DType::Index && !fixed_during(atom, scope_); };
  const ir::Ops first_atoms = atoms_of(first_);
  const Value zero = affine_.constant(0);
  int related = 0;
  for (const Op* a : first_atoms) {
    for (const Op* b : second_atoms_) {
      if (!varies(a) || !varies(b)) continue;
      if (a->is(Kind::FloorDiv) && b->is(Kind::Mod) && a->operands == b->operands &&
          fixed_during(a->operands[1], scope_)) {
        const Op* dividend = a->operands[0];
        add(eq(value(a->operands[1], Copy::First), zero) | ne(difference(a, a), zero) | ne(difference(b, b), zero) |
            eq(difference(dividend, dividend), zero));
      }
      if (!a->is(Kind::Mul) || !b->is(Kind::Mul)) continue;
      const int at_a = fixed_during(a->operands[0], scope_) ? 0 : 1;
      const Op* factor = a->operands[at_a];
      const int at_b = b->operands[0] == factor ? 0 : 1;
      if (b->operands[at_b] != factor || !fixed_during(factor, scope_) || ++related > kMostRelatedProducts) continue;
      add(affine_.product_facts(difference(a, b), value(factor, Copy::First),
                                difference(a->operands[1 - at_a], b->operands[1 - at_b])));
    }
  }
  return elements;
}

}  // namespace tilery::analysis
