// The facts behind Kernel.accesses and Kernel.explain, as plain data for tilery._inspect to present.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "inspect/accesses.h"
#include "inspect/explain.h"
#include "traced_call.h"
#include "tuning.h"

namespace tilery::python {
namespace {

template <class Items, class Convert>
nb::list list_of(const Items& items, Convert convert) {
  nb::list list;
  for (const auto& item : items) list.append(convert(item));
  return list;
}

nb::tuple from_source(const Source& source) {
  return nb::make_tuple(source.file, source.line, source.text, ir::quoted(source));
}

nb::tuple from_described(const inspect::Described& set) {
  return nb::make_tuple(set.symbolic, inspect::Points(set.concrete), set.exact);
}

nb::tuple from_array(const inspect::ArrayAccesses& array) {
  const nb::list maps = list_of(array.maps, [](const inspect::AccessMap& map) {
    return nb::make_tuple(map.writes, from_source(map.source), map.indices, from_described(map.pairs));
  });
  return nb::make_tuple(array.name, maps, from_described(array.touched), from_described(array.read),
                        from_described(array.written));
}

nb::dict accesses(nb::handle trace, const nb::tuple& bound) {
  const TracedCall call = trace_call(trace, bound, "cpu", std::nullopt, nullptr);
  const inspect::Accesses found = inspect::accesses_of(call.function());
  nb::dict facts;
  facts["arrays"] = list_of(found.arrays, from_array);
  facts["non_affine"] = list_of(found.non_affine, [](const inspect::NonAffine& subscript) {
    return nb::make_tuple(subscript.array, subscript.axis, from_source(subscript.source), subscript.reason);
  });
  facts["parameters"] = list_of(found.parameters, [](const inspect::Parameter& parameter) {
    return nb::make_tuple(parameter.name, parameter.meaning, parameter.value);
  });
  return facts;
}

nb::dict explain(nb::handle trace, const nb::tuple& bound, const std::optional<std::string>& target,
                 const std::optional<std::string>& option, driver::Tunings& tunings) {
  const TracedCall call = trace_call(trace, bound, target, option, &tunings);
  const inspect::Explanation found = inspect::explain(call.function(), call.target);
  nb::dict facts;
  facts["remarks"] = list_of(found.remarks, [](const ir::Remark& remark) {
    return nb::make_tuple(from_source(*remark.source), ir::kVerdictNames[static_cast<int>(remark.verdict)],
                          remark.subject, remark.text);
  });
  facts["choices"] = choices_of(*call.function().context);
  facts["ignored"] = ignored_preferences(*call.function().context);
  facts["verdicts"] = list_of(ir::kVerdictNames, std::identity());
  facts["traffic"] = list_of(found.traffic, [](const inspect::ArrayTraffic& array) {
    return nb::make_tuple(array.name, array.temporary, array.footprint, array.read, array.written, array.exact);
  });
  facts["operations"] = found.arithmetic.operations;
  facts["flops"] = found.arithmetic.flops;
  facts["sampled"] = found.arithmetic.sampled;
  facts["guessed"] = found.arithmetic.guessed;
  facts["tensor_cores"] = found.uses_tensor_cores;
  facts["backend"] = kBackendNames[static_cast<int>(call.target.backend)];
  facts["architecture"] = call.target.architecture;
  facts["cores"] = call.target.cores;
  facts["gpu"] = call.gpu;
  return facts;
}

}  // namespace

void bind_inspection(nb::module_& module) {
  nb::class_<inspect::Points>(module, "Points")
      .def("empty", &inspect::Points::empty)
      .def("count", &inspect::Points::count)
      .def("contains", &inspect::Points::contains)
      .def("list", &inspect::Points::list)
      .def("spans", [](const inspect::Points& points) {
        return list_of(points.spans(),
                       [](const inspect::Span& span) { return nb::make_tuple(span.first, span.last, span.step); });
      });
  module.def("accesses", accesses);
  module.def("explain", explain, nb::arg("trace"), nb::arg("bound"), nb::arg("target").none(), nb::arg("option").none(),
             nb::arg("tunings"));
}

}  // namespace tilery::python
