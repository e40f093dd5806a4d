// The IR as text. Parsing what was printed gives a function that prints the same.
//
//   function "double" tensor reorder
//   argument "x" f32 shape=[8] strides=[4] address=64
//   source 0 "demo.py" 3 4 12 "    x[i] *= 2"
//   prologue {
//     %0 = size : index
//     %1 = const : index [bits=1]
//     %2 = const : f32 [real=2]
//   }
//   body {
//     %3 = param %0 %1 : buffer f32 [text="x"]
//     for %0 [mode=grid] {
//     (%4)
//       update %3 %2 %4 [combiner=mul] @0
//     }
//   }
//
// A vector's type reads "f32x8". A region ends with "yield %a ..." if it yields, and a second one opens with "} {".
// Only attributes that differ from their defaults are shown. Strings escape quotes, backslashes and control
// characters as \xHH.
#pragma once

#include "ir/ir.h"

namespace tilery::ir {

inline constexpr std::string_view kStageNames[] = {"tensor", "loop", "flat", "lane"};
inline constexpr std::string_view kModeNames[] = {"serial", "grid",  "independent", "parallel",
                                                  "array",  "lanes", "unrolled"};
inline constexpr std::string_view kSpaceNames[] = {"heap", "output", "private", "shared"};

// Without `with_arguments`, the text is the same for all calls that the function serves.
std::string print(const Function& function, bool with_arguments = true);

// Throws a UserError that names the line. The result is verified.
Function parse(std::string_view text);

}  // namespace tilery::ir
