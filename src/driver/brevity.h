// Which calls of a kernel are sure to be brief. A caller that holds a lock, such as Python's, need not release it for
// those; releasing costs little in itself, but may mean waiting milliseconds to get it back.
#pragma once

#include "ir/ir.h"
#include "runtime/program.h"

namespace tilery::driver {

class Brevity {
 public:
  explicit Brevity(const ir::Function& tensor_stage);

  bool holds_for(const runtime::Caller& caller) const {
    for (const Input& input : inputs_) {
      const TyArgument& argument = caller.arguments[input.param];
      const int64_t value = input.axis < 0 ? argument.scalar : argument.shape[input.axis];
      if (value > limit_ || value < -limit_) return false;
    }
    return limit_ > 0;
  }

  // An extent of an array argument, or an integer argument if `axis` is negative.
  struct Input {
    int param;
    int axis;
    bool operator==(const Input&) const = default;
  };

 private:
  std::vector<Input> inputs_;  // All that loops' extents depend on.
  int64_t limit_ = 0;          // A call is brief if none of them is larger.
};

}  // namespace tilery::driver
