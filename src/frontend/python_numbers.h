// Python's own bool, int and float, which raise where NumPy's wrap or give NaN.
#pragma once

#include "frontend/emitter.h"

namespace tilery::frontend {

Value python_operator(Emitter& e, std::string_view name, const Values& operands);
// A function of the math module, by the name of the ufunc that computes it.
Value math_function(Emitter& e, std::string_view name, const Values& operands);

Value python_bool(Emitter& e, const Value& value);
Value python_float(Emitter& e, const Value& value);
// `rounding` names the ufunc that makes a float whole: trunc for int(), or floor, ceil or rint.
Value python_int(Emitter& e, const Value& value, std::string_view rounding);
// The method item().
Value python_item(Emitter& e, const Value& value);

// An OverflowError unless an int is near `rough`, the same quantity in float64.
void check_unwrapped(Emitter& e, Op* exact, Op* rough);
// Raises OverflowError unless a Python int can take any step between these. Returns the Check, if one is needed.
Op* check_room(Emitter& e, Op* number, Op* least_step, Op* greatest_step);
// Add, Sub or Mul of indices; an OverflowError if the result leaves 64 bits, unless `needed` is false.
Op* checked(Emitter& e, Kind kind, Op* x, Op* y, Op* needed = nullptr);

}  // namespace tilery::frontend
