// Writing to arrays. Functions are named as in ufuncs.h.
#pragma once

#include "frontend/indexing.h"

namespace tilery::frontend {

void set_item(Emitter& e, const Value& array, const Items& items, const Value& value);
// `array[items] = function(array[items], value)`; if `in_place`, with the stricter casts of `+=`.
void update_item(Emitter& e, const Value& array, const Items& items, std::string_view function, const Value& value,
                 bool in_place);
// Writes a ufunc's result to its `out`.
void write_out(Emitter& e, const Value& out, const Value& result);
// np.add.at and its kin. A function of one operand takes no value.
void update_at(Emitter& e, const Value& array, const Items& items, std::string_view function,
               const std::optional<Value>& given);
// Returns the old elements. With no function, an exchange.
Value atomic(Emitter& e, const Value& array, const Items& items, std::string_view function, const Value& value);
// An exchange of the elements that have the bits of `expected`.
Value compare_and_swap(Emitter& e, const Value& array, const Items& items, const Value& expected, const Value& value);

// What an Update is made of. Updates are what later passes turn into reductions and atomics.
struct Accumulation {
  Kind combiner;
  bool negated;
  DType dtype;

  Op* operand(ir::Builder& b, Op* element) const;
};

// The Update that does `target = function(target, value)`, if one does.
std::optional<Accumulation> accumulation(const Emitter& e, std::string_view function, const Value& target,
                                         const Value& value);

}  // namespace tilery::frontend
