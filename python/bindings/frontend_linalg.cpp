// np.linalg, ty.atomic_cas and ty.random.
#include "frontend/assignment.h"
#include "frontend/linalg.h"
#include "frontend/random.h"
#include "frontend_methods.h"

namespace tilery::python {

void bind_linalg(Methods& def) {
  def("det", det)("slogdet", slogdet)("inv", inv)("solve", solve)("cholesky", cholesky)("eigh", eigh)("svd", svd);
  def("matrix_norm", matrix_norm)("cross", cross)("compare_and_swap", compare_and_swap);
  def("random_uniform", random_uniform)("random_normal", random_normal)("random_integers", random_integers);
}

}  // namespace tilery::python
