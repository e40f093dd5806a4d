// The extension module tilery._core.
#include <nanobind/nanobind.h>

namespace nb = nanobind;

// NOLINTNEXTLINE
[[gnu::weak]] void bind_frontend(nb::module_& module);
namespace tilery::python {
[[gnu::weak]] void bind_frontend(nb::module_& module);
}

NB_MODULE(_core, module) {
  if (bind_frontend) bind_frontend(module);
  if (tilery::python::bind_frontend) tilery::python::bind_frontend(module);
}
