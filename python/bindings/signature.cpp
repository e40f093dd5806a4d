#include "signature.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "containers.h"
#include "numpy_arrays.h"
#include "support/error.h"

namespace tilery::python {
namespace {

constexpr int kDeepestContainer = 32;
constexpr Py_ssize_t kMostItems = 256;  // Of a list or dict, which may well be data that was meant to be an array.

// The low byte of a LeafType is its library, which is never one of these.
constexpr uint64_t kComplexWord = 0xfd;
constexpr uint64_t kConstantWord = 0xfe;
constexpr uint64_t kContainerWord = 0xff;

// inspect.Parameter.kind
constexpr int kPositionalOnly = 0;
constexpr int kPositionalOrKeyword = 1;
constexpr int kRest = 2;

// Equal values of these types cannot be told apart. Bound methods are made anew each time that they are read.
bool compares_by_value(nb::handle value) {
  PyObject* object = value.ptr();
  static PyObject* const method_type = nb::getattr(nb::module_::import_("types"), "MethodType").release().ptr();
  return PyUnicode_CheckExact(object) || PyBytes_CheckExact(object) || PyLong_CheckExact(object) ||
         PyRange_Check(object) || PyCFunction_Check(object) || value.type().is(method_type) || numpy::is_dtype(value);
}

}  // namespace

Parameters::Parameters(nb::handle signature) : signature_(signature) {
  for (const nb::handle parameter : signature.attr("parameters").attr("values")()) {
    const int kind = nb::cast<int>(nb::int_(parameter.attr("kind")));
    const nb::object fallback = parameter.attr("default");
    PyObject* name = nb::getattr(parameter, "name").release().ptr();
    PyUnicode_InternInPlace(&name);
    all_.push_back({nb::steal(name), fallback.is(parameter.attr("empty")) ? nullptr : fallback.ptr(),
                    kind != kPositionalOnly && kind != kRest});
    if (kind <= kPositionalOrKeyword) ++positional_;
    if (kind == kRest) has_rest_ = true;
  }
}

bool Parameters::try_bind(Objects arguments, PyObject* keywords, std::vector<PyObject*>& bound,
                          nb::object& rest) const {
  bound.assign(all_.size(), nullptr);
  const size_t taken = std::min(arguments.size(), positional_);
  std::ranges::copy(arguments.first(taken), bound.begin());
  if (has_rest_) {
    rest = checked(PyTuple_New(static_cast<Py_ssize_t>(arguments.size() - taken)));
    Py_ssize_t at = 0;
    for (PyObject* extra : arguments.subspan(taken)) PyTuple_SetItem(rest.ptr(), at++, Py_NewRef(extra));
    bound[positional_] = rest.ptr();
  } else if (taken < arguments.size()) {
    return false;
  }

  PyObject* const* value = arguments.data() + arguments.size();  // Vectorcall puts the keywords' values next.
  for (Py_ssize_t i = 0, count = keywords ? PyTuple_Size(keywords) : 0; i < count; ++i) {
    const nb::handle keyword = PyTuple_GetItem(keywords, i);
    auto found = std::ranges::find_if(all_, [&](const Parameter& p) { return p.name.is(keyword); });
    if (found == all_.end())
      found = std::ranges::find_if(all_, [&](const Parameter& p) { return p.name.equal(keyword); });
    if (found == all_.end() || !found->takes_keyword || bound[found - all_.begin()]) return false;
    bound[found - all_.begin()] = value[i];
  }
  for (size_t i = taken; i < all_.size(); ++i) {
    if (!bound[i]) bound[i] = all_[i].default_value.ptr();
    if (!bound[i]) return false;
  }
  return true;
}

void Parameters::bind_in_full(Objects arguments, PyObject* keywords, std::vector<PyObject*>& bound,
                              nb::object& rest) const {
  if (try_bind(arguments, keywords, bound, rest)) return;
  // Python words the error.
  checked(PyObject_Vectorcall(nb::getattr(signature_, "bind").ptr(), arguments.data(), arguments.size(), keywords));
  throw InternalError("arguments that Python accepts could not be bound");
}

bool Key::operator==(const Key& other) const {
  return words == other.words && std::ranges::equal(constants, other.constants, [](PyObject* a, PyObject* b) {
           return a == b || same_constant(a, b);
         });
}

Arguments::Arguments(const nb::tuple& bound) {
  std::vector<PyObject*> objects;
  for (const nb::handle value : bound) objects.push_back(value.ptr());
  read(objects);
}

void Arguments::read(Objects bound) {
  key_.words.clear();
  key_.constants.clear();
  count_ = 0;
  for (PyObject* value : bound) add(value, 0);
  own_count_ = count_;
}

bool Arguments::append(Objects captured) {
  count_ = own_count_;
  return std::ranges::all_of(captured, [this](PyObject* value) { return add_leaf(value); });
}

bool Arguments::add_leaf(PyObject* value) {
  if (count_ == leaves_.size()) leaves_.emplace_back();
  if (!read_leaf(value, leaves_[count_])) return false;
  ++count_;
  return true;
}

bool Arguments::add_complex(PyObject* value) {
  if (count_ + 2 > leaves_.size()) leaves_.resize(count_ + 2);
  if (!read_complex(value, leaves_[count_], leaves_[count_ + 1])) return false;
  key_.words.push_back(kComplexWord);
  key_.words.push_back(std::bit_cast<uint64_t>(leaves_[count_].type));
  count_ += 2;
  return true;
}

void Arguments::add(PyObject* value, int depth) {
  if (add_leaf(value)) {
    const LeafType type = leaves_[count_ - 1].type;
    key_.words.push_back(std::bit_cast<uint64_t>(type));
    if (type.dtype == DType::U8 && type.is_array && type.library == Library::NumPy && numpy::has_fields(value))
      add_fields(value);
  } else if (!add_container(value, depth + 1) && !add_complex(value)) {
    key_.words.push_back(kConstantWord);
    key_.constants.push_back(value);
  }
}

PyObject* Arguments::hold(nb::object value) { return held_.emplace_back(std::move(value)).ptr(); }

void Arguments::open(nb::handle container, Py_ssize_t size, int depth) {
  if (depth > kDeepestContainer) {
    throw UserError(ErrorKind::ValueError,
                    fmt::format("tuples, lists, dicts and dataclasses nest more than {} deep in an argument, or one "
                                "holds itself. Flatten them.",
                                kDeepestContainer));
  }
  if (size > kMostItems && (PyList_Check(container.ptr()) || PyDict_Check(container.ptr()))) {
    throw UserError(ErrorKind::TypeError, fmt::format("a {} that is passed to a kernel has at most {} items, not {}. "
                                                      "Make it an array with np.array.",
                                                      class_name(container), kMostItems, size));
  }
  key_.words.push_back(static_cast<uint64_t>(size) << 8 | kContainerWord);
  key_.constants.push_back(container.type().ptr());  // A named tuple's or a dataclass's gives its fields.
}

bool Arguments::add_container(PyObject* value, int depth) {
  if (PyTuple_Check(value) || PyList_CheckExact(value)) {
    PyObject* items = PyTuple_Check(value) ? value : hold(checked(PyList_AsTuple(value)));
    const Py_ssize_t size = PyTuple_Size(items);
    open(value, size, depth);
    for (Py_ssize_t i = 0; i < size; ++i) add(PyTuple_GetItem(items, i), depth);
  } else if (PyDict_CheckExact(value)) {
    open(value, PyDict_Size(value), depth);
    for (const auto [key, item] : nb::borrow<nb::dict>(value)) {
      if (!PyUnicode_CheckExact(key.ptr()) && !PyLong_CheckExact(key.ptr())) {
        throw UserError(
            ErrorKind::TypeError,
            fmt::format("a dict that is passed to a kernel has a {} as a key. Use strings or ints.", class_name(key)));
      }
      key_.constants.push_back(hold(nb::borrow(key)));
      add(hold(nb::borrow(item)), depth);
    }
  } else if (const nb::object names = dataclass_fields(value)) {
    open(value, PyTuple_Size(names.ptr()), depth);
    for (const nb::handle name : nb::borrow<nb::tuple>(names)) add(hold(nb::getattr(value, name)), depth);
    const nb::object others = other_attributes(value, names);
    add(others ? hold(others) : Py_None, depth);
  } else {
    return false;
  }
  return true;
}

void Arguments::add_fields(PyObject* records) {
  open(records, 0, 0);
  key_.constants.push_back(hold(nb::borrow(numpy::dtype_of_array(records))));
  key_.constants.push_back(hold(nb::borrow(numpy::field_names(records))));  // A dtype's names can be changed.
  for (nb::object& block : blocks_of(records)) add(hold(std::move(block)), 0);
}

bool same_constant(nb::handle first, nb::handle second) {
  if (first.is(second)) return true;
  if (!first.type().is(second.type())) return false;
  if (compares_by_value(first)) return first.equal(second);
  // By their bits, since 0.0 == -0.0.
  if (PyFloat_CheckExact(first.ptr())) {
    return std::bit_cast<int64_t>(PyFloat_AsDouble(first.ptr())) ==
           std::bit_cast<int64_t>(PyFloat_AsDouble(second.ptr()));
  }
  if (Leaf a, b; numpy::read_scalar(first, a) && numpy::read_scalar(second, b)) return a.scalar == b.scalar;
  if (Leaf a[2], b[2]; read_complex(first, a[0], a[1]) && read_complex(second, b[0], b[1]))
    return a[0].scalar == b[0].scalar && a[1].scalar == b[1].scalar;
  if (PySlice_Check(first.ptr())) {
    return std::ranges::all_of(std::array{"start", "stop", "step"}, [&](const char* part) {
      return same_constant(nb::getattr(first, part), nb::getattr(second, part));
    });
  }
  if (!PyTuple_Check(first.ptr()) || nb::len(first) != nb::len(second)) return false;
  for (Py_ssize_t i = 0; i < PyTuple_Size(first.ptr()); ++i) {
    if (!same_constant(PyTuple_GetItem(first.ptr(), i), PyTuple_GetItem(second.ptr(), i))) return false;
  }
  return true;
}

void check_constant(nb::handle value) {
  PyObject* object = value.ptr();
  if (PyList_Check(object) || PyDict_Check(object) || PySet_Check(object) || PyByteArray_Check(object)) {
    throw UserError(
        ErrorKind::TypeError,
        fmt::format("kernels do not take a {} as an argument. Pass an array, a tuple, or a plain list or dict.",
                    class_name(value)));
  }
  const bool is_array = nb::hasattr(value.type(), "__array__") || is_foreign_array(value);
  if (is_array && !PyUnicode_Check(object)) {
    throw UserError(ErrorKind::TypeError,
                    fmt::format("kernels do not take a {}. Pass a NumPy array, a torch tensor, an "
                                "array that DLPack can share, or a number.",
                                class_name(value)));
  }
}

}  // namespace tilery::python
