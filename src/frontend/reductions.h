// Reductions and products.
#pragma once

#include "frontend/emitter.h"

namespace tilery::frontend {

struct Over {
  std::optional<std::vector<int>> axes;  // All, if none are given.
  bool keepdims = false;
};

// `name` is sum, prod, min, max, any or all.
Value reduce(Emitter& e, std::string_view name, const Value& value, const Over& over, std::optional<DType> dtype = {});
// The same by any combiner of the IR, whose identity stands for no terms.
Value combine(Emitter& e, Kind combiner, const Value& value, const Over& over, DType dtype);
Value mean(Emitter& e, const Value& value, const Over& over, std::optional<DType> dtype);
Value variance(Emitter& e, const Value& value, const Over& over, std::optional<DType> dtype, const Value& ddof);
// argmin or argmax, for `name` min or max.
Value find_extreme(Emitter& e, std::string_view name, const Value& value, const Over& over);
// A vector norm, or with no order also Frobenius's.
Value norm(Emitter& e, const Value& value, std::optional<double> order, const Over& over);

Value matmul(Emitter& e, const Value& left, const Value& right);
Value dot(Emitter& e, const Value& left, const Value& right);

}  // namespace tilery::frontend
