#include "support/layout.h"

#include <fmt/core.h>

#include "support/error.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>

#include "tilery/abi.h"

namespace tilery {
namespace {

// Any multiple of `step` from zero to `step * most`.
struct Term {
  int64_t step;
  int64_t most;
};

// A sum of terms, smallest step first.
class Terms {
 public:
  void add_axes(const Layout& layout) {
    for (size_t axis = 0; axis < layout.shape.size(); ++axis) {
      if (layout.shape[axis] > 1) add({std::abs(layout.strides[axis]), layout.shape[axis] - 1});
    }
  }

  void add(Term term) {
    size_t at = size_++;
    for (; at > 0 && terms_[at - 1].step > term.step; --at) terms_[at] = terms_[at - 1];
    terms_[at] = term;
  }

  // Drops zero steps, and joins neighbours whose sums leave no gap, which keeps the set of sums.
  void merge() {
    size_t kept = 0;
    for (const Term& term : view()) {
      if (term.step == 0) continue;
      Term* last = kept > 0 ? &terms_[kept - 1] : nullptr;
      if (last && term.step % last->step == 0 && term.step / last->step <= last->most + 1) {
        last->most += term.step / last->step * term.most;
      } else {
        terms_[kept++] = term;
      }
    }
    size_ = kept;
  }

  std::span<const Term> view() const { return {terms_.data(), size_}; }

 private:
  std::array<Term, (2 * TY_MAX_RANK) + 1> terms_;
  size_t size_ = 0;
};

// Whether the terms can add up to `total`; true as well once the budget is spent, since the problem is NP-hard.
bool may_sum_to(std::span<const Term> terms, int64_t total, int& budget) {
  if (terms.empty()) return total == 0;
  int64_t reach = 0;
  int64_t divisor = 0;
  for (const Term& term : terms.subspan(1)) divisor = std::gcd(divisor, term.step);
  // Only the smallest term can make up what the others' common divisor leaves over.
  if (divisor > 0 && total % divisor > terms[0].step * terms[0].most) return false;

  const Term largest = terms.back();
  const auto rest = terms.first(terms.size() - 1);
  for (const Term& term : rest) reach += term.step * term.most;
  for (int64_t n = std::min(largest.most, total / largest.step); n >= 0 && total - n * largest.step <= reach; --n) {
    --budget;
    if (budget < 0 || may_sum_to(rest, total - n * largest.step, budget)) return true;
  }
  return false;
}

bool same_elements(const Layout& first, const Layout& second) {
  if (first.address != second.address || first.item_bytes != second.item_bytes) return false;
  if (!std::ranges::equal(first.shape, second.shape)) return false;
  for (size_t axis = 0; axis < first.shape.size(); ++axis) {
    if (first.shape[axis] > 1 && first.strides[axis] != second.strides[axis]) return false;
  }
  return true;
}

// The shape and strides of simplify_space, as a table with a column per axis.
class Space {
 public:
  Space(int64_t* packed, int64_t rank, int64_t arrays) : packed_(packed), rank_(rank), arrays_(arrays) {}

  int64_t& extent(int64_t axis) const { return packed_[axis]; }
  int64_t& stride(int64_t array, int64_t axis) const { return packed_[(array + 1) * rank_ + axis]; }
  int64_t& offset(int64_t array) const { return packed_[(arrays_ + 1) * rank_ + array]; }

  void make_unit(int64_t axis) const {
    extent(axis) = 1;
    for (int64_t array = 0; array < arrays_; ++array) stride(array, axis) = 0;
  }

  void run_forwards(int64_t axis) const {
    int64_t leader = 0;
    while (leader < arrays_ && stride(leader, axis) == 0) ++leader;
    if (leader == arrays_ || stride(leader, axis) > 0 || extent(axis) == 0) return;
    for (int64_t array = 0; array < arrays_; ++array) {
      offset(array) += stride(array, axis) * (extent(axis) - 1);
      stride(array, axis) = -stride(array, axis);
    }
  }

  bool belongs_outside(int64_t axis, int64_t other) const {
    if (extent(axis) == 1 || extent(other) == 1) return extent(other) != 1;
    for (int64_t array = 0; array < arrays_; ++array) {
      const int64_t difference = std::abs(stride(array, axis)) - std::abs(stride(array, other));
      if (difference != 0) return difference > 0;
    }
    return false;
  }

  bool continues(int64_t outer, int64_t inner) const {
    for (int64_t array = 0; array < arrays_; ++array) {
      if (stride(array, outer) != stride(array, inner) * extent(inner)) return false;
    }
    return true;
  }

  void swap(int64_t axis, int64_t other) const {
    for (int64_t row = 0; row <= arrays_; ++row) std::swap(packed_[row * rank_ + axis], packed_[row * rank_ + other]);
  }

 private:
  int64_t* packed_;
  int64_t rank_;
  int64_t arrays_;
};

}  // namespace

void check_rank(int64_t rank) {
  if (rank <= TY_MAX_RANK) return;
  throw UserError(ErrorKind::ValueError, fmt::format("an array has {} axes, and Tilery takes at most {}. Merge some "
                                                     "with reshape.",
                                                     rank, static_cast<int>(TY_MAX_RANK)));
}

Overlap overlap(const Layout& first, const Layout& second) {
  const Footprint a = footprint(first);
  const Footprint b = footprint(second);
  if (std::max(a.begin, b.begin) >= std::min(a.end, b.end)) return Overlap::None;
  if (same_elements(first, second)) return Overlap::Identical;
  if (std::max(first.shape.size(), second.shape.size()) > TY_MAX_RANK) return Overlap::Partial;

  // A shared byte is some way up from the first array's lowest byte, and the rest of the way down from the second's
  // highest.
  Terms terms;
  terms.add({1, first.item_bytes + second.item_bytes - 2});
  terms.add_axes(first);
  terms.add_axes(second);
  terms.merge();
  int budget = 256;
  return may_sum_to(terms.view(), b.end - 1 - a.begin, budget) ? Overlap::Partial : Overlap::None;
}

bool overlaps_itself(const Layout& layout) {
  if (std::ranges::find(layout.shape, 0) != layout.shape.end()) return false;
  if (layout.shape.size() > TY_MAX_RANK) return true;
  Terms terms;
  terms.add_axes(layout);
  int64_t covered = layout.item_bytes;
  for (const Term& term : terms.view()) {
    if (term.step < covered) return true;
    covered += term.step * term.most;
  }
  return false;
}

void simplify_space(int64_t* packed, int64_t rank, int64_t arrays) {
  const Space space(packed, rank, arrays);
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (space.extent(axis) == 1) space.make_unit(axis);
    space.run_forwards(axis);
    for (int64_t at = axis; at > 0 && space.belongs_outside(at, at - 1); --at) space.swap(at, at - 1);
  }
  int64_t inner = rank - 1;
  for (int64_t axis = rank - 2; axis >= 0 && space.extent(axis) != 1; --axis) {
    if (space.continues(axis, inner)) {
      space.extent(inner) *= space.extent(axis);
      space.make_unit(axis);
    } else {
      space.swap(axis, --inner);
    }
  }
}

}  // namespace tilery
