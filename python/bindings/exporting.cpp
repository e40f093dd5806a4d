// The pieces of a library that Kernel.export links.
#include <dlfcn.h>
#include <link.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "driver/compile.h"
#include "runtime/exported.h"
#include "signature.h"
#include "support/instructions.h"
#include "traced_call.h"
#include "transform/pipeline.h"

namespace tilery::python {
namespace {

// The name of the target that serves other machines like the one that a call would run on.
std::string portable_target(nb::handle trace, const nb::tuple& bound, const std::optional<std::string>& target,
                            const std::optional<std::string>& option) {
  const Target found = trace_call(trace, bound, target, option, nullptr).target;
  if (found.backend == Backend::OpenCl)
    throw UserError(ErrorKind::ValueError, "kernels are exported for a CPU or for CUDA, not for OpenCL");
  if (found.backend == Backend::Cuda) return "cuda:" + found.architecture;
  const int level = level_of(found.architecture);
  return level < 3 ? "cpu:x86-64" : "cpu:x86-64-v" + std::to_string(level);
}

// The object file, the cubin and the manifest. `slots_of` lists a Traced's results.
nb::tuple exported_variant(nb::handle trace, const nb::tuple& bound, const std::string& target,
                           driver::Tunings* tunings, nb::handle slots_of, const std::string& symbol) {
  const TracedCall call = trace_call(trace, bound, target, {}, tunings);
  ir::walk(call.function().body(), [](const ir::Op* op) {
    if (op->is(ir::Kind::Report))
      throw UserError(ErrorKind::CompileError, "an exported kernel cannot print or warn. Return the values.",
                      op->source);
  });
  const ir::Function lane_stage = transform::lower(call.function(), call.target);
  runtime::Manifest manifest{call.target.architecture, driver::prototype_of(call.function()),
                             codegen::interface_of(lane_stage, call.target)};
  for (const nb::handle slot : slots_of(call.traced))
    manifest.prototype.results.push_back(nb::cast<Returned>(slot.attr("returned")));
  const std::string object = codegen::host_code(lane_stage, call.target, codegen::HostOutput::Object, symbol);
  const std::string cubin = call.target.is_device() ? driver::binary_of(lane_stage, call.target).cubin : "";
  return nb::make_tuple(nb::bytes(object.data(), object.size()), nb::bytes(cubin.data(), cubin.size()),
                        runtime::text_of(manifest));
}

bool same_types(const nb::tuple& first, const nb::tuple& second) {
  return Arguments(first).key() == Arguments(second).key();
}

// The files of the shared libraries that this module needs. A wheel renames them.
std::vector<std::string> needed_libraries() {
  Dl_info own{};
  link_map* map = nullptr;
  expect(
      dladdr1(reinterpret_cast<void*>(&needed_libraries), &own, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP) != 0,
      "this module is not loaded");
  const char* names = nullptr;
  for (const auto* entry = map->l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_STRTAB) names = reinterpret_cast<const char*>(entry->d_un.d_ptr);  // NOLINT(*-int-to-ptr)
  }
  expect(names != nullptr, "this module has no names");
  std::vector<std::string> files;
  for (const auto* entry = map->l_ld; entry->d_tag != DT_NULL; ++entry) {
    void* library = entry->d_tag == DT_NEEDED ? dlopen(names + entry->d_un.d_val, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
    if (link_map* found = nullptr; library && dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&found)) == 0)
      files.emplace_back(found->l_name);
  }
  return files;
}

}  // namespace

void bind_exporting(nb::module_& module) {
  module.def("portable_target", portable_target, nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none());
  module.def("exported_variant", exported_variant, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(),
             nb::arg());
  module.def("same_types", same_types);
  module.def("needed_libraries", needed_libraries);
}

}  // namespace tilery::python
