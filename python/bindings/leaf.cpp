#include "leaf.h"

#include <fmt/core.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <bit>

#include "containers.h"
#include "device_array.h"
#include "ir/ir.h"
#include "numpy_arrays.h"
#include "torch_tensors.h"

namespace tilery::python {
namespace {

// Subclasses, such as an IntEnum's members, are more than their value, and so are left as compile-time values.
bool read_python_number(PyObject* object, Leaf& leaf) {
  if (PyFloat_CheckExact(object)) {
    leaf.type = {.dtype = DType::F64};
    leaf.scalar = std::bit_cast<int64_t>(PyFloat_AsDouble(object));
  } else if (PyLong_CheckExact(object)) {
    int overflow = 0;
    leaf.type = {.dtype = DType::Index};
    leaf.scalar = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (overflow == 0) return true;
    throw UserError(
        ErrorKind::OverflowError,
        "a Python int in a kernel is 64 bits wide, and this one does not fit. Pass a float or an np.uint64.");
  } else if (PyBool_Check(object)) {
    leaf.type = {.dtype = DType::Bool};
    leaf.scalar = object == Py_True ? 1 : 0;
  } else {
    return false;
  }
  return true;
}

std::optional<ir::Argument> describe(nb::handle object) {
  Leaf leaf;
  if (!read_leaf(object, leaf)) return std::nullopt;
  const LeafType type = leaf.type;
  ir::Argument argument{.is_array = type.is_array,
                        .dtype = type.dtype,
                        .weak = type.library == Library::Python,
                        .byte_swapped = type.byte_swapped};
  if (type.is_array) {
    const Layout layout = leaf.layout();
    argument.address = layout.address;
    argument.shape.assign(layout.shape.begin(), layout.shape.end());
    argument.strides.assign(layout.strides.begin(), layout.strides.end());
  } else if (is_float(type.dtype)) {
    argument.bits = std::bit_cast<int64_t>(PyFloat_AsDouble(object.ptr()));
  } else {
    argument.bits = ir::Constant::of_integer(type.dtype, leaf.scalar).bits;
  }
  return argument;
}

}  // namespace

bool read_leaf(nb::handle object, Leaf& leaf) {
  leaf.object = object;
  if (read_python_number(object.ptr(), leaf)) return true;
  return numpy::read_array(object, leaf) || torch::read_tensor(object, leaf) || numpy::read_scalar(object, leaf) ||
         read_device_array(object, leaf);
}

bool read_complex(nb::handle object, Leaf& real, Leaf& imaginary) {
  if (!PyComplex_CheckExact(object.ptr())) return numpy::read_complex(object, real, imaginary);
  real.type = imaginary.type = {.dtype = DType::F64};
  real.scalar = std::bit_cast<int64_t>(PyComplex_RealAsDouble(object.ptr()));
  imaginary.scalar = std::bit_cast<int64_t>(PyComplex_ImagAsDouble(object.ptr()));
  return true;
}

std::string class_name(nb::handle object) { return nb::inst_name(object).c_str(); }

std::string text_of(nb::handle object) { return nb::str(object).c_str(); }

nb::tuple tuple_of(std::span<const int64_t> values) {
  const nb::object tuple = checked(PyTuple_New(std::ssize(values)));
  for (Py_ssize_t i = 0; i < std::ssize(values); ++i) {
    PyTuple_SetItem(tuple.ptr(), i, checked(PyLong_FromLongLong(values[i])).release().ptr());
  }
  return nb::borrow<nb::tuple>(tuple);
}

void bind_leaves(nb::module_& module) {
  numpy::initialise();
  nb::class_<ir::Argument>(module, "Argument", "An array or number, as the compiler sees it.")
      .def_rw("name", &ir::Argument::name)
      .def_ro("is_array", &ir::Argument::is_array)
      .def_ro("weak", &ir::Argument::weak)
      .def_ro("byte_swapped", &ir::Argument::byte_swapped)
      .def_prop_ro("dtype", [](const ir::Argument& argument) { return std::string(info(argument.dtype).name); })
      .def_prop_ro("shape", [](const ir::Argument& argument) { return tuple_of(argument.shape); })
      .def_prop_ro("strides", [](const ir::Argument& argument) { return tuple_of(argument.strides); });
  module.def("has_torch_shortcuts", torch::has_shortcuts);
  module.def("takes_dtype", numpy::takes_dtype);
  module.def("blocks_of", blocks_of);
  module.def("describe", describe, nb::arg("value").none(), "An Argument, or None for a compile-time value.");
}

}  // namespace tilery::python
