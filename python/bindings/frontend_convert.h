// Conversions between the tracer's objects and the front end's. Python's numbers stand for weak constants.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "frontend/indexing.h"
#include "frontend/reductions.h"

namespace tilery::python {

namespace nb = nanobind;

// Nested tuples and lists become arrays, of `dtype` if it is given.
frontend::Value to_value(frontend::Emitter& e, nb::handle object, std::optional<DType> dtype = {});
frontend::Values to_values(frontend::Emitter& e, nb::handle objects);
frontend::Items to_items(frontend::Emitter& e, nb::handle items);
// By NumPy's name.
DType to_dtype(const frontend::Emitter& e, nb::handle name);
ErrorKind to_error_kind(nb::handle name);
nb::object from_value(const frontend::Value& value);

}  // namespace tilery::python
