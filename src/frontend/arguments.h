// A kernel's arguments and results.
#pragma once

#include "frontend/emitter.h"

namespace tilery::frontend {

// Appends a run-time argument, guarding the class of its sizes and strides.
Value add_argument(Emitter& e, const ir::Argument& argument);
bool arguments_overlap(Emitter& e, int first, int second);
std::vector<int> written_arguments(Emitter& e);

// The constant that a scalar is in this call, by a guard.
Value specialise(Emitter& e, const Value& value, std::string_view what);

struct Returned {
  enum class Form : uint8_t { Number, Scalar, Array, Argument };
  Form form = Form::Number;
  int slot = -1;  // Of the Result; an Argument has none, and a complex Number has the next as well.
  bool in_output = false;
  int base = -1;  // The output or argument that it views.
};

std::vector<Returned> add_results(Emitter& e, const Values& values);

// Whether this call meets a condition on sizes and numeric arguments; specialises on it.
bool assume(Emitter& e, const Value& condition, std::string_view what);

}  // namespace tilery::frontend
