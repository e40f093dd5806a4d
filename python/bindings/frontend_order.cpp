// Masks, scans, sorting and searching.
#include "frontend/masks.h"
#include "frontend/scans.h"
#include "frontend/searching.h"
#include "frontend/sorting.h"
#include "frontend_methods.h"

namespace tilery::python {
namespace {

Combine traced(Emitter& e, nb::handle function) {
  return [&e, function](const Values& left, const Values& right) { return to_values(e, function(left, right)); };
}

}  // namespace

void bind_order(Methods& def) {
  def("nonzero", nonzero)("repeat_by_counts", repeat_by_counts)("running", running)("reduce_at", reduce_at);
  def(
      "scan", +[](Emitter& e, const Values& arrays, int axis, bool reverse, nb::handle combine) {
        return scan(e, arrays, axis, reverse, traced(e, combine));
      });
  def(
      "fold", +[](Emitter& e, const Values& arrays, const Over& over, nb::handle combine) {
        return fold(e, arrays, over, traced(e, combine));
      });
  def("sort", frontend::sort)("argsort", argsort)("partition", frontend::partition)("quantile", quantile);
  def("unique", frontend::unique)("search_sorted", search_sorted)("digitize", digitize)("is_in", is_in);
  def("interp", interp)("bincount", bincount)("even_edges", even_edges)("histogram", histogram);
}

}  // namespace tilery::python
