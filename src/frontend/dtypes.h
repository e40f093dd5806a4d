// NumPy 2's rules for types: promotion, weak Python numbers and conversion.
#pragma once

#include "frontend/emitter.h"

namespace tilery::frontend {

DType promote(DType a, DType b);
// np.result_type, in which Python's numbers give way to arrays and NumPy's scalars. Never Index.
DType result_type(const Values& values);
// The narrowest float that holds a type's values.
DType float_for(DType dtype);
bool casts_within_kind(DType from, DType to);
// As a user knows it: "a float32", "a Python int", "an int8 array of rank 2".
std::string type_name(const Value& value);

// Converts to exactly `dtype`, which may be a 16-bit float. A real type takes the real part.
Op* narrow(ir::Builder& b, Op* element, DType dtype);
// Converts to the type that `dtype` computes in.
inline Op* widen(ir::Builder& b, Op* element, DType dtype) { return b.cast(element, compute_type(dtype)); }
Op* truth(ir::Builder& b, Op* element);

// Raises as NumPy does if a Python number does not fit the integer type that it is about to take.
void check_fits(Emitter& e, const Value& value, DType dtype);

// The only element of a value, as bool(), int() and float() take it.
Value only_element(Emitter& e, const Value& value);
// An integer scalar as an index; `what` names it if it is not one.
Op* as_index(Emitter& e, const Value& value, std::string_view what);
Ops as_indices(Emitter& e, const Values& values, std::string_view what);

}  // namespace tilery::frontend
