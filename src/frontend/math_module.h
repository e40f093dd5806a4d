// The functions of Python's math module that are not simply a ufunc. All give Python's numbers.
#pragma once

#include "frontend/emitter.h"

namespace tilery::frontend {

// `name` is gcd or lcm.
Value math_divisor(Emitter& e, std::string_view name, const Values& integers);
Value math_isqrt(Emitter& e, const Value& integer);
Value math_isclose(Emitter& e, const Value& a, const Value& b, const Value& relative, const Value& absolute);
// `name` is gamma or lgamma.
Value math_gamma(Emitter& e, std::string_view name, const Value& x);
Value math_ldexp(Emitter& e, const Value& x, const Value& exponent);

}  // namespace tilery::frontend
