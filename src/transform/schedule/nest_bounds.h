// The bounds of a perfect nest's loops in another order, by Fourier and Motzkin's elimination.
#pragma once

#include "ir/linear.h"

namespace tilery::transform::schedule {

// In the sums here, a loop's index stands for its place: the index plus the part of the loop's origin that moves within
// the nest. Other atoms come from outside the nest.
class NestBounds {
 public:
  NestBounds(const ir::Ops& nest, const ir::Ops& order);

  // False if a bound is not affine, or is too large.
  bool known() const { return known_; }
  // The sums that are not negative exactly in the nest's iterations, and that have order[level] as their innermost
  // loop.
  const std::vector<ir::Linear>& at(size_t level) const { return levels_[level]; }

  // The two parts of a loop's origin. The first is in terms of indices, not places.
  ir::Linear moving_origin(const ir::Op* loop) const;
  ir::Linear fixed_origin(const ir::Op* loop) const;

 private:
  const ir::Op* loop_of(const ir::Op* atom) const;
  ir::Linear in_places(const ir::Linear& sum) const;
  bool never_holds(const ir::Linear& sum) const;
  void require(const ir::Linear& sum);
  void require_through(const ir::Linear& rest, ir::Op* atom, int64_t factor);
  void add(ir::Linear sum);
  void eliminate(const ir::Op* loop, std::vector<ir::Linear>& bounds);

  const ir::Ops& nest_;
  std::vector<ir::Linear> pending_;
  std::vector<std::vector<ir::Linear>> levels_;
  int steps_ = 0;
  bool known_ = true;
};

}  // namespace tilery::transform::schedule
