// The integer code that NVIDIA's assembler gets wrong, which kernels must keep from it.
#pragma once

#include <unordered_set>

#include "codegen/emitter.h"

namespace tilery::codegen {

// ptxas widens the result of a 16-bit negation without wrapping it, so -(-32768) comes out positive. Whatever a
// compiler could turn into one therefore stays in 32 bits, behind a barrier to optimisation.
bool may_negate_16_bits(const Lanewise& operation);

// Where ptxas fuses two extremes into one instruction, it can lose the negation of an operand. Whatever may be one is
// therefore combined with a zero that no compiler knows.
class Negations {
 public:
  explicit Negations(const ir::Op& launch);

  bool must_hide(const ir::Op& user, const ir::Op* operand) const;

 private:
  bool may_be_one(const ir::Op* value, int depth = 0) const;

  std::unordered_set<const ir::Op*> variables_;  // That may hold one.
};

}  // namespace tilery::codegen
