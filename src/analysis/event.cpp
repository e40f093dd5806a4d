#include "analysis/event.h"

#include <isl/constraint.h>

#include <unordered_set>

#include "analysis/affine.h"
#include "ir/fold.h"

namespace tilery::analysis {
namespace {

using ir::Op;

using Aff = Handle<isl_aff, isl_aff_copy, isl_aff_free>;
using Constraint = Handle<isl_constraint, isl_constraint_copy, isl_constraint_free>;
using Constraints = Handle<isl_constraint_list, isl_constraint_list_copy, isl_constraint_list_free>;
using Piece = Handle<isl_basic_set, isl_basic_set_copy, isl_basic_set_free>;
using Pieces = Handle<isl_basic_set_list, isl_basic_set_list_copy, isl_basic_set_list_free>;

constexpr int kMostConstraints = 48;
constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();
constexpr int64_t kLargestFactor = int64_t{1} << 40;
constexpr int64_t kUsualLimit = int64_t{1} << 48;

// Spells membership of a set of invariants in the IR. A wrong "no" would cost memory safety, so no step may overflow.
class Membership {
 public:
  Membership(ir::Rewriter& rewriter, const Set& set)
      : b_(rewriter.builder()), set_(isl_set_compute_divs(set.copy())), too_large_(b_.boolean(false)) {
    for (Op* atom : atoms_of(set_)) {
      Op* value = b_.cast(rewriter.map(atom), DType::Index);
      spelt_ = spelt_ && ir::hint(b_.context(), value);
      atoms_.push_back(value);
    }
  }

  // A condition that is true for every member, and for some calls with enormous numbers; or null.
  Op* build() {
    const Pieces pieces(isl_set_get_basic_set_list(set_.get()));
    if (!pieces || !spelt_) return nullptr;
    Op* member = b_.boolean(false);
    for (int at = 0; at < isl_basic_set_list_size(pieces.get()); ++at) {
      member = b_.either(member, in_piece(Piece(isl_basic_set_list_get_at(pieces.get(), at))));
    }
    return spelt_ ? b_.either(member, too_large_) : nullptr;
  }

 private:
  Op* in_piece(const Piece& piece) {
    const Constraints constraints(isl_basic_set_get_constraint_list(piece.get()));
    spelt_ = spelt_ && constraints;
    Op* all = b_.boolean(true);
    for (int at = 0; spelt_ && at < isl_constraint_list_size(constraints.get()); ++at) {
      const Constraint constraint(isl_constraint_list_get_at(constraints.get(), at));
      const bool equality = isl_constraint_is_equality(constraint.get()) == isl_bool_true;
      all = b_.both(all, compare(sum_of(Aff(isl_constraint_get_aff(constraint.get()))), equality));
      spelt_ = spelt_ && ++constraints_ <= kMostConstraints;
    }
    return all;
  }

  int64_t integer(isl_val* owned, int64_t limit = kLargestFactor) {
    const Number number(owned);
    spelt_ = spelt_ && isl_val_is_int(number.get()) == isl_bool_true &&
             isl_val_cmp_si(Number(isl_val_abs(number.copy())).get(), limit) <= 0;
    return spelt_ ? isl_val_get_num_si(number.get()) : 0;
  }

  ir::Linear sum_of(const Aff& aff) {
    ir::Linear sum{.constant = integer(isl_aff_get_constant_val(aff.get()), kHighest)};
    for (int at = 0; at < std::ssize(atoms_); ++at) {
      sum.terms.push_back({atoms_[at], integer(isl_aff_get_coefficient_val(aff.get(), isl_dim_param, at))});
    }
    for (int at = 0; at < isl_aff_dim(aff.get(), isl_dim_div); ++at) {
      const int64_t factor = integer(isl_aff_get_coefficient_val(aff.get(), isl_dim_div, at));
      if (factor != 0) sum.terms.push_back({floor_of(Aff(isl_aff_get_div(aff.get(), at))), factor});
    }
    return sum;
  }

  Op* floor_of(const Aff& fraction) {
    const Number denominator(isl_aff_get_denominator_val(fraction.get()));
    const ir::Linear numerator = sum_of(Aff(isl_aff_scale_val(fraction.copy(), denominator.copy())));
    const int64_t half = kHighest / 2;
    return b_.floor_div(b_.sub(clamp(side(numerator, 1), half), clamp(side(numerator, -1), half)),
                        integer(denominator.copy()));
  }

  // sum == 0 or sum >= 0, with no term negated, so that comparing two sizes needs no arithmetic.
  Op* compare(ir::Linear sum, bool equality) {
    if (equality) return b_.eq(side(sum, -1), side(sum, 1));
    if (sum.constant >= 0) return b_.le(side(sum, -1), side(sum, 1));
    ++sum.constant;
    return b_.lt(side(sum, -1), side(sum, 1));
  }

  // The total of the terms that have a sign, without it.
  Op* side(const ir::Linear& sum, int64_t sign) {
    const int64_t constant = std::max<int64_t>(sign * sum.constant, 0);
    int64_t weight = 0;
    for (const auto& [atom, factor] : sum.terms) weight += std::max<int64_t>(sign * factor, 0);
    Op* total = b_.index(constant);
    for (const auto& [atom, factor] : sum.terms) {
      if (sign * factor > 0) total = b_.add(total, b_.mul(clamp(atom, (kHighest - constant) / weight), sign * factor));
    }
    return total;
  }

  // A call that the clamp would change counts as a member. Most clamps share one limit, and so their operations.
  Op* clamp(Op* value, int64_t limit) {
    if (limit == kHighest || (value->range.low >= -limit && value->range.high <= limit)) return value;
    limit = std::min(limit, kUsualLimit);
    Op* clamped = b_.min(b_.max(value, b_.index(-limit)), b_.index(limit));
    if (clamped_.insert(clamped).second) too_large_ = b_.either(too_large_, b_.ne(clamped, value));
    return clamped;
  }

  ir::Builder& b_;
  Set set_;
  ir::Ops atoms_;
  std::unordered_set<const Op*> clamped_;
  Op* too_large_;
  int constraints_ = 0;
  bool spelt_ = true;
};

bool decide_on(const Set& calls, ir::Rewriter& rewriter) {
  Op* member = Membership(rewriter, calls).build();
  return !member || rewriter.builder().decide(member);
}

}  // namespace

bool Event::decide(ir::Rewriter& rewriter, bool blame_idle_calls) const {
  if (impossible()) return false;
  const Set calls = on_invariants(happens);
  const Set busy = on_invariants(occasion);
  if (isl_set_is_subset(busy.get(), calls.get()) != isl_bool_false) return true;
  return decide_on(blame_idle_calls ? coalesced(Set(isl_set_gist(calls.copy(), busy.copy()))) : calls, rewriter);
}

bool Event::decide_exactly(ir::Rewriter& rewriter) const {
  return !impossible() && decide_on(on_invariants(happens), rewriter);
}

}  // namespace tilery::analysis
