// A kernel's arguments and results.
#pragma once

#include "frontend/emitter.h"
#include "support/returned.h"

namespace tilery::frontend {

// Appends a run-time argument, guarding the class of its sizes and strides.
Value add_argument(Emitter& e, const ir::Argument& argument);
// For a caller that knows which extents are equal: each becomes an argument, and arrays then have shapes made of them.
// `take_whole` makes constants of the last few if they are short.
Ops add_extents(Emitter& e, std::span<const int64_t> shape, bool take_whole);
// The strides that a kernel is specialised on: none, those of dense axes, or also short ones.
enum class Strides : uint8_t { Any, Dense, Short };
Value add_array(Emitter& e, const ir::Argument& argument, const Ops& shape, Strides known);
bool arguments_overlap(Emitter& e, int first, int second);
std::vector<int> written_arguments(Emitter& e);

// The constant that a scalar is in this call, by a guard.
Value specialise(Emitter& e, const Value& value, std::string_view what);

std::vector<Returned> add_results(Emitter& e, const Values& values);

// Whether this call meets a condition on sizes and numeric arguments; specialises on it.
bool assume(Emitter& e, const Value& condition, std::string_view what);

}  // namespace tilery::frontend
