// The extension module tilery._core.
#include "bindings.h"

NB_MODULE(_core, module) {
  using namespace tilery::python;
  // Kernels and arrays in globals live until the process ends.
  nb::set_leak_warnings(false);
  bind_errors(module);
  bind_leaves(module);
  bind_device_array(module);
  bind_dispatcher(module);
  bind_compilation(module);
  bind_exporting(module);
  bind_installation(module);
  bind_inspection(module);
  bind_tuning(module);
  bind_frontend(module);
}
