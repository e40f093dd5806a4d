// Views, joining, patterns and labelled products.
#include "frontend/calculus.h"
#include "frontend/einsum.h"
#include "frontend/joining.h"
#include "frontend/patterns.h"
#include "frontend/reshaping.h"
#include "frontend/views.h"
#include "frontend_methods.h"

namespace tilery::python {

void bind_order(Methods& def);

void bind_shapes(Methods& def) {
  bind_order(def);
  def("transpose", transpose)("swap_axes", swap_axes)("move_axes", move_axes)("reverse_axes", reverse_axes);
  def("expand_dims", expand_dims)("squeeze", squeeze)("at_least", at_least)("with_rank", with_rank);
  def("flip", flip)("rotate", rotate)("sliding_windows", sliding_windows)("broadcast_to", broadcast_view);
  def(
      "broadcast_shape", +[](Emitter& e, Values values) {
        Values extents;
        for (Op* extent : broadcast(e, values)) extents.push_back(python_number(extent));
        return extents;
      });
  def("reshape", reshape)("ravel", ravel)("flattened", flattened)("flat_iterator", flat_iterator);
  def("diagonal_view", diagonal_view)("reinterpret", reinterpret);
  def("is_contiguous", is_contiguous);

  def("concatenate", concatenate)("roll", roll)("pad", pad)("repeat_each", repeat_each)("tile", tile)("kron", kron);
  def("split_at", split_at)("split_into", split_into)("cycled", cycled)("insert", insert)("choose_among", choose_among);
  def("take_from", take_from)("take_along_axis", take_along_axis)("put_along_axis", put_along_axis);

  def("tri", tri)("triangle", triangle)("diag_at", diag_at)("fill_diagonal", fill_diagonal)("mesh", mesh);
  def("unravel_index", unravel_index)("ravel_multi_index", ravel_multi_index);
  def("geomspace", geomspace)("vander", vander)("window", window);

  def("einsum", einsum)("tensordot", tensordot)("inner", inner)("vecdot", vecdot)("vdot", vdot);
  def("matvec", matvec)("vecmat", vecmat)("multi_dot", multi_dot)("matrix_power", matrix_power);
  def("diff", diff)("gradient", gradient)("trapezoid", trapezoid)("unwrap", unwrap)("polyval", polyval);
  def("convolve", convolve)("correlate", correlate);
}

}  // namespace tilery::python
