// Reductions.
#include "frontend/reductions.h"
#include "frontend/statistics.h"
#include "frontend_methods.h"

namespace tilery::python {

void bind_reductions(Methods& def) {
  def("reduce", frontend::reduce)("mean", mean)("variance", variance)("find_extreme", find_extreme)("norm", norm);
  def("reduce_by", reduce_by)("mean_where", mean_where)("variance_where", variance_where);
  def("find_extreme_number", find_extreme_number)("weighted_average", weighted_average);
  def("covariance", covariance)("correlation", correlation);
}

}  // namespace tilery::python
