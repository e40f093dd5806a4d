// Taking complex values apart, and putting them together.
#pragma once

#include "ir/builder.h"

namespace tilery::ir {

inline Op* make_complex(Builder& b, Op* real, Op* imaginary) {
  return b.make(Kind::Complex, value_type(complex_of(real->dtype())), {real, imaginary});
}

// These three take real values too.

inline Op* real_part(Builder& b, Op* z) {
  return is_complex(z->dtype()) ? b.make(Kind::Part, value_type(part_type(z->dtype())), {z}) : z;
}

inline Op* imaginary_part(Builder& b, Op* z) {
  if (!is_complex(z->dtype())) return b.integer(z->type, 0);
  return b.make(Kind::Part, value_type(part_type(z->dtype())), {z}, {.axis = 1});
}

inline Op* conjugate(Builder& b, Op* z) {
  return is_complex(z->dtype()) ? make_complex(b, real_part(b, z), b.apply(Kind::Neg, {imaginary_part(b, z)})) : z;
}

}  // namespace tilery::ir
