#include "device_array.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "array/evaluation.h"
#include "array/kernels.h"
#include "driver/compile.h"
#include "numpy_arrays.h"
#include "placement.h"

namespace tilery::python {
namespace {

PyTypeObject* array_type = nullptr;

void without_gil(const std::function<void()>& wait) {
  PyThreadState* state = PyEval_SaveThread();
  const auto retake = [&] { parking_at_exit([&] { PyEval_RestoreThread(state); }); };
  try {
    wait();
  } catch (const std::exception&) {
    retake();
    throw;
  }
  retake();
}

// NumPy works out views, on an array of the same layout whose elements have no bytes. Empty if it made a copy.
std::optional<Array> viewed(const Array& array, const std::function<nb::object(nb::handle)>& make_view) {
  const nb::object stand_in = numpy::stand_in(array.extents(), array.steps());
  Array view = array;
  const std::optional<int64_t> moved =
      numpy::read_view_of(stand_in, make_view(stand_in), view.rank, view.shape, view.strides);
  if (!moved && view.size() > 0) return std::nullopt;
  view.offset += view.size() > 0 ? *moved : 0;
  return view;
}

// Null unless it is a basic index. With an ellipsis, NumPy gives a view even of one element.
nb::object basic_key(nb::handle key) {
  const bool is_tuple = PyTuple_Check(key.ptr());
  const Py_ssize_t count = is_tuple ? PyTuple_Size(key.ptr()) : 1;
  nb::object items = checked(PyTuple_New(count + 1));
  bool has_ellipsis = false;
  for (Py_ssize_t i = 0; i < count; ++i) {
    PyObject* item = is_tuple ? PyTuple_GetItem(key.ptr(), i) : key.ptr();
    const bool is_integer = PyLong_CheckExact(item) || numpy::is_integer_scalar(item);
    if (!is_integer && !PySlice_Check(item) && item != Py_None && item != Py_Ellipsis) return {};
    has_ellipsis |= item == Py_Ellipsis;
    PyTuple_SetItem(items.ptr(), i, Py_NewRef(item));
  }
  PyTuple_SetItem(items.ptr(), count, Py_NewRef(Py_Ellipsis));
  return has_ellipsis ? nb::borrow(key) : items;
}

Array indexed(const Array& array, nb::handle key) {
  return viewed(array, [&](nb::handle stand_in) { return checked(PyObject_GetItem(stand_in.ptr(), key.ptr())); })
      .value();
}

// What Python is better at is in tilery/array/_methods.py.
nb::object method(const char* name) { return nb::module_::import_("tilery.array._methods").attr(name); }

nb::object get_item(nb::pointer_and_handle<Array> self, nb::handle key) {
  const nb::object basic = basic_key(key);
  if (basic) return to_python(indexed(*self.p, basic));
  static const nb::handle get_advanced = method("get_advanced").release();
  return get_advanced(self.h, key);
}

void set_item(nb::pointer_and_handle<Array> self, nb::handle key, nb::handle value) {
  static PyObject* const assign = nb::getattr(nb::module_::import_("tilery._core"), "assign").release().ptr();
  const nb::object basic = basic_key(key);
  basic ? nb::handle(assign)(to_python(indexed(*self.p, basic)), value) : method("set_advanced")(self.h, key, value);
}

Array swapped(const Array& array) {
  if (array.rank < 2)
    throw UserError(ErrorKind::ValueError, "a matrix transpose needs an array with at least two axes");
  Array view = array;
  std::swap(view.shape[view.rank - 1], view.shape[view.rank - 2]);
  std::swap(view.strides[view.rank - 1], view.strides[view.rank - 2]);
  return view;
}

Array reversed(const Array& array) {
  Array view = array;
  std::reverse(view.shape.begin(), view.shape.begin() + view.rank);
  std::reverse(view.strides.begin(), view.strides.begin() + view.rank);
  return view;
}

Array complex_part(const Array& array, bool imaginary) {
  Array view = array;
  view.dtype = part_type(array.dtype);
  view.offset += imaginary ? bytes_of(view.dtype) : 0;
  return view;
}

nb::object device_object(int device) {
  static PyObject* const named = nb::getattr(nb::module_::import_("tilery._device"), "device_numbered").release().ptr();
  return nb::handle(named)(device);
}

int64_t length(const Array& array) {
  if (array.rank == 0) throw UserError(ErrorKind::TypeError, "an array without axes has no length");
  return array.shape[0];
}

}  // namespace

const Array* as_device_array(nb::handle object) {
  return Py_IS_TYPE(object.ptr(), array_type) && nb::inst_ready(object) ? nb::inst_ptr<Array>(object) : nullptr;
}

nb::object to_python(Array array) {
  nb::object made = nb::inst_alloc(reinterpret_cast<PyObject*>(array_type));
  new (nb::inst_ptr<Array>(made)) Array(std::move(array));
  nb::inst_mark_ready(made);
  return made;
}

Array with_view(const Array& base, const View& view) {
  Array array = array::dense(view.dtype, view.shape);
  array.buffer = base.buffer;
  array.offset = base.offset + view.offset;
  std::ranges::copy(view.strides, array.strides.begin());
  array.writable = base.writable && !overlaps_itself(view.layout());
  return array;
}

bool read_device_array(nb::handle object, Leaf& leaf) {
  const Array* array = as_device_array(object);
  if (!array) return false;
  array::evaluate(array->buffer);
  leaf.type = {Library::Tilery,
               array->dtype,
               true,
               false,
               static_cast<int16_t>(array->rank),
               static_cast<int16_t>(array->device())};
  leaf.writable = array->writable;
  leaf.data = array->data();
  std::ranges::copy(array->extents(), leaf.shape.begin());
  std::ranges::copy(array->steps(), leaf.strides.begin());
  return true;
}

DeviceMemory upload(Leaf& leaf, int device, runtime::cuda::Stream stream) {
  const Layout layout = leaf.layout();
  const Footprint bytes = footprint(layout);
  const int64_t padding = bytes.begin % 64;
  const int64_t before = layout.address - bytes.begin;
  auto memory = std::make_unique<runtime::cuda::Memory>(device, padding + bytes.end - bytes.begin, stream);
  memory->write(padding, leaf.data - before, bytes.end - bytes.begin);
  leaf.data = memory->data() + padding + before;
  return memory;
}

void bind_device_array(nb::module_& module) {
  using Self = const Array&;
  array::without_lock = without_gil;
  nb::class_<Array> type(module, "DeviceArray", "An array of tilery.array, on the CPU, a CUDA device or OpenCL.",
                         nb::is_final(), nb::is_weak_referenceable());
  array_type = reinterpret_cast<PyTypeObject*>(type.ptr());
  type.def_prop_ro("shape", [](Self array) { return tuple_of(array.extents()); })
      .def_prop_ro("strides", [](Self array) { return tuple_of(array.steps()); })
      .def_prop_ro("ndim", [](Self array) { return array.rank; })
      .def_prop_ro("size", &Array::size)
      .def_prop_ro("dtype", [](Self array) { return nb::borrow(numpy::dtype_object(array.dtype)); })
      .def_prop_ro("device", [](Self array) { return device_object(array.device()); })
      .def_prop_ro("T", reversed)
      .def_prop_ro("mT", swapped)
      .def("__len__", length)
      .def("__getitem__", get_item, nb::arg().none())
      .def("__setitem__", set_item, nb::arg().none(), nb::arg().none());
  bind_array_operations(module, type);
  bind_array_exchange(module, type);

  module.def("view", [](Self array, nb::handle function) -> nb::object {
    const std::optional<Array> view = viewed(array, [&](nb::handle stand_in) { return function(stand_in); });
    return view ? to_python(*view) : nb::none();
  });
  module.def("broadcast", [](Self array, const std::vector<int64_t>& shape) { return array::broadcast(array, shape); });
  module.def("complex_part", complex_part);
  module.def("evaluate", [](Self array) { array::evaluate(array.buffer); });
  module.def("is_pending", [](Self array) { return array.buffer->pending != nullptr; });
  module.def("fuse_from", [](int64_t elements) { return std::exchange(array::fewest_fused, elements); });
  module.def("fused_compilations", array::compilation_count);
  module.def("check_device", [](int device) {
    share_package_folders();
    driver::machine_named(backend_of(device), device);
  });
  module.def("gpu_count", runtime::cuda::device_count);
  module.def("synchronize", runtime::cuda::synchronize, nb::call_guard<nb::gil_scoped_release>(),
             "Waits for every GPU that Tilery has used, and raises the error of any deferred check that failed.");
}

}  // namespace tilery::python
