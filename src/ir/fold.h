// Arithmetic on constants and on ranges.
#pragma once

#include "ir/ir.h"

namespace tilery::ir {

// A lanewise operation on constants. Library functions are left to the target, so that results do not depend on what
// was constant.
std::optional<Constant> fold(Kind kind, DType result, std::span<const Constant> operands);

// What an invariant value is in the call being compiled.
std::optional<Constant> hint(const Context& context, const Op* op);

// The value that a combiner leaves the other operand of unchanged.
Constant identity(Kind combiner, DType dtype);

// The range of an operation of type index, from those of its operands.
Range range_of(const Op& op);

// The ranges of the indices that an operation gives to its first region.
std::vector<Range> argument_ranges(const Op& op);

// What a cast to index gives for values of a type.
Range range_of_type(DType dtype);

// The range of a + b, a - b or a * b, unless it may leave 64 bits.
std::optional<Range> exact_range(Kind kind, const Range& a, const Range& b);

}  // namespace tilery::ir
