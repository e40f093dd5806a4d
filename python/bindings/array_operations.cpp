// The operators of ty.DeviceArray, and the calls under tilery.array's elementwise functions and reductions.
#include <fmt/core.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "device_array.h"
#include "numpy_arrays.h"

namespace tilery::python {
namespace {

using array::Number;
using array::Operand;
using array::Operation;

Number python_int(nb::handle object) {
  if (int64_t value = 0; nb::try_cast(object, value)) return {{DType::Index, value}};
  if (uint64_t value = 0; nb::try_cast(object, value)) return {{DType::U64, static_cast<int64_t>(value)}};
  throw UserError(ErrorKind::OverflowError, "a Python int is too large for any array. Pass it as a float.");
}

std::optional<Number> number_of(nb::handle object) {
  using ir::Constant;
  PyObject* raw = object.ptr();
  if (PyFloat_CheckExact(raw)) return Number{Constant::of_real(DType::F64, PyFloat_AsDouble(raw))};
  if (PyBool_Check(raw)) return Number{{DType::Bool, raw == Py_True ? 1 : 0}};
  if (PyLong_Check(raw)) return python_int(object);
  Leaf leaf;
  if (Leaf imaginary; read_complex(object, leaf, imaginary)) {
    const nb::object number = nb::module_::import_("builtins").attr("complex")(object);
    return Number{Constant::of_real(leaf.type.dtype, PyComplex_RealAsDouble(number.ptr())),
                  PyComplex_ImagAsDouble(number.ptr()), leaf.type.library == Library::Python};
  }
  if (!numpy::read_scalar(object, leaf)) return std::nullopt;
  const DType dtype = leaf.type.dtype;
  return Number{
      is_float(dtype) ? Constant::of_real(dtype, PyFloat_AsDouble(raw)) : Constant::of_integer(dtype, leaf.scalar),
      std::nullopt, false};
}

class Operands {
 public:
  // False if one is neither an array nor a number.
  bool read(std::initializer_list<nb::handle> objects) {
    for (const nb::handle object : objects) {
      Operand& operand = all_[count_++];
      if (const Array* array = as_device_array(object)) {
        operand.array = *array;
      } else if (const std::optional<Number> number =
                     number_of(is_huge(object, objects) ? nb::float_(object) : object)) {
        operand.number = *number;
      } else if (numpy::is_array(object)) {
        operand.array = from_numpy(object);
      } else {
        refused_ = object;
        return false;
      }
    }
    return true;
  }

  std::span<Operand> of(std::initializer_list<nb::handle> objects) {
    if (read(objects)) return span();
    throw UserError(
        ErrorKind::TypeError,
        fmt::format("expected an array or a number, not a {}. Convert it with asarray.", class_name(refused_)));
  }

  std::span<Operand> span() { return {all_.data(), count_}; }

 private:
  // Beside floats, an int of any size will do.
  static bool is_huge(nb::handle object, std::initializer_list<nb::handle> all) {
    int64_t value = 0;
    return PyLong_CheckExact(object.ptr()) && !nb::try_cast(object, value) &&
           std::ranges::any_of(
               all, [](nb::handle other) { return as_device_array(other) && is_float(as_device_array(other)->dtype); });
  }

  std::array<Operand, array::kMostOperands> all_;
  size_t count_ = 0;
  nb::handle refused_;
};

nb::object apply(int code, std::initializer_list<nb::handle> objects) {
  return to_python(array::apply({code}, Operands().of(objects)));
}

nb::object apply_operator(int code, nb::handle left, nb::handle right) {
  Operands operands;
  return operands.read({left, right}) ? to_python(array::apply({code}, operands.span()))
                                      : nb::borrow(Py_NotImplemented);
}

int axis_number(nb::handle given, int rank) {
  const Py_ssize_t number = PyNumber_AsSsize_t(given.ptr(), nullptr);
  if (PyErr_Occurred()) throw nb::python_error();
  if (number >= -rank && number < rank) return static_cast<int>(number < 0 ? number + rank : number);
  const nb::object error = nb::module_::import_("numpy.exceptions").attr("AxisError")(given, rank);
  PyErr_SetObject(error.type().ptr(), error.ptr());
  throw nb::python_error();
}

nb::object reduce(int code, nb::handle array, nb::handle axis, bool keepdims, nb::handle dtype, nb::handle extra) {
  Operands operands;
  const std::span<Operand> all = extra.is_none() ? operands.of({array}) : operands.of({array, extra});
  if (all[0].is_number() || (all.size() > 1 && !all[1].is_number()))
    throw UserError(ErrorKind::TypeError, "a reduction takes one array. Make it with asarray.");
  const int rank = all[0].array.rank;
  uint32_t axes = axis.is_none() ? (1U << rank) - 1 : 0;
  const auto add = [&](nb::handle given) {
    const uint32_t bit = 1U << axis_number(given, rank);
    if ((std::exchange(axes, axes | bit) & bit) != 0)
      throw UserError(ErrorKind::ValueError, "duplicate value in 'axis'");
  };
  if (PyTuple_Check(axis.ptr()) || PyList_Check(axis.ptr())) {
    for (const nb::handle each : axis) add(each);
  } else if (!axis.is_none()) {
    add(axis);
  }
  const Operation operation{code, dtype.is_none() ? std::nullopt : std::optional(numpy::dtype_from(dtype))};
  return to_python(array::reduce(operation, all, axes, keepdims));
}

void bind_operators(nb::class_<Array>& type) {
  using Names = std::initializer_list<std::pair<const char*, const char*>>;
  const auto any = nb::arg().none();
  const auto name = [](const char* prefix, const char* stem) { return fmt::format("__{}{}__", prefix, stem); };
  const auto binary = [&](const char* stem, int code) {
    type.def(name("", stem).c_str(), [code](nb::handle a, nb::handle b) { return apply_operator(code, a, b); }, any);
  };
  for (const auto& [stem, function] : Names{{"add", "add"},
                                            {"sub", "subtract"},
                                            {"mul", "multiply"},
                                            {"truediv", "divide"},
                                            {"floordiv", "floor_divide"},
                                            {"mod", "remainder"},
                                            {"pow", "power"},
                                            {"and", "bitwise_and"},
                                            {"or", "bitwise_or"},
                                            {"xor", "bitwise_xor"},
                                            {"lshift", "left_shift"},
                                            {"rshift", "right_shift"}}) {
    const int code = array::code_of(function);
    binary(stem, code);
    type.def(name("r", stem).c_str(), [code](nb::handle a, nb::handle b) { return apply_operator(code, b, a); }, any);
    const auto in_place = [code](nb::pointer_and_handle<Array> self, nb::handle other) {
      array::assign(*self.p, {code}, Operands().of({self.h, other}));
      return nb::borrow(self.h);
    };
    type.def(name("i", stem).c_str(), in_place, any);
  }
  for (const auto& [stem, function] : Names{{"eq", "equal"},
                                            {"ne", "not_equal"},
                                            {"lt", "less"},
                                            {"le", "less_equal"},
                                            {"gt", "greater"},
                                            {"ge", "greater_equal"}})
    binary(stem, array::code_of(function));
  for (const auto& [stem, function] :
       Names{{"neg", "negative"}, {"pos", "positive"}, {"abs", "absolute"}, {"invert", "invert"}})
    type.def(name("", stem).c_str(), [code = array::code_of(function)](nb::handle a) { return apply(code, {a}); });
  type.attr("__hash__") = nb::none();
  type.attr("__array_priority__") = 100;  // NumPy's operators then leave the work to these.
}

}  // namespace

void bind_array_operations(nb::module_& module, nb::class_<Array>& type) {
  using nb::handle;
  using Shape = const std::vector<int64_t>&;
  static const int astype = array::code_of("astype");
  const auto any = nb::arg().none();
  bind_operators(type);
  module.def("operation", [](const std::string& name) { return array::code_of(name); });
  module.def("unary", [](int code, handle a) { return apply(code, {a}); }, nb::arg(), any);
  module.def("binary", [](int code, handle a, handle b) { return apply(code, {a, b}); }, nb::arg(), any, any);
  module.def(
      "ternary", [](int code, handle a, handle b, handle c) { return apply(code, {a, b, c}); }, nb::arg(), any, any,
      any);
  module.def("reduce", reduce, nb::arg(), any, any, nb::arg(), any, any);
  module.def("astype", [](handle a, handle dtype) {
    return to_python(array::apply({astype, numpy::dtype_from(dtype)}, Operands().of({a})));
  });
  module.def(
      "assign",
      [](const Array& target, handle value) { array::assign(target, {astype, target.dtype}, Operands().of({value})); },
      nb::arg(), any);
  module.def("concatenate", [](const std::vector<Array>& parts, handle axis) {
    if (parts.empty()) throw UserError(ErrorKind::ValueError, "need at least one array to concatenate");
    return to_python(array::concatenate(parts, axis_number(axis, parts[0].rank)));
  });
  module.def("empty", [](Shape shape, handle dtype, int device) {
    return to_python(array::uninitialised(numpy::dtype_from(dtype), shape, device));
  });
  module.def("full", [](Shape shape, handle value, handle dtype, int device) {
    const std::optional<Number> number = number_of(value);
    if (!number)
      throw UserError(ErrorKind::TypeError, fmt::format("an array cannot be filled with a {}", class_name(value)));
    return to_python(array::filled(*number, numpy::dtype_from(dtype), shape, device));
  });
}

}  // namespace tilery::python
