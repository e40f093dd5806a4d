// Two accesses of one array side by side, within one execution of a block around both.
#pragma once

#include "analysis/access_maps.h"
#include "analysis/event.h"

namespace tilery::analysis {

// Whether a value is computed at most once in an execution of `scope`.
bool fixed_during(const ir::Op* value, const ir::Block& scope);

struct Witness {
  std::vector<int64_t> indices[2];  // For each access, the values of the indices that were asked for.
  std::vector<int64_t> element;
};

// The second access has its own copy of each atom that may change within the scope. An `order` is a condition on both.
class Pair {
 public:
  // With `within`, a block under the scope, both accesses count as running once in each execution of that block.
  Pair(AccessMaps& maps, const ir::Op* first, const ir::Op* second, const ir::Block& scope,
       const ir::Block* within = nullptr);

  Affine& affine() const { return affine_; }
  Value value(const ir::Op* op, Copy copy) const;

  // Where one access's iteration of a loop ends before the other's begins.
  Set precedes(const ir::Op* loop, Copy earlier) const;

  // The elements that both touch.
  Set common(const Set& order) const;
  // Whether there are surely none; quicker than asking `common`, which tidies its answer.
  bool never_meet(const Set& order) const;
  Event event(const Set& order) const;

  // The meeting with the least `values` of the first access, and then of the second.
  std::optional<Witness> earliest(const Set& order, const std::vector<Value> (&values)[2]) const;

 private:
  Id second_id(const ir::Op* atom) const;
  Value difference(const ir::Op* first, const ir::Op* second) const;
  Set with_arithmetic(Set elements) const;

  Affine& affine_;
  const ir::Block& scope_;
  size_t rank_;
  Set first_;
  Set second_;
  ir::Ops second_atoms_;
};

}  // namespace tilery::analysis
