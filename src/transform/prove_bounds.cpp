#include <algorithm>

#include "analysis/access_maps.h"
#include "analysis/event.h"
#include "analysis/magnitude.h"
#include "ir/fold.h"
#include "transform/passes.h"

namespace tilery::transform {
namespace {

using analysis::Set;
using ir::Kind;
using ir::Op;

bool in_user_loop(const Op* op) {
  for (const ir::Block* block = op->parent; block->owner; block = block->outer) {
    if (block->owner->is(Kind::For) || block->owner->is(Kind::Tile)) return true;
  }
  return false;
}

// Whether an index is a function of loop indices and invariants alone, so that the loops' bounds may decide it.
bool follows_loops(const Op* op, int depth = 0) {
  constexpr int kDeepest = 6;
  if (op->invariant() || op->is(Kind::None) || depth == kDeepest) return true;
  if (!op->has(ir::kPure | ir::kFails) || is_float(op->dtype())) return false;
  return std::ranges::all_of(op->operands, [&](const Op* operand) { return follows_loops(operand, depth + 1); });
}

bool is_float_test(const Op* condition) {
  if (condition->is(Kind::Not) || condition->is(Kind::And)) return is_float_test(condition->operands[0]);
  return condition->has(ir::kGivesBool) && is_float(condition->operands[0]->dtype());
}

bool has_product(Op* index) {
  return std::ranges::any_of(linear_form(index).terms, [](const ir::Linear::Term& term) {
    return term.atom->is(Kind::Mul) && !term.atom->invariant();
  });
}

class BoundsProver : public ir::Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Op* rewrite(Op* old) override {
    switch (old->kind) {
      case Kind::Subscript: return subscript(old);
      case Kind::Check: return may_fail(old) ? copy(old) : nullptr;
      case Kind::Min:
      case Kind::Max:
      case Kind::Eq:
      case Kind::Ne:
      case Kind::Lt:
      case Kind::Le: return settle(old);
      default: return copy(old);
    }
  }

  analysis::AccessMaps& maps() {
    if (!maps_) maps_.emplace(old_function);
    return *maps_;
  }

  analysis::Affine& new_question() {
    maps().affine().start_question();
    return maps().affine();
  }

  // Whether a call of the class that is being compiled may reach `op` with its atoms in `set`.
  bool may_happen(const Op* op, const Set& set) {
    const Set known = maps().before(op, set);
    return analysis::Event{known & set, known}.decide(*this, /*blame_idle_calls=*/true);
  }

  bool may_fail(Op* check) {
    const ir::Ops operands = map(std::span(check->operands).first(check->is(Kind::Check) ? 1 : 2));
    if (check->is(Kind::Check) && ir::hint(b.context(), operands[0])) return !b.decide(operands[0]);
    if (check->is(Kind::Subscript) && operands[0]->range.low >= 0 && is_constant(b.lt(operands[0], operands[1]), 1)) {
      return false;
    }
    if (check->attrs.combiner != Kind::None) {
      return !stays_below(magnitudes_.of(check->attrs.combiner, check->operands[1], check->operands[2]), real(0x1p62));
    }
    if (is_float_test(check->operands[0])) return true;
    new_question();
    return may_happen(check, maps().failing(check));
  }

  Op* real(double value) { return b.real(ir::value_type(DType::F64), value); }
  bool stays_below(Op* magnitude, Op* limit) { return magnitude && b.decide(b.lt(magnitude, limit)); }

  // For a[i * m + j], which is not affine. A magnitude says nothing of the sign, so a negative index must wrap.
  bool product_fits(Op* subscript) {
    Op* extent = subscript->operands[1];
    if (!subscript->flag(ir::kWraps) || !ir::hint(b.context(), extent) || !has_product(subscript->operands[0]))
      return false;
    return stays_below(magnitudes_.of(subscript->operands[0]), b.min(b.cast(map(extent), DType::F64), real(0x1p53)));
  }

  // A subscript that is the same throughout a call wraps once, which is cheaper than a second variant.
  bool may_wrap(Op* subscript) {
    Op* index = subscript->operands[0];
    if (!subscript->flag(ir::kWraps) || map(index)->range.low >= 0) return false;
    if (index->invariant()) return true;
    analysis::Affine& affine = new_question();
    return may_happen(subscript, lt(affine.value(index), affine.constant(0)));
  }

  Op* subscript(Op* old) {
    const bool wraps = may_wrap(old);
    if (!product_fits(old) && may_fail(old)) {
      ir::Attributes attrs = old->attrs;
      if (!wraps) attrs.flags &= ~ir::kWraps;
      return copy(old, std::move(attrs));
    }
    Op* index = map(old->operands[0]);
    return wraps ? b.select(b.lt(index, b.index(0)), b.add(index, map(old->operands[1])), index) : index;
  }

  Op* settle(Op* old) {
    Op* plain = copy(old);
    if (!plain->is(old->kind) || old->operands[0]->dtype() != DType::Index || !in_user_loop(old) ||
        !follows_loops(old)) {
      return plain;
    }
    analysis::Affine& affine = new_question();
    const auto never = [&](const Set& set) { return surely_empty(maps().before(old, set) & set); };
    // Whether a[i * k : ...] counts from the end is up to the sign of k, which is worth a variant.
    if (old->is(Kind::Lt) && is_constant(old->operands[1], 0) && has_product(old->operands[0])) {
      return may_happen(old, affine.where(old)) ? plain : b.boolean(false);
    }
    if (old->has(ir::kGivesBool)) {
      return never(affine.where(old, false)) ? b.boolean(true) : never(affine.where(old)) ? b.boolean(false) : plain;
    }
    for (Op* operand : old->operands) {
      if (never(ne(affine.value(old), affine.value(operand)))) return map(operand);
    }
    return plain;
  }

  std::optional<analysis::AccessMaps> maps_;
  analysis::Magnitudes magnitudes_{*this};
};

}  // namespace

ir::Function prove_bounds(const ir::Function& function, const Target& /*target*/) {
  return BoundsProver(function).run();
}

}  // namespace tilery::transform
