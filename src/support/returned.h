#pragma once

#include <cstdint>

namespace tilery {

// How one of a kernel's results is handed over.
struct Returned {
  enum class Form : uint8_t { Number, Scalar, Array, Argument };
  Form form = Form::Number;
  int slot = -1;  // Of the TyResult; an Argument has none, and a complex Number has the next as well.
  bool in_output = false;
  int base = -1;  // The output or argument that it views.
  int rank = 0;
  int item_bytes = 0;
};

}  // namespace tilery
