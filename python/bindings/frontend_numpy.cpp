// Arrays, views, indexing and elementwise functions.
#include "frontend/assignment.h"
#include "frontend/composite_ufuncs.h"
#include "frontend/dtypes.h"
#include "frontend/math_module.h"
#include "frontend/python_numbers.h"
#include "frontend/reshaping.h"
#include "frontend/ufuncs.h"
#include "frontend/views.h"
#include "frontend_methods.h"

namespace tilery::python {
namespace {

Value make_array(Emitter& e, nb::handle object, std::optional<DType> dtype) {
  Value value = to_value(e, object, dtype);
  if (value.is_array() && !nb::isinstance<Value>(object)) return value;
  return as_array(e, astype(e, value, dtype.value_or(result_type({value}))));
}

}  // namespace

void bind_numpy(Methods& def) {
  def("value", +[](Emitter&, const Value& value) { return value; })("array", make_array);
  def("result_type", +[](Emitter&, const Values& values) { return info(result_type(values)).name; });
  def(
      "empty", +[](Emitter& e, const Ops& shape, DType dtype, char order, const Value& model) {
        return empty(e, shape, dtype, spacing_in_order(e, static_cast<int>(shape.size()), order, model));
      });
  def("full_in_order", full_in_order)("linspace_and_step", linspace_and_step)("write_out_where", write_out_where);
  def("full", full)("arange", arange)("linspace", linspace)("eye", eye)("stack", stack);
  def("astype", astype);
  def("get_item", get_item)("set_item", set_item)("update_item", update_item)("write_out", write_out);
  def("update_at", update_at)("atomic", atomic);
  def("ufunc", ufunc)("operator", apply_operator)("where", where)("clip", clip)("round_to", round_to);
  def("modf", frontend::modf)("frexp", frontend::frexp)("ufunc_as", ufunc_as)("sinc", sinc);
  def("is_close", is_close)("are_equal", are_equal)("nan_to_num", nan_to_num)("select_first", select_first);
  def("math_divisor", math_divisor)("math_isqrt", math_isqrt)("math_isclose", math_isclose)("math_ldexp", math_ldexp);
  def("math_gamma", math_gamma)("math_function", math_function)("python_bool", python_bool)("python_int", python_int);
  def("python_float", python_float)("python_item", python_item);
  def("matmul", matmul)("dot", dot);
  bind_shapes(def);
}

}  // namespace tilery::python
