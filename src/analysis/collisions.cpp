#include "analysis/collisions.h"

#include <algorithm>

#include "ir/linear.h"

namespace tilery::analysis {
namespace {

using ir::Kind;
using ir::Op;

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
  std::vector<Value> values[2];
  for (const Copy copy : {Copy::First, Copy::Second}) {
    const int side = static_cast<int>(copy);
    for (const Op* index : indices[side]) values[side].push_back(pair.value(index, copy));
  }
  return pair.earliest(apart(pair, first, second, loop), values);
}

}  // namespace tilery::analysis
