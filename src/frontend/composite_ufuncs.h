// The ufuncs that are made of others, or that depend on the exact type of their operands. `ufunc` reaches them too.
#pragma once

#include "frontend/emitter.h"

namespace tilery::frontend {

std::vector<std::string_view> composite_ufunc_names();
// Empty if the name is not one of theirs.
std::optional<Value> composite_ufunc(Emitter& e, std::string_view name, const Values& operands);

// The ufuncs with two results.
Values modf(Emitter& e, const Value& value);
Values frexp(Emitter& e, const Value& value);

// A ufunc that is given `dtype`.
Value ufunc_as(Emitter& e, std::string_view name, Values operands, DType dtype);

Value sinc(Emitter& e, const Value& value);
Value is_close(Emitter& e, const Value& a, const Value& b, const Value& relative, const Value& absolute,
               bool equal_nan);
// np.array_equal.
Value are_equal(Emitter& e, const Value& a, const Value& b, bool equal_nan);
Value nan_to_num(Emitter& e, const Value& value, const Value& nan, const std::optional<Value>& high,
                 const std::optional<Value>& low);
// np.select.
Value select_first(Emitter& e, const Values& conditions, const Values& choices, const Value& otherwise);

}  // namespace tilery::frontend
