#include <cstring>

#include "bindings.h"
#include "support/error.h"

namespace tilery::python {
namespace {

nb::object exception_class(ErrorKind kind) {
  const bool is_ours = kind == ErrorKind::CompileError || kind == ErrorKind::RaceError;
  const char* module = is_ours ? "tilery._core" : kind == ErrorKind::LinAlgError ? "numpy.linalg" : "builtins";
  return nb::module_::import_(module).attr(std::string(kErrorNames[static_cast<int>(kind)]).c_str());
}

// A message may quote a file's name, which need not be UTF-8.
void set_error(nb::handle type, const char* message) {
  const nb::object text =
      checked(PyUnicode_DecodeUTF8(message, static_cast<Py_ssize_t>(std::strlen(message)), "replace"));
  PyErr_SetObject(type.ptr(), text.ptr());
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const UserError& error) {
    set_error(exception_class(error.kind()), error.what());
  }
}

}  // namespace

void set_python_error() noexcept {
  try {
    translate(std::current_exception(), nullptr);
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

void bind_errors(nb::module_& module) {
  const nb::object compile_error = checked(PyErr_NewExceptionWithDoc(
      "tilery.CompileError", "A kernel uses something that Tilery cannot compile.", nullptr, nullptr));
  module.attr("CompileError") = compile_error;
  module.attr("RaceError") = checked(PyErr_NewExceptionWithDoc(
      "tilery.RaceError", "Iterations of a parallel loop may conflict.", compile_error.ptr(), nullptr));
  nb::register_exception_translator(translate);
}

}  // namespace tilery::python
