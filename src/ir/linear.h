// Indices as sums of multiples of other indices. The builder gives equal sums one operation.
#pragma once

#include "ir/ir.h"

namespace tilery::ir {

struct Linear {
  struct Term {
    Op* atom;
    int64_t factor;
    bool operator==(const Term&) const = default;
  };
  std::vector<Term> terms;  // Outermost atoms first, so that partial sums leave loops.
  int64_t constant = 0;

  // Adds factor * other.
  Linear& add(const Linear& other, int64_t factor = 1);
  int64_t factor_of(const Op* atom) const;
  Linear without(const Op* atom) const;
  bool operator==(const Linear&) const = default;
};

Linear linear_form(Op* index);

// Bounds on a sum, from its atoms' ranges and from the extents of the loops whose indices it holds.
Range range_of(const Linear& sum);

}  // namespace tilery::ir
