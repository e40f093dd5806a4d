#include <algorithm>

#include "analysis/access_maps.h"
#include "analysis/event.h"
#include "analysis/intervals.h"
#include "analysis/magnitude.h"
#include "ir/fold.h"
#include "ir/remarks.h"
#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {
namespace {

using analysis::Set;
using ir::Kind;
using ir::Op;
using ir::Verdict;

// Only the front end's own loops are Parallel this early, and they leave nothing to settle.
bool in_user_loop(const Op* op) {
  bool found = false;
  for (const ir::Block* block = op->parent; block->owner; block = block->outer) {
    if (block->owner->attrs.mode == ir::Mode::Parallel) return false;
    found |= block->owner->is(Kind::For) || block->owner->is(Kind::Tile);
  }
  return found;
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

// Whether an index multiplies variables or divides by one, as in a[i * m + j] and a[p // m].
bool is_nonlinear(Op* index, int depth = 0) {
  constexpr int kDeepest = 4;
  return std::ranges::any_of(linear_form(index).terms, [&](const ir::Linear::Term& term) {
    const Op* atom = term.atom;
    if (atom->invariant() || depth == kDeepest) return false;
    if (atom->is(Kind::FloorDiv))
      return !atom->operands[1]->is(Kind::Const) || is_nonlinear(atom->operands[0], depth + 1);
    return atom->is(Kind::Mul) || (atom->is(Kind::Mod) && depth > 0);
  });
}

bool is_subscript(const ir::Linear::Term& term) { return term.atom->is(Kind::Subscript); }

class BoundsProver : public ir::Rewriter {
 public:
  explicit BoundsProver(const ir::Function& function) : Rewriter(function), variables_(function) {
    bound_variables(function, variables_);
  }

 private:
  Op* rewrite(Op* old) override {
    switch (old->kind) {
      case Kind::Subscript: return subscript(old);
      case Kind::Check: return check(old);
      case Kind::Min:
      case Kind::Max:
      case Kind::Eq:
      case Kind::Ne:
      case Kind::Lt:
      case Kind::Le: return settle(old);
      default:
        if (listening(b) && is_access(old)) remark_on_access(old);
        return old->is(Kind::Load) && variables_.bounds.contains(array_of(old)) ? bounded_load(old) : copy(old);
    }
  }

  // A range settles checks for overflow. A short one lets a device add two such values in 32 bits.
  Op* bounded_load(Op* old) {
    constexpr int64_t kShort = (1 << 30) - 2;
    const analysis::Bounds& bounds = variables_.bounds.at(array_of(old));
    ir::Range range;
    range.low = bounds.least.value_or(range.low);
    for (const auto& [index, slack] : bounds.ceilings) {
      Op* is_short = b.le(map(index), b.index(kShort));
      const bool narrow = bounds.least && ir::hint(b.context(), is_short) && holds(b, is_short);
      const int64_t high = std::min(map(index)->range.high, narrow ? kShort : ir::Range{}.high - slack);
      range.high = std::min(range.high, high + slack);
    }
    return b.assume(copy(old), range);
  }

  void remark_on_access(const Op* access) const {
    const auto was_checked = [](Op* index) { return std::ranges::any_of(linear_form(index).terms, is_subscript); };
    const Op* array = array_of(access);
    const bool is_users = array->type.form == ir::Form::Buffer && !array->is(Kind::Var) && !array->attrs.text.empty();
    if (is_users && std::ranges::none_of(subscripts_of(access), was_checked)) {
      b.context().remarks->list.push_back({access->source, Verdict::Proven, array->attrs.text, "in bounds"});
    }
  }

  // The builder's last guard must have been cleared before the proof.
  void remark_on_check(const Op* check, bool stays) {
    const std::string_view error = kErrorNames[static_cast<int>(check->attrs.error)];
    if (stays) return remark(b, Verdict::Checked, check, "tested in place for {}, {}", error, obstacle(check));
    const std::string claim = check->attrs.error == ErrorKind::IndexError ? "in bounds" : fmt::format("no {}", error);
    if (!b.last_guard) return remark(b, Verdict::Proven, check, "{}", claim);
    constexpr size_t kLongestTest = 60;
    const std::string test = expression_of(b.context(), b.last_guard);
    const bool legible = test.size() <= kLongestTest && test.find("...") == std::string::npos;
    remark(b, Verdict::Guarded, check, "{}{}", claim, legible ? " if " + test : "");
  }

  std::string_view obstacle(const Op* check) {
    if (!follows_loops(check)) return "since it depends on data";
    if (check->attrs.combiner != Kind::None) return "since its numbers may be enormous in this call";
    new_question();
    const Set failing = maps().failing(check);
    const ir::Ops atoms = analysis::atoms_of(failing);
    // A sum is only left whole when it has too many parts.
    const auto is_sum = [](const Op* atom) { return atom->is(Kind::Add) || atom->is(Kind::Sub); };
    if (!maps().before(check, failing) || std::ranges::any_of(atoms, is_sum))
      return "since the proof passed its budget";
    const auto is_opaque = [](const Op* atom) { return !atom->invariant() && analysis::is_unknown(atom); };
    return std::ranges::any_of(atoms, is_opaque) ? "since it is not affine" : "since it may fail in this call";
  }

  Op* check(Op* old) {
    map(old->operands[0]);
    b.last_guard = nullptr;
    const bool stays = may_fail(old);
    // The tests of shapes that every whole-array operation makes would drown the rest.
    if (listening(b) && (stays || !old->operands[0]->invariant())) remark_on_check(old, stays);
    return stays ? copy(old) : nullptr;
  }

  analysis::AccessMaps& maps() {
    if (!maps_) maps_.emplace(old_function, analysis::Invariants::Symbolic, &variables_);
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
      if (exact_range(check->attrs.combiner, map(check->operands[1])->range, map(check->operands[2])->range))
        return false;
      return !stays_below(magnitudes_.of(check->attrs.combiner, check->operands[1], check->operands[2]), real(0x1p62));
    }
    if (is_float_test(check->operands[0])) return true;
    new_question();
    return may_happen(check, maps().failing(check));
  }

  Op* real(double value) { return b.real(ir::value_type(DType::F64), value); }
  bool stays_below(Op* magnitude, Op* limit) { return magnitude && b.decide(b.lt(magnitude, limit)); }

  // Whether the ends of an index that is not affine show that it is at least `least` and below `extent`.
  bool lies_between(Op* index, Op* least, Op* extent) {
    Op* low = intervals_.lowest(index);
    Op* high = intervals_.highest(index);
    return low && high && stays_below(magnitudes_.of(index), real(0x1p62)) &&
           b.decide(b.both(b.le(least, low), b.lt(high, extent)));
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
    Op* index = map(old->operands[0]);
    Op* extent = map(old->operands[1]);
    b.last_guard = nullptr;
    const bool by_ends = is_nonlinear(old->operands[0]) && ir::hint(b.context(), extent);
    const bool plain = by_ends && lies_between(old->operands[0], b.index(0), extent);
    const bool wraps = !plain && may_wrap(old);
    const bool fits = plain || (by_ends && wraps && lies_between(old->operands[0], b.mul(extent, -1), extent));
    const bool stays = !fits && may_fail(old);
    if (listening(b)) remark_on_check(old, stays);
    if (stays) {
      ir::Attributes attrs = old->attrs;
      if (!wraps) attrs.flags &= ~ir::kWraps;
      return copy(old, std::move(attrs));
    }
    return wraps ? b.select(b.lt(index, b.index(0)), b.add(index, extent), index) : index;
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

  analysis::Variables variables_;
  std::optional<analysis::AccessMaps> maps_;
  analysis::Magnitudes magnitudes_{*this};
  analysis::Intervals intervals_{*this};
};

}  // namespace

ir::Function prove_bounds(const ir::Function& function, const Target& /*target*/) {
  return BoundsProver(function).run();
}

}  // namespace tilery::transform
