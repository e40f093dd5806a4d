// The parts of tilery._core.
#pragma once

#include <nanobind/nanobind.h>

namespace tilery::python {

namespace nb = nanobind;

void bind_errors(nb::module_& module);
void bind_leaves(nb::module_& module);
void bind_device_array(nb::module_& module);
void bind_dispatcher(nb::module_& module);
void bind_compilation(nb::module_& module);
void bind_frontend(nb::module_& module);

// Turns the exception being handled into Python's, where nanobind is not there to.
void set_python_error() noexcept;

// Owns the result of a function of Python's C API, or throws the error that it set.
inline nb::object checked(PyObject* result) {
  if (!result) throw nb::python_error();
  return nb::steal(result);
}

}  // namespace tilery::python
