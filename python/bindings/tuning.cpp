#include "tuning.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <algorithm>

#include "numpy_arrays.h"

namespace tilery::python {
namespace {

using driver::Config;

// In words that another process would use too.
std::string described(nb::handle value) {
  PyObject* object = value.ptr();
  if (value.is_none() || PyUnicode_CheckExact(object) || PyBytes_CheckExact(object) || PyRange_Check(object)) {
    return nb::repr(value).c_str();
  }
  if (numpy::is_dtype(value)) return text_of(value);
  const nb::object name = nb::getattr(value, "__name__", nb::none());
  return nb::isinstance<nb::str>(name) ? text_of(name) : class_name(value);
}

bool was_taken(const ir::Context& context, const std::string& name, int64_t value) {
  return std::ranges::any_of(context.choices, [&](const ir::Choice& c) { return c.name == name && c.value == value; });
}

template <class Action>
auto with_file(const nb::bytes& path, const Action& action) {
  const std::string name(path.c_str(), path.size());
  if (name.find('\0') != std::string::npos) throw nb::value_error("embedded null byte");
  try {
    return action(name);
  } catch (const std::filesystem::filesystem_error& error) {
    errno = error.code().value();
    PyErr_SetFromErrnoWithFilename(PyExc_OSError, name.c_str());
    throw nb::python_error();
  }
}

nb::str lossy(const std::string& text) {
  return nb::borrow<nb::str>(checked(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace")));
}

nb::dict tune_and_tell(nb::handle kernel, const nb::tuple& bound, double seconds, nb::handle report) {
  const auto goes_on = [&](const driver::Progress& progress) {
    try {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      report(progress.elapsed, progress.tried, progress.speed_up);
      return true;
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_KeyboardInterrupt)) throw;
      return false;
    }
  };
  const auto [config, tuned] = tune(kernel, bound, {.seconds = seconds, .report = goes_on});
  nb::dict facts;
  // Ctrl-C may have come since the last report.
  facts["interrupted"] = !goes_on(tuned.search.progress) || tuned.search.interrupted;
  facts["config"] = config;
  facts["choices"] = tuned.search.best;
  facts["speed_up"] = tuned.search.progress.speed_up;
  facts["tried"] = tuned.search.progress.tried;
  facts["elapsed"] = tuned.search.progress.elapsed;
  facts["untuned_seconds"] = tuned.search.untuned_seconds;
  nb::list rejected;
  for (const auto& [choices, reason] : tuned.search.rejected) rejected.append(nb::make_tuple(choices, lossy(reason)));
  facts["rejected"] = rejected;
  nb::list unchecked;
  for (const std::string& name : tuned.unchecked) unchecked.append(name);
  facts["unchecked"] = unchecked;
  return facts;
}

}  // namespace

driver::Occasion occasion_of(const ir::Function& traced, const Target& target, const Key& key) {
  return {traced, target, [&key] {
            std::vector<std::string> constants;
            for (PyObject* constant : key.constants) constants.push_back(described(constant));
            return constants;
          }};
}

nb::dict choices_of(const ir::Context& context) {
  const nb::object choice_class = nb::module_::import_("tilery._config").attr("Choice");
  nb::dict choices;
  for (const ir::Choice& choice : context.choices) {
    const auto preferred = std::ranges::find(context.preferences, choice.name, &ir::Preference::name);
    const bool tuned = preferred != context.preferences.end() && preferred->value == choice.value;
    choices[choice.name.c_str()] = choice_class(choice.value, choice.modelled, tuple_of(choice.options), choice.reason,
                                                tuned, choice.source ? nb::cast(choice.source->line) : nb::none());
  }
  return choices;
}

nb::dict ignored_preferences(const ir::Context& context) {
  nb::dict ignored;
  for (const auto& [name, value] : context.preferences) {
    if (!was_taken(context, name, value)) ignored[lossy(name)] = value;
  }
  return ignored;
}

void bind_tuning(nb::module_& module) {
  nb::class_<Config>(module, "Config")
      .def(nb::init<>())
      .def_static("from_json", [](const std::string& text) { return Config::from_json(text, "this text"); })
      .def_static("load", [](const nb::bytes& path) { return with_file(path, Config::load); })
      .def("to_json", &Config::to_json)
      .def("save",
           [](const Config& config, const nb::bytes& path) {
             with_file(path, [&](const std::string& name) {
               const nb::gil_scoped_release others_may_run;
               config.save(name);
             });
           })
      .def("merged", [](Config config, const Config& newer) {
        config.merge(newer);
        return config;
      });
  nb::class_<driver::Tunings>(module, "Tunings")
      .def(nb::init<std::string, const std::optional<Config>&, driver::Preferences>(), nb::arg("kernel"),
           nb::arg("given").none(), nb::arg("fallback"))
      .def("known", [](const driver::Tunings& tunings) { return tunings.known(); });
  module.def("tune", tune_and_tell);
}

}  // namespace tilery::python
