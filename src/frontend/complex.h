// What is particular to complex numbers. Their arithmetic is that of any float, until split_complex.
#pragma once

#include "frontend/emitter.h"

namespace tilery::frontend {

bool any_complex(const Values& values);

// .real and .imag, which of an array are views.
Value real_of(Emitter& e, const Value& value);
Value imaginary_of(Emitter& e, const Value& value);
Value conjugate(Emitter& e, const Value& value);
Value angle(Emitter& e, const Value& value);
// |z|^2, which is real.
Value squared_size(Emitter& e, const Value& value);
// From two real numbers of one type.
Value join_parts(Emitter& e, const Value& real, const Value& imaginary);

// A ufunc that has a complex operand; nothing if the definition for reals serves. Refuses those that NumPy does.
std::optional<Value> complex_ufunc(Emitter& e, std::string_view name, const Values& operands);

// The builtin complex().
Value python_complex(Emitter& e, const Value& real, const std::optional<Value>& imaginary);
// An operator on Python numbers, one of them complex.
Value python_complex_operator(Emitter& e, std::string_view name, const Values& operands);
// A function of the cmath module, by the name of the ufunc that computes it.
Value cmath_function(Emitter& e, std::string_view name, const Value& operand);

}  // namespace tilery::frontend
