// The IR as text. Parsing what was printed gives a function that prints the same.
#pragma once

#include "ir/ir.h"

namespace tilery::ir {

std::string print(const Function& function);

// Throws a UserError that names the line. The result is verified.
Function parse(std::string_view text);

}  // namespace tilery::ir
