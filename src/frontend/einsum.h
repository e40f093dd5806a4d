// Products whose axes are matched by labels. Operands are contracted two at a time, each pair as a matrix product.
#pragma once

#include "frontend/emitter.h"

namespace tilery::frontend {

Value einsum(Emitter& e, std::string_view subscripts, const Values& operands, std::optional<DType> dtype);
Value tensordot(Emitter& e, const Value& left, const Value& right, const std::vector<int>& left_axes,
                const std::vector<int>& right_axes);
Value inner(Emitter& e, const Value& left, const Value& right);
// These conjugate the left operand.
Value vecdot(Emitter& e, const Value& left, const Value& right, int axis);
Value vdot(Emitter& e, const Value& left, const Value& right);
Value vecmat(Emitter& e, const Value& left, const Value& right);

Value matvec(Emitter& e, const Value& left, const Value& right);
Value multi_dot(Emitter& e, const Values& operands);
Value matrix_power(Emitter& e, const Value& matrices, int exponent);

// A real value as it is.
Value conjugated(Emitter& e, const Value& value);

}  // namespace tilery::frontend
