// Names whose values cross control flow. A number lives in a Var; an array is copied into one local buffer.
#pragma once

#include "frontend/emitter.h"

namespace tilery::frontend {

struct Variable {
  Value held;  // A number's type, or the buffer.
  Op* var = nullptr;
  // If its shape changes, the extents that do are endless in `held`, and have Vars here; the others have null. The
  // axes up to the last of them are then one axis of the buffer, in which the array begins at the row in `start`.
  Ops extents;
  Op* start = nullptr;
};

// A value, not to be computed with, whose type and shape both of a name's values can take. `depth` is where the name
// will be declared.
Value common_type(Emitter& e, const Value& first, const Value& second, int depth, const std::string& name);
bool same_type(const Value& first, const Value& second);
// One of two numbers, as their common type.
Value select_number(Emitter& e, const Value& condition, const Value& first, const Value& second, const Value& like);

Variable declare(Emitter& e, const Value& like, int depth, const std::string& name);
Value read_variable(Emitter& e, const Variable& variable);
// Sets variables all at once. On a loop's back edge, `loop_began` is the time at which the loop did.
void write_variables(Emitter& e, const std::vector<Variable>& variables, const Values& values,
                     std::optional<int> loop_began);
// Does `variable = function(variable, value)` as an Update, if that keeps its type. An array's must be
// carried by a parallel loop.
bool accumulate_into(Emitter& e, const Variable& variable, std::string_view function, const Value& value);

}  // namespace tilery::frontend
