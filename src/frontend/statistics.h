// Reductions that are made of the plain ones: with a mask or a start, by any ufunc, without NaNs, and with weights.
#pragma once

#include "frontend/reductions.h"

namespace tilery::frontend {

// The method `reduce` of a ufunc.
Value reduce_by(Emitter& e, std::string_view function, const Value& value, const Over& over, std::optional<DType> dtype,
                const std::optional<Value>& initial, const std::optional<Value>& mask);

Value mean_where(Emitter& e, const Value& value, const Over& over, std::optional<DType> dtype, const Value& mask);
Value variance_where(Emitter& e, const Value& value, const Over& over, std::optional<DType> dtype, const Value& ddof,
                     const Value& mask, bool needs_freedom);
// np.nanargmin or np.nanargmax, for `name` min or max.
Value find_extreme_number(Emitter& e, std::string_view name, const Value& value, const Over& over);

// The average, and the sum of the weights.
Values weighted_average(Emitter& e, const Value& value, const Over& over, const std::optional<Value>& weights);

// Each row of the matrices, or each column if not `by_rows`, is a variable.
Value covariance(Emitter& e, const Values& observations, bool by_rows, const Value& ddof);
Value correlation(Emitter& e, const Values& observations, bool by_rows);

}  // namespace tilery::frontend
