// Lists that grow, and what a kernel reports as it runs.
#include "frontend/growing.h"
#include "frontend/printing.h"
#include "frontend_methods.h"

namespace tilery::python {

void bind_lists(nb::module_& module, Methods& def) {
  nb::class_<List>(module, "List").def_ro("weak", &List::weak).def_prop_ro("depth", [](const List& list) {
    return list.length->parent->depth;
  });
  def("declare_list", declare_list)("list_can_hold", list_can_hold)("list_length", list_length);
  def("list_item", list_item)("set_list_item", set_list_item)("append_to_list", append_to_list);
  def("shorten_list", shorten_list)("reverse_list", reverse_list)("list_as_array", list_as_array);

  const nb::class_<Log> log(module, "Log");
  def("report", report)("open_log", open_log)("write_to_log", write_to_log)("report_log", report_log);
}

}  // namespace tilery::python
