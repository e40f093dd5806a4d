#include "numpy_arrays.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <fmt/core.h>
#include <numpy/arrayobject.h>

#include <algorithm>
#include <cstring>
#include <optional>

#include "support/error.h"

namespace tilery::python::numpy {
namespace {

// These live as long as the process.
std::array<PyObject*, std::size(kDTypes)> descriptors{};
PyObject* pool_handler = nullptr;
PyTypeObject* memmap_type = nullptr;
PyTypeObject* recarray_type = nullptr;

PyArray_Descr* descriptor(DType dtype) { return reinterpret_cast<PyArray_Descr*>(dtype_object(dtype).ptr()); }
PyArrayObject* as_array(nb::handle object) { return reinterpret_cast<PyArrayObject*>(object.ptr()); }

std::optional<DType> dtype_of(const PyArray_Descr* described) {
  using enum DType;
  static constexpr DType kByNumber[] = {Bool, I8, U8, I16, U16, I32, U32, I64, U64, I64, U64, F32, F64};
  static_assert(std::size(kByNumber) == NPY_DOUBLE + 1 && sizeof(long) == 8);
  const int number = described->type_num;
  if (number >= 0 && number <= NPY_DOUBLE) return kByNumber[number];
  if (number == NPY_HALF) return F16;
  if (number == NPY_CFLOAT || number == NPY_CDOUBLE) return number == NPY_CFLOAT ? C64 : C128;
  if (number >= NPY_USERDEF && number == descriptor(BF16)->type_num) return BF16;
  return std::nullopt;
}

void* reallocate(void* /*context*/, void* memory, size_t bytes) {
  void* moved = runtime::allocate_host(static_cast<int64_t>(bytes));
  if (!moved || !memory) return moved;
  std::memcpy(moved, memory, std::min<size_t>(bytes, runtime::size_of_host_block(memory)));
  runtime::release_host(memory);
  return moved;
}

void* allocate(void* /*context*/, size_t bytes) { return runtime::allocate_host(static_cast<int64_t>(bytes)); }

void* allocate_zeros(void* context, size_t count, size_t item_bytes) {
  void* memory = allocate(context, count * item_bytes);
  return memory ? std::memset(memory, 0, count * item_bytes) : nullptr;
}

void release(void* /*context*/, void* memory, size_t /*bytes*/) { runtime::release_host(memory); }

nb::object new_array(PyArray_Descr* described, const View& view, void* data, bool writable,
                     PyTypeObject* type = &PyArray_Type) {
  Py_INCREF(reinterpret_cast<PyObject*>(described));
  return checked(PyArray_NewFromDescr(type, described, static_cast<int>(view.shape.size()), view.shape.data(),
                                      view.strides.data(), data, writable ? NPY_ARRAY_WRITEABLE : 0, nullptr));
}

nb::object new_view(nb::handle base, nb::handle dtype, const View& view, bool writable,
                    PyTypeObject* type = &PyArray_Type) {
  PyArrayObject* array = as_array(base);
  nb::object result = new_array(reinterpret_cast<PyArray_Descr*>(dtype.ptr()), view, PyArray_BYTES(array) + view.offset,
                                writable && PyArray_ISWRITEABLE(array), type);
  if (PyArray_SetBaseObject(as_array(result), Py_NewRef(base.ptr())) < 0) throw nb::python_error();
  return result;
}

PyTypeObject* numpy_type(const char* name) {
  return reinterpret_cast<PyTypeObject*>(nb::getattr(nb::module_::import_("numpy"), name).release().ptr());
}

}  // namespace

void initialise() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  static PyDataMem_Handler handler = {"tilery", 1, {nullptr, allocate, allocate_zeros, reallocate, release}};
  pool_handler = checked(PyCapsule_New(&handler, "mem_handler", nullptr)).release().ptr();
  memmap_type = numpy_type("memmap");
  recarray_type = numpy_type("recarray");
}

bool read_array(nb::handle object, Leaf& leaf) {
  if (!PyArray_CheckExact(object.ptr()) && !Py_IS_TYPE(object.ptr(), memmap_type) &&
      !Py_IS_TYPE(object.ptr(), recarray_type)) {
    if (!PyArray_Check(object.ptr())) return false;
    throw UserError(ErrorKind::TypeError,
                    fmt::format("a kernel would ignore what {} adds to a plain array. Pass np.asarray(x) if that is "
                                "what you mean.",
                                class_name(object)));
  }
  PyArrayObject* array = as_array(object);
  std::optional<DType> dtype = dtype_of(PyArray_DESCR(array));
  if (!dtype && has_fields(object)) dtype = DType::U8;
  if (!dtype) {
    throw UserError(ErrorKind::TypeError,
                    fmt::format("kernels do not take arrays of dtype {}. Convert it with astype to bool, an integer "
                                "type, float16, bfloat16, float32, float64, complex64 or complex128.",
                                text_of(object.attr("dtype"))));
  }
  const int rank = PyArray_NDIM(array);
  if (rank > TY_MAX_RANK) check_rank(rank);
  leaf.type = {Library::NumPy, *dtype, true, PyArray_ISBYTESWAPPED(array), static_cast<int16_t>(rank)};
  leaf.writable = PyArray_ISWRITEABLE(array);
  leaf.data = PyArray_BYTES(array);
  for (int axis = 0; axis < rank; ++axis) {
    leaf.shape[axis] = PyArray_DIM(array, axis);
    leaf.strides[axis] = PyArray_STRIDE(array, axis);
  }
  return true;
}

bool read_scalar(nb::handle object, Leaf& leaf) {
  if (!PyArray_IsScalar(object.ptr(), Generic)) return false;
  const nb::object described = checked(reinterpret_cast<PyObject*>(PyArray_DescrFromScalar(object.ptr())));
  const std::optional<DType> dtype = dtype_of(reinterpret_cast<PyArray_Descr*>(described.ptr()));
  if (!dtype || is_complex(*dtype)) return false;
  leaf.type = {Library::NumPy, *dtype};
  leaf.scalar = 0;
  if (*dtype != DType::BF16) {
    PyArray_ScalarAsCtype(object.ptr(), &leaf.scalar);  // Of a user-defined type, this would give a pointer.
  } else if (PyArray_Pack(descriptor(*dtype), &leaf.scalar, object.ptr()) < 0) {
    throw nb::python_error();
  }
  return true;
}

bool read_complex(nb::handle object, Leaf& real, Leaf& imaginary) {
  const bool single = PyArray_IsScalar(object.ptr(), CFloat);
  if (!single && !PyArray_IsScalar(object.ptr(), CDouble)) return false;
  real.type = imaginary.type = {Library::NumPy, single ? DType::F32 : DType::F64};
  std::array<int64_t, 2> words{};
  PyArray_ScalarAsCtype(object.ptr(), words.data());
  real.scalar = words[0];
  imaginary.scalar = single ? words[0] >> 32 : words[1];
  return true;
}

nb::handle dtype_object(DType dtype) {
  PyObject*& known = descriptors[static_cast<size_t>(dtype)];
  if (!known) {
    if (dtype == DType::BF16) nb::module_::import_("ml_dtypes");  // It teaches NumPy the name.
    known = nb::module_::import_("numpy").attr("dtype")(std::string(info(dtype).name).c_str()).release().ptr();
  }
  return known;
}

DType dtype_from(nb::handle dtype_like) {
  const nb::object dtype =
      is_dtype(dtype_like) ? nb::borrow(dtype_like) : nb::module_::import_("numpy").attr("dtype")(dtype_like);
  if (const std::optional<DType> known = dtype_of(reinterpret_cast<PyArray_Descr*>(dtype.ptr()))) return *known;
  throw UserError(ErrorKind::TypeError, fmt::format("Tilery has no arrays of dtype {}. Choose bool, an integer type, "
                                                    "float16, bfloat16, float32, float64, complex64 or complex128.",
                                                    text_of(dtype)));
}

bool is_array(nb::handle object) { return PyArray_Check(object.ptr()); }
bool is_integer_scalar(nb::handle object) { return PyArray_IsScalar(object.ptr(), Integer); }
bool is_dtype(nb::handle object) { return PyArray_DescrCheck(object.ptr()); }

bool takes_dtype(nb::handle dtype) {
  return is_dtype(dtype) && dtype_of(reinterpret_cast<PyArray_Descr*>(dtype.ptr()));
}

nb::handle dtype_of_array(nb::handle array) { return reinterpret_cast<PyObject*>(PyArray_DESCR(as_array(array))); }

nb::handle field_names(nb::handle array) { return PyDataType_NAMES(PyArray_DESCR(as_array(array))); }

nb::object adopt(HostMemory memory, const View& view) {
  nb::object array = new_array(descriptor(view.dtype), view, memory.get(), true);
  // With a memory handler rather than a base object, it owns its data as any fresh array does, and can be resized.
  auto* fields = reinterpret_cast<PyArrayObject_fields*>(array.ptr());
  fields->data = static_cast<char*>(memory.release());
  fields->mem_handler = Py_NewRef(pool_handler);
  PyArray_ENABLEFLAGS(as_array(array), NPY_ARRAY_OWNDATA);
  return array;
}

nb::object view_of(nb::handle base, const View& view) {
  // A broadcast view is read-only in NumPy too.
  const bool writable = !overlaps_itself(view.layout());
  if (has_fields(base)) {
    const bool is_recarray = Py_IS_TYPE(base.ptr(), recarray_type);
    return new_view(base, dtype_of_array(base), view, writable, is_recarray ? recarray_type : &PyArray_Type);
  }
  const nb::handle dtype = dtype_object(view.dtype);
  if (PyArray_ISBYTESWAPPED(as_array(base))) return new_view(base, dtype.attr("newbyteorder")(), view, writable);
  return new_view(base, dtype, view, writable);
}

nb::object view_within(nb::handle records, nb::handle dtype, int64_t offset, std::span<const int64_t> shape,
                       std::span<const int64_t> strides) {
  PyArrayObject* array = as_array(records);
  const auto rank = static_cast<size_t>(PyArray_NDIM(array));
  const size_t total = rank + shape.size();
  check_rank(static_cast<int64_t>(total));
  std::array<int64_t, TY_MAX_RANK> all_extents{};
  std::array<int64_t, TY_MAX_RANK> all_strides{};
  std::ranges::copy(shape, std::copy_n(PyArray_DIMS(array), rank, all_extents.begin()));
  std::ranges::copy(strides, std::copy_n(PyArray_STRIDES(array), rank, all_strides.begin()));
  return new_view(records, dtype, {DType::U8, offset, {all_extents.data(), total}, {all_strides.data(), total}}, true);
}

nb::object view_over(nb::handle owner, void* data, const View& view, bool writable) {
  nb::object result = new_array(descriptor(view.dtype), view, data, writable);
  if (PyArray_SetBaseObject(as_array(result), Py_NewRef(owner.ptr())) < 0) throw nb::python_error();
  return result;
}

nb::object stand_in(std::span<const int64_t> shape, std::span<const int64_t> strides) {
  static PyObject* const nothing = nb::module_::import_("numpy").attr("dtype")(nb::list()).release().ptr();
  static char somewhere;
  return new_array(reinterpret_cast<PyArray_Descr*>(nothing), {DType::U8, 0, shape, strides}, &somewhere, false);
}

std::optional<int64_t> read_view_of(nb::handle stand_in, nb::handle view, int& rank, std::span<int64_t> shape,
                                    std::span<int64_t> strides) {
  expect(is_array(view), "a view is not an array");
  PyArrayObject* array = as_array(view);
  check_rank(rank = PyArray_NDIM(array));
  std::copy_n(PyArray_DIMS(array), rank, shape.begin());
  std::copy_n(PyArray_STRIDES(array), rank, strides.begin());
  // A copy can be written.
  return PyArray_ISWRITEABLE(array) ? std::nullopt
                                    : std::optional(PyArray_BYTES(array) - PyArray_BYTES(as_array(stand_in)));
}

nb::object scalar_at(void* data, DType dtype) { return checked(PyArray_Scalar(data, descriptor(dtype), nullptr)); }

}  // namespace tilery::python::numpy
