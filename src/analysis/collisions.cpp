#include "analysis/collisions.h"

#include <isl/point.h>
#include <isl/space.h>

#include <algorithm>

#include "ir/linear.h"

namespace tilery::analysis {
namespace {

using ir::Kind;
using ir::Op;

using Point = Handle<isl_point, isl_point_copy, isl_point_free>;

constexpr int kMostRelatedProducts = 4;

// Whether a value is computed at most once in an execution of `scope`.
bool fixed_during(const Op* value, const ir::Block& scope) {
  if (!inside(value, scope)) return true;
  for (const ir::Block* block = value->parent; block != &scope; block = block->outer) {
    if (!block->owner->is(Kind::If)) return false;
  }
  return true;
}

// Two accesses side by side. The second has its own copy of each atom that may change within the scope.
class Pair {
 public:
  Pair(AccessMaps& maps, const Op* first, const Op* second, const ir::Block& scope)
      : affine_(maps.affine()), scope_(scope) {
    affine_.start_question();
    first_ = maps.footprint(first);
    second_ = maps.footprint(second);
    second_atoms_ = atoms_of(second_);
    for (int at = 0; at < std::ssize(second_atoms_); ++at) {
      second_ = Set(isl_set_set_dim_id(second_.copy(), isl_dim_param, at, second_id(second_atoms_[at]).copy()));
    }
  }

  Value value(const Op* op, Copy copy) const {
    Value value = affine_.value(op);
    for (int at = 0; copy == Copy::Second && at < isl_pw_aff_dim(value.get(), isl_dim_param); ++at) {
      const Id id(isl_pw_aff_get_dim_id(value.get(), isl_dim_param, at));
      const auto* atom = static_cast<const Op*>(isl_id_get_user(id.get()));
      value = Value(isl_pw_aff_set_dim_id(value.copy(), isl_dim_param, at, second_id(atom).copy()));
    }
    return value;
  }

  // The elements that both touch.
  Set common(const Set& order) const {
    return with_arithmetic(Set(isl_set_intersect_params((first_ & second_).copy(), order.copy())));
  }

  Event event(const Set& order) const {
    const auto atoms = [](const Set& elements) { return Set(isl_set_params(elements.copy())); };
    const Set happens = atoms(common(order));
    return {happens, surely_empty(happens) ? happens : atoms(first_) & atoms(second_) & order};
  }

  // Where one access's iteration of a loop ends before the other's begins.
  Set precedes(const Op* loop, Copy earlier) const {
    const ir::Ops& args = loop->body().args;
    const Value size = loop->is(Kind::Tile) ? value(args[1], earlier) : affine_.constant(1);
    return le(value(args[0], earlier) + size, value(args[0], earlier == Copy::First ? Copy::Second : Copy::First));
  }

 private:
  Id second_id(const Op* atom) const {
    return affine_.id_of(atom, fixed_during(atom, scope_) ? Copy::First : Copy::Second);
  }

  Value difference(const Op* first, const Op* second) const {
    return value(first, Copy::First) - value(second, Copy::Second);
  }

  // Relates the two sides' products and quotients, so that a[i * m + j] and a[i // m, i % m] are seen to be distinct.
  Set with_arithmetic(Set elements) const {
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

  Affine& affine_;
  const ir::Block& scope_;
  Set first_;
  Set second_;
  ir::Ops second_atoms_;
};

Set apart(const Pair& pair, const Op* first, const Op* second, const Op* loop) {
  const Set forwards = pair.precedes(loop, Copy::First);
  return first == second ? forwards : forwards | pair.precedes(loop, Copy::Second);
}

// If a subscript stays within a stretch that belongs to one iteration of the loop, the start of that stretch.
std::optional<ir::Linear> own_stretch(Op* subscript, const Op* loop) {
  const ir::Block& body = loop->body();
  const ir::Linear sum = linear_form(subscript);
  const int64_t step = sum.factor_of(body.args[0]);
  if (step == 0) return std::nullopt;
  ir::Linear start{.constant = sum.constant};
  int offsets = 0;
  for (const auto& [atom, factor] : sum.terms) {
    if (atom == body.args[0] || !inside(atom, body)) {
      start.terms.push_back({atom, factor});
      continue;
    }
    if (!loop->is(Kind::Tile) || !atom->is(Kind::None) || factor != step || ++offsets > 1) return std::nullopt;
    const Op* owner = atom->parent->owner;
    const auto axis = std::ranges::find(atom->parent->args, atom) - atom->parent->args.begin();
    if (owner->is(Kind::Tile) || owner->operands[axis] != body.args[1]) return std::nullopt;
  }
  return start;
}

}  // namespace

bool overlap_anywhere(const Op* first, const Op* second) {
  const Op* array = array_of(first);
  return array == array_of(second) ? array->flag(ir::kSelfOverlap) : may_alias(array, array_of(second));
}

Event meeting(AccessMaps& maps, const Op* first, const Op* second, const ir::Block& scope) {
  const Pair pair(maps, first, second, scope);
  return pair.event(maps.affine().everything());
}

Event collision(AccessMaps& maps, const Op* first, const Op* second, const Op* loop) {
  const Pair pair(maps, first, second, *loop->parent);
  return pair.event(apart(pair, first, second, loop));
}

bool plainly_apart(const Op* first, const Op* second, const Op* loop) {
  for (size_t axis = 0; axis < subscripts_of(first).size(); ++axis) {
    const std::optional<ir::Linear> a = own_stretch(subscripts_of(first)[axis], loop);
    const std::optional<ir::Linear> b = own_stretch(subscripts_of(second)[axis], loop);
    if (!a || !b || a->terms != b->terms) continue;
    // Both move in steps of one size, so they meet only if they start a whole number of steps apart.
    const __int128 gap = __int128{a->constant} - b->constant;
    if (gap == 0 || gap % a->factor_of(loop->body().args[0]) != 0) return true;
  }
  return false;
}

bool depends_on_unknowns(AccessMaps& example, const Op* first, const Op* second) {
  example.affine().start_question();
  return std::ranges::any_of(std::array{first, second}, [&](const Op* access) {
    for (const ir::Block* block = access->parent; block->owner; block = block->outer) {
      if (block->owner->is(Kind::While)) return true;
    }
    const Set footprint = example.footprint(access);
    return !footprint || std::ranges::any_of(atoms_of(footprint), is_unknown);
  });
}

std::optional<Witness> find_witness(AccessMaps& example, const Op* first, const Op* second, const Op* loop,
                                    const ir::Ops (&indices)[2]) {
  if (depends_on_unknowns(example, first, second)) return std::nullopt;
  const Pair pair(example, first, second, *loop->parent);
  isl_set* tuples = isl_set_from_params(example.affine().everything().copy());
  for (const Copy copy : {Copy::First, Copy::Second}) {
    for (const Op* index : indices[static_cast<int>(copy)]) {
      tuples = isl_set_flat_product(tuples, isl_set_from_pw_aff(pair.value(index, copy).copy()));
    }
  }
  tuples = isl_set_flat_product(tuples, pair.common(apart(pair, first, second, loop)).copy());
  const Point earliest(isl_set_sample_point(isl_set_lexmin(isl_set_project_out_all_params(tuples))));
  if (isl_point_is_void(earliest.get()) != isl_bool_false) return std::nullopt;

  int at = 0;
  bool complete = true;
  const auto take = [&](size_t count) {
    std::vector<int64_t> coordinates;
    while (coordinates.size() < count) {
      const Number coordinate(isl_point_get_coordinate_val(earliest.get(), isl_dim_set, at++));
      complete = complete && coordinate;
      coordinates.push_back(isl_val_get_num_si(coordinate.get()));
    }
    return coordinates;
  };
  Witness witness{{take(indices[0].size()), take(indices[1].size())}, take(subscripts_of(first).size())};
  return complete ? std::optional(std::move(witness)) : std::nullopt;
}

}  // namespace tilery::analysis
