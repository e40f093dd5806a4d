// Which elements each access of tensor-stage IR touches in which iterations, and what is known wherever it runs.
//
// One traversal finds the accesses of all arrays and the checks before each; a relation is handed to isl when first
// asked for. Everything here errs towards more iterations and more elements.
#pragma once

#include <unordered_map>

#include "analysis/affine.h"

namespace tilery::analysis {

enum class Use : uint8_t { Read, Write };

class AccessMaps {
 public:
  // With `variables`, what is known includes their bounds and the conditions of While loops.
  explicit AccessMaps(const ir::Function& function, Invariants invariants = Invariants::Symbolic,
                      const Variables* variables = nullptr);

  Affine& affine() { return affine_; }

  // What holds where an operation of the body runs, about `subject`'s atoms too: the guards, the bounds of its loops,
  // the conditions that it stands under and, unless it is pure and may move, the checks before it.
  Set before(const ir::Op* op, const Set& subject);

  // The bounds of the loops around a block, and the conditions that it stands under.
  Set domain(const ir::Block& block);

  // Where a Check or Subscript fails.
  Set failing(const ir::Op* check);

  // The element that an access touches, as a function of atoms, wherever it runs.
  Set footprint(const ir::Op* access);

  // The same as a relation from some values, with only invariants as parameters.
  Map relation(const ir::Op* access, const ir::Ops& indices);
  // From the indices of the regions around the access, outermost first. A tile gives its begin and its size.
  Map relation(const ir::Op* access);
  // The like for the elements that a Tensor's region gives it.
  Map definition(const ir::Op* tensor, const ir::Ops& indices);

  // All the elements that an array may have.
  Set elements(const ir::Op* array);

  // What the guards and the ranges of values say of `subject`'s atoms.
  Set assumed(const Set& subject);

  const ir::Ops& accesses_of(const ir::Op* array) { return accesses_[array]; }

  // Every element of an array that the function reads, or writes.
  Set range(const ir::Op* array, Use use);

 private:
  // A check that has passed, linked to the one before it.
  struct Passed {
    const ir::Op* check;
    const Passed* earlier;
  };

  void visit(const ir::Block& block, const Passed* passed);
  Map pairs(const ir::Op* array, const ir::Ops& indices, std::span<ir::Op* const> subscripts, const ir::Block& block,
            const Passed* passed);
  Set box_of(const ir::Op* array);
  Set passing(const ir::Op* check);
  Set with_passed(Set known, const Passed* passed);
  Set with_bounds(Set known);
  Set where_true(const ir::Op* condition);

  Affine affine_;  // Outlives the members below.
  const Variables* variables_;
  ir::Ops guards_;
  std::deque<Passed> links_;
  std::unordered_map<const ir::Op*, const Passed*> passed_;  // Before each access and check.
  std::unordered_map<const ir::Op*, ir::Ops> accesses_;
  std::unordered_map<const ir::Block*, Set> domains_;
  std::unordered_map<const ir::Op*, Set> passing_;
  std::unordered_map<const ir::Op*, Set> footprints_;
};

}  // namespace tilery::analysis
