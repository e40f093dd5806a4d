// What `tilery info` and `tilery cache` show.
#include <nanobind/stl/string.h>

#include "driver/compile.h"
#include "driver/nvrtc.h"
#include "placement.h"
#include "support/instructions.h"

namespace tilery::python {

void bind_installation(nb::module_& module) {
  module.def("cache_folder", [] {
    const std::string folder = driver::DiskCache::from_environment().folder();
    return nb::bytes(folder.data(), folder.size());
  });
  module.def("nvrtc_version", [] {
    share_package_folders();
    return driver::nvrtc::version();
  });
  module.def("machine_facts", [](const std::string& name, int device) {
    const Target target = driver::machine_named(name, device).target;
    nb::dict facts;
    facts["architecture"] = target.architecture;
    facts["level"] = host_level();
    facts["cores"] = target.cores;
    facts["has_float64"] = target.has_float64;
    return facts;
  });
}

}  // namespace tilery::python
