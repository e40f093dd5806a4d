// Running totals, and reductions by a function of the user's.
#pragma once

#include "frontend/reductions.h"

namespace tilery::frontend {

// An associative function of two records of scalars, the earlier first. It is traced several times.
using Combine = std::function<Values(const Values& left, const Values& right)>;

// The arrays are broadcast together, and hold a field of the record each. The results keep their dtypes.
Values scan(Emitter& e, Values arrays, int axis, bool reverse, const Combine& combine);
Values fold(Emitter& e, Values arrays, const Over& over, const Combine& combine);

// The methods of a ufunc, which is named as in ufuncs.h.
Value running(Emitter& e, std::string_view function, const Value& value, int axis, std::optional<DType> dtype);
Value reduce_at(Emitter& e, std::string_view function, const Value& value, const Value& starts, int axis,
                std::optional<DType> dtype);

// The axes that a reduction combines, as one last axis.
Value reduced_axes_last(Emitter& e, const Value& value, const Over& over);
// Puts back, if they are to be kept, the axes that were reduced out of an array of this rank, counting from the end.
Value with_reduced_axes(Emitter& e, Value result, int rank, const Over& over);

}  // namespace tilery::frontend
