#include "dependencies.h"

#include <algorithm>

#include "signature.h"

namespace tilery::python {
namespace {

bool unchanged(PyObject* now, PyObject* seen) { return now == seen || (now && seen && same_constant(now, seen)); }

}  // namespace

Dependencies::Dependencies(nb::handle traced, nb::list& owner) {
  const nb::object missing = nb::module_::import_("tilery._trace").attr("MISSING");
  const nb::object cell_type = nb::module_::import_("types").attr("CellType");
  for (const nb::handle dependency : traced) {
    nb::object holder = dependency.attr("holder");
    nb::object name = holder.type().is(cell_type) ? nb::str("cell_contents") : nb::getattr(dependency, "name");
    const nb::object value = dependency.attr("value");
    if (PyUnicode_CheckExact(name.ptr())) name = nb::module_::import_("sys").attr("intern")(name);
    // A module's dictionary is quicker to ask than the module.
    if (PyModule_CheckExact(holder.ptr()) && PyDict_GetItem(PyModule_GetDict(holder.ptr()), name.ptr())) {
      holder = nb::borrow(PyModule_GetDict(holder.ptr()));
    }
    owner.append(nb::make_tuple(holder, name, value));
    const Entry entry{holder.ptr(), name.ptr(), value.is(missing) ? nullptr : value.ptr()};
    std::vector<Entry>& entries = PyDict_Check(holder.ptr()) ? items_ : attributes_;
    if (std::ranges::find(entries, entry) == entries.end()) entries.push_back(entry);
  }
}

bool Dependencies::hold() const {
  for (const Entry& entry : items_) {
    PyObject* now = PyDict_GetItemWithError(entry.holder, entry.name);
    if (now != entry.value && !unchanged(now, entry.value)) return false;
  }
  return std::ranges::all_of(attributes_, [](const Entry& entry) {
    const nb::object now = nb::steal(PyObject_GetAttr(entry.holder, entry.name));
    if (!now) {
      // Tracing again reports it, with the line.
      if (!PyErr_ExceptionMatches(PyExc_Exception)) throw nb::python_error();
      PyErr_Clear();
    }
    return unchanged(now.ptr(), entry.value);
  });
}

}  // namespace tilery::python
