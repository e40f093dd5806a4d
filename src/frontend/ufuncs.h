// NumPy's elementwise functions and Python's operators, by their names in NumPy.
#pragma once

#include "frontend/emitter.h"

namespace tilery::frontend {

// Besides NumPy's names there are rsqrt, erf, erfc, gamma, lgamma, and python_min and python_max, which treat NaN as
// the builtins do.
std::vector<std::string_view> ufunc_names();
Value ufunc(Emitter& e, std::string_view name, Values operands);
void require_operands(const Emitter& e, std::string_view name, size_t arity, size_t given);
// The type of a function that is only defined on floats.
DType real_type_for(Values operands);
void require_number_for_builtin(const Emitter& e, std::string_view name, const Value& operand);
// The same, but by Python's rules if every operand is a Python number.
Value apply_operator(Emitter& e, std::string_view name, const Values& operands);

Value where(Emitter& e, const Value& condition, const Value& a, const Value& b);
// Writes a result to `out` only where a mask is true.
void write_out_where(Emitter& e, const Value& out, const Value& result, const Value& mask);
Value clip(Emitter& e, const Value& value, const std::optional<Value>& low, const std::optional<Value>& high);
Value round_to(Emitter& e, const Value& value, int decimals);

// base ** exponent for integers, with each product by `multiply(a, b, needed)`. `needed` is false for a product that
// does not reach the result.
Op* integer_power(ir::Builder& b, Op* base, Op* exponent, const std::function<Op*(Op*, Op*, Op*)>& multiply);

}  // namespace tilery::frontend
