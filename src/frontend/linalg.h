// Linear algebra on small matrices, or on stacks of them, as straight-line arithmetic on scalars.
#pragma once

#include "frontend/emitter.h"

namespace tilery::frontend {

Value det(Emitter& e, const Value& matrices);
Value inv(Emitter& e, const Value& matrices);
Value solve(Emitter& e, const Value& matrices, const Value& right);

Value cross(Emitter& e, const Value& left, const Value& right);
Value outer(Emitter& e, const Value& left, const Value& right);
// Of the first two axes; it becomes the last axis.
Value diagonal(Emitter& e, const Value& value);
// np.diag: a matrix's diagonal, or the matrix that has a vector on its diagonal.
Value diag(Emitter& e, const Value& value);

}  // namespace tilery::frontend
