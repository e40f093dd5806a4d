#include "torch_tensors.h"

#include <fmt/core.h>

#include <algorithm>

#include "dlpack.h"
#include "support/error.h"
#include "torch_shortcuts.h"

namespace tilery::python::torch {
namespace {

nb::object interned(const char* name) { return checked(PyUnicode_InternFromString(name)); }

const dlpack::Exchange* exchange_of(nb::handle tensor_type) {
  const nb::object capsule = nb::getattr(tensor_type, "__dlpack_c_exchange_api__", nb::none());
  const dlpack::Exchange* table = nullptr;
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api")) {
    table = static_cast<const dlpack::Exchange*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  }
  while (table && table->major_version != dlpack::kMajorVersion) table = table->previous;
  if (!table || !table->view) {
    throw UserError(
        ErrorKind::TypeError,
        "this version of torch cannot share its tensors. Upgrade to 2.10 or later, or pass tensor.numpy().");
  }
  return table;
}

struct Torch {
  nb::object module;
  std::optional<Shortcuts> shortcuts;
  nb::object tensor_type = module.attr("Tensor");
  nb::object parameter_type = module.attr("nn").attr("Parameter");
  const dlpack::Exchange* exchange = exchange_of(tensor_type);
  // What torch.compile's code allocates with, in a third of the time of torch.empty. They are private, so may be None.
  nb::object factories = nb::getattr(nb::getattr(module.attr("_C"), "_dynamo", nb::none()), "guards", nb::none());
  nb::object empty_on_cpu = nb::getattr(factories, "_empty_strided_cpu", nb::none());
  nb::object empty_on_current_gpu = nb::getattr(factories, "_empty_strided_cuda", nb::none());
  nb::object is_grad_enabled = module.attr("is_grad_enabled");
  nb::object is_neg = tensor_type.attr("is_neg");
  nb::object is_conj = tensor_type.attr("is_conj");
  nb::object increment_version = module.attr("_C").attr("_increment_version");
  nb::object forward_mode = module.attr("autograd").attr("forward_ad");
  nb::object forward_globals = forward_mode.attr("__dict__");
  nb::object current_level = interned("_current_level");
  nb::object no_level = nb::int_(-1);
  nb::object requires_grad = interned("requires_grad");
  std::array<nb::object, std::size(kDTypes)> dtypes;

  nb::handle dtype(DType which) {
    nb::object& known = dtypes[static_cast<size_t>(which)];
    if (!known) known = module.attr(std::string(info(which).name).c_str());
    return known;
  }
};

Torch* library = nullptr;  // Found when the first tensor is met, and kept for as long as the process lives.

bool is_tensor(nb::handle object) {
  if (library) return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(library->tensor_type.ptr()));
  // Tensor classes have a metaclass, which spares most other values the look-up.
  if (PyType_CheckExact(object.type().ptr())) return false;
  const nb::handle module = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
  const nb::object type = module ? nb::getattr(module, "Tensor", nb::none()) : nb::none();
  if (!type.is_type() || !PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr()))) return false;
  library = new Torch{nb::borrow(module), Shortcuts::find(object)};
  return true;
}

[[noreturn]] void refuse(const std::string& message) { throw UserError(ErrorKind::TypeError, message); }

dlpack::Tensor read_through_python(nb::handle tensor) {
  dlpack::Tensor described{};
  if (library->exchange->view(tensor.ptr(), &described) != 0) {
    const std::string reason = text_of(nb::python_error().value());
    refuse(
        fmt::format("this tensor is not strided memory that a kernel can read ({}). Pass a dense tensor on the CPU "
                    "or a CUDA device, such as x.to_dense().",
                    reason.substr(0, reason.find('\n'))));
  }
  if (nb::getattr(tensor, library->requires_grad).is(Py_True) && library->is_grad_enabled().is(Py_True)) {
    throw UserError(ErrorKind::RuntimeError,
                    "a tensor requires grad, and a kernel would cut it from the graph. Register its gradient with "
                    "@kernel.backward, pass x.detach(), or call the kernel under torch.no_grad().");
  }
  if (library->is_neg(tensor).is(Py_True)) refuse("this tensor's negation is still pending. Pass x.resolve_neg().");
  return described;
}

// Throws unless the memory is all that there is to the tensor.
dlpack::Tensor memory_of(nb::handle tensor) {
  if (!tensor.type().is(library->tensor_type) && !tensor.type().is(library->parameter_type)) {
    refuse(
        fmt::format("a kernel would ignore what {} adds to a plain tensor. Pass x.as_subclass(torch.Tensor) if that "
                    "is what you mean.",
                    class_name(tensor)));
  }
  dlpack::Tensor described{};
  if (!library->shortcuts || !library->shortcuts->read_ordinary(tensor, described))
    described = read_through_python(tensor);
  described.data = static_cast<char*>(described.data) + described.byte_offset;
  return described;
}

bool has_tangent(nb::handle tensor) {
  if (library->no_level.is(PyDict_GetItemWithError(library->forward_globals.ptr(), library->current_level.ptr())))
    return false;
  return !library->forward_mode.attr("unpack_dual")(tensor).attr("tangent").is_none();
}

nb::tuple element_strides(const View& view) {
  std::array<int64_t, TY_MAX_RANK> strides{};
  std::ranges::transform(view.strides, strides.begin(), [&](int64_t s) { return std::abs(s) / bytes_of(view.dtype); });
  return tuple_of(std::span(strides).first(view.strides.size()));
}

struct Adopted {
  dlpack::ManagedTensor managed;
  std::array<int64_t, TY_MAX_RANK> strides;
  HostMemory memory;
};

}  // namespace

bool read_tensor(nb::handle object, Leaf& leaf) {
  if (!is_tensor(object)) return false;
  const dlpack::Tensor tensor = memory_of(object);
  const std::optional<DType> dtype = dlpack::dtype_of(tensor.dtype);
  if (!dtype) {
    refuse(
        fmt::format("kernels do not take tensors of dtype {}. Convert it to bool, an integer type, float16, "
                    "bfloat16, float32, float64, complex64 or complex128.",
                    text_of(object.attr("dtype"))));
  }
  if (is_complex(*dtype) && library->is_conj(object).is(Py_True))
    refuse("this tensor's conjugation is still pending. Pass x.resolve_conj().");
  const bool on_gpu = tensor.device_type == dlpack::kCuda;
  if (!on_gpu && tensor.device_type != dlpack::kHost && tensor.device_type != dlpack::kPinnedHost) {
    refuse(fmt::format("kernels do not run on device '{}'. Move the tensor to the CPU or a CUDA device.",
                       text_of(object.attr("device"))));
  }
  check_rank(tensor.rank);
  leaf.type = {Library::Torch,
               *dtype,
               true,
               false,
               static_cast<int16_t>(tensor.rank),
               static_cast<int16_t>(on_gpu ? tensor.device : kCpu)};
  leaf.writable = true;
  leaf.data = static_cast<char*>(tensor.data);
  for (int axis = 0; axis < tensor.rank; ++axis) {
    leaf.shape[axis] = tensor.shape[axis];
    leaf.strides[axis] = tensor.strides[axis] * bytes_of(*dtype);
  }
  if (!leaf.data && footprint(leaf.layout()).end != 0) refuse("this tensor has no memory. Pass x.clone().");
  if (has_tangent(object)) {
    throw UserError(ErrorKind::RuntimeError, "a tensor has a tangent, which a kernel would drop. Pass x.detach().");
  }
  return true;
}

void* current_stream(int device) {
  void* stream = nullptr;
  if (library->exchange->current_stream(dlpack::kCuda, device, &stream) != 0) throw nb::python_error();
  return stream;
}

void mark_written(nb::handle tensor) {
  if (library->shortcuts) {
    library->shortcuts->bump_version(tensor);
  } else {
    library->increment_version(nb::make_tuple(tensor));
  }
}

bool has_shortcuts() { return library && library->shortcuts; }

nb::object recipe_for(const View& view) {
  return nb::make_tuple(tuple_of(view.shape), element_strides(view), library->dtype(view.dtype));
}

// DLPack's allocator gives tensors that torch takes for foreign memory, on which record_stream() does nothing.
Allocation allocate(nb::handle recipe, int device) try {
  if (const nb::handle quick = device == kCpu ? library->empty_on_cpu : library->empty_on_current_gpu;
      !quick.is_none()) {
    const nb::object tensor = checked(PyObject_Call(quick.ptr(), recipe.ptr(), nullptr));
    if (const dlpack::Tensor made = memory_of(tensor); device == kCpu || made.device == device)
      return {tensor, made.data};
  }
  const nb::object tensor = library->module.attr("empty_strided")(recipe[0], recipe[1], nb::arg("dtype") = recipe[2],
                                                                  nb::arg("device") = device_name(device).c_str());
  return {tensor, memory_of(tensor).data};
} catch (const nb::python_error& cause) {
  if (!cause.matches(nb::getattr(library->module, "OutOfMemoryError"))) throw;
  throw UserError(ErrorKind::MemoryError, text_of(cause.value()));
}

bool restride(nb::handle tensor, const View& view) {
  const dlpack::Tensor now = memory_of(tensor);
  const auto in_bytes = [&](int64_t stride) { return stride * bytes_of(view.dtype); };
  if (std::ranges::equal(std::span(now.shape, now.rank), view.shape) &&
      std::ranges::equal(std::span(now.strides, now.rank), view.strides, {}, in_bytes)) {
    return false;
  }
  tensor.attr("as_strided_")(tuple_of(view.shape), element_strides(view));
  return true;
}

nb::object adopt(HostMemory memory, const View& view) {
  auto adopted = std::make_unique<Adopted>();
  std::ranges::transform(view.strides, adopted->strides.begin(), [&](int64_t s) { return s / bytes_of(view.dtype); });
  adopted->managed = {.major_version = dlpack::kMajorVersion,
                      .context = adopted.get(),
                      .deleter = [](dlpack::ManagedTensor* self) { delete static_cast<Adopted*>(self->context); },
                      .tensor = {memory.get(), dlpack::kHost, 0, static_cast<int32_t>(view.shape.size()),
                                 dlpack::data_type(view.dtype), view.shape.data(), adopted->strides.data(), 0}};
  adopted->memory = std::move(memory);
  PyObject* tensor = nullptr;
  library->exchange->import_tensor(&adopted.release()->managed, &tensor);
  return checked(tensor);
}

nb::object view_of(nb::handle base, const View& view, bool may_copy) {
  nb::list reversed;
  const Footprint bytes = footprint(view.layout());
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (view.strides[axis] < 0 && view.shape[axis] > 1 && bytes.begin < bytes.end) reversed.append(axis);
  }
  if (!reversed.empty() && !may_copy) {
    throw UserError(ErrorKind::ValueError,
                    "the kernel returns a reversed view of a tensor, which torch cannot hold. Return its .copy().");
  }
  const int64_t base_offset = nb::cast<int64_t>(base.attr("storage_offset")()) * memory_of(base).dtype.bits / 8;
  const int64_t offset = bytes.begin < bytes.end ? (base_offset + bytes.begin) / bytes_of(view.dtype) : 0;
  const nb::object result =
      base.attr("dtype").is(library->dtype(view.dtype))
          ? base.attr("as_strided")(tuple_of(view.shape), element_strides(view), offset)
          : base.attr("new_empty")(0, nb::arg("dtype") = library->dtype(view.dtype))
                .attr("set_")(base.attr("untyped_storage")(), offset, tuple_of(view.shape), element_strides(view));
  return !reversed.empty() ? result.attr("flip")(reversed) : result;
}

}  // namespace tilery::python::torch
