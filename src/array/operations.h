// The operations that fuse: elementwise functions and reductions. Their meaning and types are the front end's.
#pragma once

#include "array/array.h"
#include "frontend/reductions.h"

namespace tilery::array {

inline constexpr size_t kMostOperands = 3;

struct Operation {
  int code = 0;
  std::optional<DType> dtype;  // That the caller asks for.
};

// A ufunc of the front end, where, astype, round or conjugate; or sum, prod, min, max, any, all, mean, var, argmin or
// argmax.
int code_of(std::string_view name);
bool needs_elements(int reduction);     // It has no result for none.
bool takes_own_results(int reduction);  // Of parts, to give that of the whole.
bool gives_positions(int reduction);

struct Number {
  ir::Constant real;  // Of the part's type, if it is complex.
  std::optional<double> imaginary;
  bool weak = true;
  bool is_literal = false;  // It is compiled in.

  DType dtype() const { return imaginary ? complex_of(real.dtype) : real.dtype; }
  int type_code() const { return static_cast<int>(dtype()) | (weak ? 16 : 0) | (is_literal ? 32 : 0); }
};

// An array, or a number if that has no buffer.
struct Operand {
  Array array;
  Number number;

  bool is_number() const { return !array.buffer; }
};

// Gives Python's ints the type that they would take, so that the kernel needs no check of their range. Common
// exponents become literals.
void settle_numbers(Operation operation, std::span<Operand> operands);

struct Typing {
  DType dtype;
  bool may_fail;  // For some values.
};
// Throws if the operation is not defined on such operands.
Typing typing_of(Operation operation, std::span<const Operand> operands);

// Appends a number's run-time arguments: none, one, or two.
frontend::Value add_number(frontend::Emitter& e, const Number& number);
// Reduced axes are kept. A 16-bit result is rounded.
frontend::Value emit(frontend::Emitter& e, Operation operation, const frontend::Values& operands,
                     const std::vector<int>& axes);

}  // namespace tilery::array
