// What is known of the values that a function reads from its Vars.
#pragma once

#include <unordered_map>

#include "ir/ir.h"

namespace tilery::analysis {

// What a Var of type index lies within from its first store on.
struct Bounds {
  struct Ceiling {
    ir::Op* index;  // The same for as long as the Var lives.
    int64_t slack;  // The Var is at most this much more.
  };
  std::optional<int64_t> least;
  std::vector<Ceiling> ceilings;
};

class Variables {
 public:
  explicit Variables(const ir::Function& function);

  // The earliest name for what a Var held when this Load or Update came to it: a stored value, or a Load. Null if the
  // Update is the first to look.
  const ir::Op* origin(const ir::Op* access) const;
  // Conditions that are all true if this one is. It sees through the branch that Python's `and` leaves.
  std::vector<const ir::Op*> conjuncts(const ir::Op* condition) const;

  std::unordered_map<const ir::Op*, Bounds> bounds;  // By Var. Empty until bound_variables fills it.

 private:
  struct Held {
    const ir::Op* value = nullptr;
    std::vector<const ir::Op*> implies;  // If it is a bool, and true.
  };

  void visit(const ir::Block& block);
  void visit_access(const ir::Op* access);
  void visit_regions(const ir::Op* op);

  std::unordered_map<const ir::Op*, Held> held_;  // By Var, where the traversal stands.
  std::unordered_map<const ir::Op*, Held> seen_;  // By access.
};

// Finds bounds for the user's Vars that a While changes, by guessing tight ones and loosening those that a write may
// break. That is what shows the subscripts of a bisection to be in range.
void bound_variables(const ir::Function& function, Variables& variables);

}  // namespace tilery::analysis
