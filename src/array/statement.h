// One operation on arrays, over a space of indices that has no axis of extent 1.
#pragma once

#include "array/operations.h"

namespace tilery::array {

struct Statement {  // NOLINT(*-member-init)
  Operation operation;
  uint32_t reduced = 0;  // A bit for each axis.
  // Every array has the space's shape, and stride zero where it does not move. The result has a buffer only if it is
  // another array's that is assigned to.
  Array result;
  size_t count = 0;
  std::array<Operand, kMostOperands> all_operands;

  std::span<const Operand> operands() const { return {all_operands.data(), count}; }
  int rank() const { return result.rank; }
  bool reduces(int axis) const { return (reduced >> axis & 1) != 0; }
};

// If an operand has each element of a pending buffer, with at most its axes reordered and others added: the operand's
// axis for each of that statement's, or -1 where that is reduced.
std::optional<std::array<int, TY_MAX_RANK>> axes_within(const Array& operand);

// Operations wait if their arrays are this large, and would otherwise gain too little to repay a compilation.
inline int64_t fewest_fused = 1 << 14;

// These raise every error of shape and type, and run at once whatever else may fail.
Array apply(Operation operation, std::span<Operand> operands);
Array filled(const Number& number, DType dtype, std::span<const int64_t> shape, int device);
// Any operands after the first are numbers.
Array reduce(Operation operation, std::span<Operand> operands, uint32_t axes, bool keepdims);
// Each part is computed straight into its place, so their number selects no kernel.
Array concatenate(std::span<const Array> parts, int axis);
// With astype's conversions if the operation is astype, and otherwise with those of `+=`.
void assign(const Array& target, Operation operation, std::span<Operand> operands);

}  // namespace tilery::array
