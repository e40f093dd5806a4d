// Pairs of accesses that must keep their order, because they may touch one element and one of them writes it.
#pragma once

#include <functional>

#include "analysis/pair.h"

namespace tilery::analysis {

// Whether two accesses fold values into an element in a way that gives the same in any order, rounding aside.
bool accumulate_alike(const ir::Op* first, const ir::Op* second);

// The accesses that a statement is or contains, leaving out those of immutable tensors.
ir::Ops accesses_in(std::span<ir::Op* const> statements);

// A For's coordinate is its variable if the step is 1, the negated variable if it is -1, and otherwise its index. So it
// rises by one per iteration. Distances and the order of a rearranged nest are in coordinates.
Value coordinate(const Pair& pair, const ir::Op* loop, Copy copy);

// Which executions of two accesses are meant.
struct Occasion {
  const ir::Block* scope = nullptr;       // Those within one execution of this block;
  const ir::Op* carrier = nullptr;        // if set, a loop in it, with the first access in an earlier iteration;
  std::function<Set(const Pair&)> where;  // if set, under this condition.
  const ir::Block* within = nullptr;      // As for Pair.
  bool includes_accumulations = false;    // Even of those that may be reordered.
};

struct Dependence {
  const ir::Op* earlier;
  const ir::Op* later;
  Occasion occasion;
  bool is_accumulation = false;  // The order does not matter, as long as the two do not run at once.
};

// Answers hold for every call that the function's guards admit. Past isl's budget, they are the cautious ones.
class Dependences {
 public:
  explicit Dependences(const ir::Function& function) : function_(function) {}

  const ir::Function& function() const { return function_; }
  AccessMaps& maps();

  // Whether two accesses are accumulations that may swap: on integers, or where the context allows reordering.
  bool commute(const ir::Op* first, const ir::Op* second) const;

  // Some dependence from one of the `earlier` accesses to one of the `later`.
  std::optional<Dependence> find(const ir::Ops& earlier, const ir::Ops& later, const Occasion& occasion);

  // All those between different iterations of one execution of a loop, accumulations too.
  std::vector<Dependence> carried_by(ir::Op* loop);
  // One of them that is no accumulation.
  std::optional<Dependence> first_carried_by(ir::Op* loop);

  // Bounds on how far the coordinate of a For around both accesses moves from the earlier to the later.
  ir::Range distance(const Dependence& dependence, const ir::Op* loop);

  // Its first instance in the call being compiled, if one surely happens: the variables of loops_around each access.
  std::optional<Witness> example(const Dependence& dependence);

 private:
  std::optional<Dependence> between(const ir::Op* earlier, const ir::Op* later, const Occasion& occasion);

  const ir::Function& function_;
  std::optional<AccessMaps> maps_;
  std::optional<AccessMaps> example_;
};

// The For and Tile loops around an access, outermost first, counting those that the occasion moves it into.
ir::Ops loops_around(const ir::Op* access, const Occasion& occasion = {});

}  // namespace tilery::analysis
