// np.linalg.
#include "frontend/linalg.h"
#include "frontend_methods.h"

namespace tilery::python {

void bind_linalg(Methods& def) { def("det", det)("inv", inv)("solve", solve)("cross", cross); }

}  // namespace tilery::python
