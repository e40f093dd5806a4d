// A reduction that waits for an earlier one over the same data, in a way that can be corrected for afterwards. Each
// piece of the data can then go through both while it is in the cache, with its own mean or extreme standing in for
// that of the whole.
#pragma once

#include "transform/loops.h"

namespace tilery::transform {

struct DependentSum {
  enum class Form : uint8_t {
    Independent,
    Squares,       // The sum of (value - mean)^2.
    Exponentials,  // The sum of exp(value - maximum).
    Position,      // The least of select(value == extreme or value is NaN, position, otherwise).
  };
  Accumulator accumulator;
  Form form = Form::Independent;
  size_t source = 0;             // Which of the earlier loop's accumulators gives the centre.
  ir::Op* term = nullptr;        // What is accumulated.
  ir::Op* comparison = nullptr;  // The Sub or Eq of value and centre.
  ir::Op* value = nullptr;
  ir::Op* centre = nullptr;
};

struct DependentReduction {
  ir::Op* loop;
  std::vector<DependentSum> sums;
};

// The next loop after `first` in its block, if it is such a reduction. The function is flat.
std::optional<DependentReduction> dependent_on(const ir::Function& function, ir::Op* first);

}  // namespace tilery::transform
