// Reductions.
#include "frontend/reductions.h"
#include "frontend_methods.h"

namespace tilery::python {

void bind_reductions(Methods& def) {
  def("reduce", frontend::reduce)("mean", mean)("variance", variance)("find_extreme", find_extreme)("norm", norm);
}

}  // namespace tilery::python
