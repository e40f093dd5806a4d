// What Kernel.compile returns.
#include <fmt/format.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <algorithm>

#include "driver/compile.h"
#include "driver/nvrtc.h"
#include "ir/text.h"
#include "placement.h"
#include "signature.h"
#include "traced_call.h"
#include "transform/pipeline.h"
#include "tuning.h"

namespace tilery::python {
namespace {

constexpr std::string_view kStages[] = {"tensor", "loop", "flat", "lane"};  // As ir::Stage.

class Compilation {
 public:
  Compilation(const ir::Function& function, const Target& target)
      : target_(target), stages_{{"tensor", ir::print(function)}}, lane_(lower(function)) {
    stages_.emplace_back("lane", ir::print(lane_));
    binary_ = at_definition(*function.context, [&] { return driver::binary_of(lane_, target_); });
  }

  std::string source() const { return target_.is_device() ? codegen::device_source(lane_, target_) : host_source(); }
  std::string host_source() const { return codegen::host_code(lane_, target_, codegen::HostOutput::LlvmIr); }
  nb::bytes binary() const {
    const std::string& bytes = target_.backend == Backend::Cuda ? binary_.cubin : binary_.object;
    return nb::bytes(bytes.data(), bytes.size());
  }

  std::string assembly() const {
    if (target_.backend != Backend::Cuda) return codegen::host_code(lane_, target_, codegen::HostOutput::Assembly);
    return driver::nvrtc::compile(source(), target_.architecture, driver::nvrtc::Output::Ptx);
  }

  std::string ir(const std::string& stage) const {
    std::vector<std::string_view> names;
    for (const auto& [name, text] : stages_) {
      if (name == stage) return text;
      if (std::ranges::find(names, name) == names.end()) names.push_back(name);
    }
    throw UserError(ErrorKind::ValueError,
                    fmt::format("there is no stage or pass '{}'. Choose one of {}.", stage, fmt::join(names, ", ")));
  }

  nb::dict config() const {
    nb::list groups;
    for (const DeviceKernel& kernel : codegen::interface_of(lane_, target_).kernels) groups.append(kernel.threads);
    nb::dict config;
    config["backend"] = kBackendNames[static_cast<int>(target_.backend)];
    config["architecture"] = target_.architecture;
    config["cores"] = target_.cores;
    config["vector_bytes"] = target_.vector_bytes;
    config["reorder"] = lane_.context->reorder;
    config["threads_per_group"] = nb::tuple(groups);
    config["choices"] = choices_of(*lane_.context);
    config["ignored"] = ignored_preferences(*lane_.context);
    return config;
  }

  nb::dict pass_seconds() const {
    nb::dict seconds;
    for (const auto& [pass, time] : times_)
      seconds[pass.c_str()] = seconds.get(pass.c_str(), nb::int_(0)) + nb::float_(time);
    return seconds;
  }

 private:
  // A stage's name stands for the first function that is in it, except that "lane" is the last.
  ir::Function lower(const ir::Function& function) {
    ir::Stage reached = ir::Stage::Tensor;
    return transform::lower(function, target_, [&](std::string_view pass, const ir::Function& result, double seconds) {
      times_.emplace_back(pass, seconds);
      const std::string text = ir::print(result);
      stages_.emplace_back(pass, text);
      if (result.stage != reached && result.stage != ir::Stage::Lane) {
        stages_.emplace_back(kStages[static_cast<int>(result.stage)], text);
      }
      reached = result.stage;
    });
  }

  Target target_;
  std::vector<std::pair<std::string, std::string>> stages_;
  std::vector<std::pair<std::string, double>> times_;
  ir::Function lane_;
  driver::Binary binary_;
};

Compilation compile(nb::handle trace, const nb::tuple& bound, const std::optional<std::string>& target,
                    const std::optional<std::string>& option, driver::Tunings& tunings) {
  const TracedCall call = trace_call(trace, bound, target, option, &tunings);
  return {call.function(), call.target};
}

}  // namespace

TracedCall trace_call(nb::handle trace, const nb::tuple& bound, const std::optional<std::string>& target,
                      const std::optional<std::string>& option, driver::Tunings* tunings) {
  Arguments values(bound);
  for (PyObject* constant : values.key().constants) check_constant(constant);
  const nb::object traced = trace(bound);
  const auto& function = nb::cast<const ir::Function&>(traced.attr("program"));
  share_package_folders();

  const auto with_tunings = [&](TracedCall call) {
    if (tunings)
      driver::prefer(function, tunings->select(occasion_of(function, call.target, values.key())).preferences);
    return call;
  };

  const std::string name = target.value_or(option.value_or(""));
  if (!name.empty() && name != "cuda" && (target || name != "opencl"))
    return with_tunings({traced, target_named(name)});
  std::vector<PyObject*> objects;
  for (const nb::handle array : traced.attr("captured")) objects.push_back(array.ptr());
  values.append(objects);
  const Placement placement = place(values.leaves(), objects.size(), "", *function.context);
  const driver::Machine machine = driver::machine_named(target_for(placement, name), std::max(placement.device, 0));
  return with_tunings({traced, machine.target, machine.target.backend == Backend::Cuda ? machine.device : -1});
}

void bind_compilation(nb::module_& module) {
  nb::class_<Compilation>(module, "Compilation", "A kernel as it is compiled for one call and target.")
      .def_prop_ro("source", &Compilation::source, "LLVM IR, CUDA C++ or OpenCL C.")
      .def_prop_ro("host_source", &Compilation::host_source, "The LLVM IR of what runs on the CPU.")
      .def_prop_ro("assembly", &Compilation::assembly, "PTX for CUDA; otherwise the assembly of what runs on the CPU.")
      .def_prop_ro("binary", &Compilation::binary,
                   "A cubin for CUDA; otherwise the object file of what runs on the CPU.")
      .def_prop_ro("config", &Compilation::config, "The target, options and choices that it was compiled with.")
      .def_prop_ro("pass_seconds", &Compilation::pass_seconds, "The time that each pass took, in their order.")
      .def("ir", &Compilation::ir, nb::arg("stage") = "lane",
           "The IR at stage 'tensor', 'loop', 'flat' or 'lane', or after the pass of this name.");
  module.def("compile", compile, nb::arg("trace"), nb::arg("bound"), nb::arg("target").none(), nb::arg("option").none(),
             nb::arg("tunings"));
}

}  // namespace tilery::python
