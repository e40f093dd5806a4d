// np.linalg, on matrices or stacks of them. Small ones become arithmetic on scalars, and the rest loop nests.
#pragma once

#include "frontend/emitter.h"

namespace tilery::frontend {

Value det(Emitter& e, const Value& matrices);
Values slogdet(Emitter& e, const Value& matrices);
Value inv(Emitter& e, const Value& matrices);
Value solve(Emitter& e, const Value& matrices, const Value& right);
// These two read the lower triangle.
Value cholesky(Emitter& e, const Value& matrices);
Values eigh(Emitter& e, const Value& matrices);
Values svd(Emitter& e, const Value& matrices, bool full_matrices);
// Of the last two axes. With no order, the nuclear norm.
Value matrix_norm(Emitter& e, const Value& matrices, std::optional<double> order);

Value cross(Emitter& e, const Value& left, const Value& right);

}  // namespace tilery::frontend
