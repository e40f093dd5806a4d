// Differences, integrals, convolutions and polynomials.
#pragma once

#include "frontend/emitter.h"

namespace tilery::frontend {

Value diff(Emitter& e, const Value& value, int order, int axis, const std::optional<Value>& before,
           const std::optional<Value>& after);
// Along one axis. `spacing` is a distance, or the coordinates of the points.
Value gradient(Emitter& e, const Value& value, const Value& spacing, int axis, int edge_order);
Value trapezoid(Emitter& e, const Value& heights, const std::optional<Value>& points, const Value& step, int axis);
Value unwrap(Emitter& e, const Value& phases, const std::optional<Value>& jump, int axis, const Value& period);

// `mode` is full, same or valid.
Value convolve(Emitter& e, const Value& left, const Value& right, std::string_view mode);
Value correlate(Emitter& e, const Value& left, const Value& right, std::string_view mode);

// The highest power's coefficient comes first.
Value polyval(Emitter& e, const Values& coefficients, const Value& x);

}  // namespace tilery::frontend
