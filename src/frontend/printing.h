// Hands values to the caller, which formats them, while the kernel runs.
//
// A report is a series of records in 64-bit words. A record is its length in words, and then for each value its
// extents and its elements in C's order. Floats are the bits of a float64.
#pragma once

#include "frontend/emitter.h"

namespace tilery::frontend {

// Hands over one record now. Not for parallel loops.
void report(Emitter& e, const Values& values);

// Collects the records of a parallel loop, in any order. Those that do not fit are left out; the first of them may
// leave its length.
struct Log {
  Op* words = nullptr;
  Op* used = nullptr;  // An array of one count, which may pass the size of `words`.
};

// Goes before the outermost parallel loop around this point.
Log open_log(Emitter& e);
void write_to_log(Emitter& e, const Log& log, const Values& values);
void report_log(Emitter& e, const Log& log);

// Shows a number in a check's message. `spec` is in the part of Python's format language that {fmt} shares.
void show(Emitter& e, Message& message, const Value& number, std::string_view spec);

}  // namespace tilery::frontend
