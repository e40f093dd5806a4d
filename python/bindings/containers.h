// Arguments that hold several values.
#pragma once

#include <vector>

#include "bindings.h"

namespace tilery::python {

// The names of the fields of a dataclass's instance, as a tuple; null for anything else.
nb::object dataclass_fields(nb::handle value);
// A dict of the attributes that it has besides, as __post_init__ may give it; null if there are none.
nb::object other_attributes(nb::handle value, nb::handle fields);

// Views of a structured array that have plain dtypes and share no memory. tilery._records says which.
std::vector<nb::object> blocks_of(nb::handle records);

}  // namespace tilery::python
