// The parts of tilery._core.
#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

namespace tilery::python {

namespace nb = nanobind;

void bind_errors(nb::module_& module);
void bind_leaves(nb::module_& module);
void bind_device_array(nb::module_& module);
void bind_dispatcher(nb::module_& module);
void bind_compilation(nb::module_& module);
void bind_exporting(nb::module_& module);
void bind_installation(nb::module_& module);
void bind_inspection(nb::module_& module);
void bind_tuning(nb::module_& module);
void bind_frontend(nb::module_& module);

// Turns the exception being handled into Python's, where nanobind is not there to.
void set_python_error() noexcept;

// Runs something that may wait for the GIL. Before 3.14, Python ends a daemon thread that does so at exit by unwinding
// it, which would run our destructors without the GIL. Such a thread is parked instead, as later versions do.
template <class Action>
auto parking_at_exit(const Action& action) {
  try {
    return action();
  } catch (const abi::__forced_unwind&) {
    for (;;) pause();
  }
}

// Owns the result of a function of Python's C API, or throws the error that it set.
inline nb::object checked(PyObject* result) {
  if (!result) throw nb::python_error();
  return nb::steal(result);
}

}  // namespace tilery::python
