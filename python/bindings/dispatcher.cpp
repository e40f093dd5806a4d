// The base class of ty.Kernel. It is written against Python's C API, so that a call comes straight here by vectorcall.
#include <nanobind/stl/string.h>
#include <structmember.h>

#include <algorithm>
#include <utility>

#include "runtime/memory_pool.h"
#include "tuning.h"
#include "variant.h"

namespace tilery::python {
namespace {

// ty.static and compile-time arguments can ask for any number; past this, the oldest goes.
constexpr size_t kMostVariants = 256;

// Lends a frame. Calls overlap when they release the GIL, which guards the spares.
class FrameLease {
 public:
  FrameLease() {
    if (spares().empty()) spares().push_back(std::make_unique<Frame>());
    frame_ = std::move(spares().back());
    spares().pop_back();
  }
  ~FrameLease() {
    frame_->clear();
    spares().push_back(std::move(frame_));
  }
  FrameLease(const FrameLease&) = delete;
  FrameLease& operator=(const FrameLease&) = delete;

  Frame& operator*() const { return *frame_; }

 private:
  static std::vector<std::unique_ptr<Frame>>& spares() {
    static auto& frames = *new std::vector<std::unique_ptr<Frame>>;
    return frames;
  }

  std::unique_ptr<Frame> frame_;
};

class Dispatcher {
 public:
  Dispatcher(nb::handle signature, nb::handle trace, nb::handle interpreter, nb::handle tunings, Options options)
      : signature_(nb::borrow(signature)),
        trace_(nb::borrow(trace)),
        interpreter_(nb::borrow(interpreter)),
        tunings_(nb::borrow(tunings)),
        parameters_(signature),
        options_(std::move(options)) {
    options_.tunings = &nb::cast<driver::Tunings&>(tunings);
  }

  nb::object call(nb::handle self, Objects arguments, PyObject* keywords) {
    if (!interpreter_.is_none()) {
      return checked(PyObject_Vectorcall(interpreter_.ptr(), arguments.data(), arguments.size(), keywords));
    }
    const FrameLease lease;
    Frame& frame = *lease;
    const Objects bound = parameters_.bind(arguments, keywords, frame.bound, frame.rest);
    try {
      frame.values.read(bound);
    } catch (const UserError& error) {
      if (error.kind() == ErrorKind::ValueError) throw;  // Python could not walk such containers either.
      if (nb::object result = adapted(self, bound)) return result;
      throw;
    }

    const std::shared_ptr<const Variants> variants = variants_;
    size_t at = last_used_;
    for (size_t tried = 0; tried < variants->size(); ++tried, ++at) {
      if (at >= variants->size()) at = 0;
      const Variant& variant = *(*variants)[at];
      if (variant.key() != frame.values.key() || !variant.is_current()) continue;
      if (nb::object result = variant.run(frame)) {
        last_used_ = at;
        return result;
      }
    }
    if (std::ranges::any_of(frame.values.key().constants, is_foreign_array)) {
      if (nb::object result = adapted(self, bound)) return result;
    }
    return compile_and_run(bound, frame);
  }

  std::pair<driver::Config, driver::Tuned> tune(const nb::tuple& arguments, const driver::TuneOptions& options) {
    const FrameLease lease;
    Frame& frame = *lease;
    frame.bound.clear();
    for (const nb::handle value : arguments) frame.bound.push_back(value.ptr());
    frame.values.read(frame.bound);
    const nb::object traced = trace(frame.bound, frame);
    auto outcome = Variant(traced, frame.values, options_).tune(traced, frame, *options_.tunings, options);
    Variants kept = *variants_;
    std::erase_if(kept, [&](const auto& variant) { return variant->key() == frame.values.key(); });
    variants_ = std::make_shared<const Variants>(std::move(kept));
    return outcome;
  }

  size_t variant_count() const { return variants_->size(); }

  int traverse(visitproc visit, void* arg) const {
    Py_VISIT(signature_.ptr());
    Py_VISIT(trace_.ptr());
    Py_VISIT(interpreter_.ptr());
    for (const auto& variant : *variants_) Py_VISIT(variant->references().ptr());
    return 0;
  }

 private:
  using Variants = std::vector<std::shared_ptr<const Variant>>;

  static nb::tuple packed(Objects bound) {
    nb::list values;
    for (PyObject* value : bound) values.append(nb::handle(value));
    return nb::tuple(values);
  }

  // Python takes the calls that are more than memory to their library. Null if it cannot either.
  static nb::object adapted(nb::handle self, Objects bound) {
    const nb::object result = self.attr("_adapted")(packed(bound));
    return result.is(Py_NotImplemented) ? nb::object() : result;
  }

  nb::object trace(Objects bound, const Frame& frame) const {
    for (PyObject* constant : frame.values.key().constants) check_constant(constant);
    const nb::tuple arguments = packed(bound);
    return checked(
        parking_at_exit([&] { return PyObject_CallFunctionObjArgs(trace_.ptr(), arguments.ptr(), nullptr); }));
  }

  nb::object compile_and_run(Objects bound, Frame& frame) {
    const nb::object traced = trace(bound, frame);
    const auto variant = std::make_shared<const Variant>(traced, frame.values, options_);
    keep(variant);
    nb::object result = variant->run(frame);
    expect(result.is_valid(), "a kernel's guards refuse the call that it was compiled for");
    return result;
  }

  // A stale variant is dropped, or it would keep the arrays that its globals used to name.
  void keep(const std::shared_ptr<const Variant>& variant) {
    const std::shared_ptr<const Variants> old = variants_;
    Variants kept = {variant};
    for (const auto& other : *old) {
      if (kept.size() < kMostVariants && other->is_current()) kept.push_back(other);
    }
    variants_ = std::make_shared<const Variants>(std::move(kept));
    last_used_ = 0;
  }

  nb::object signature_;
  nb::object trace_;
  nb::object interpreter_;
  nb::object tunings_;
  Parameters parameters_;
  Options options_;
  // Replaced, never changed, since a call that has released the GIL may be walking it. Newest first.
  std::shared_ptr<const Variants> variants_ = std::make_shared<const Variants>();
  size_t last_used_ = 0;
};

struct Instance {
  PyObject base;
  PyObject* (*vectorcall)(PyObject* self, PyObject* const* arguments, size_t count, PyObject* keywords);
  Dispatcher* dispatcher;
};

Instance& instance(PyObject* self) { return *reinterpret_cast<Instance*>(self); }

Dispatcher& dispatcher_of(PyObject* self) {
  expect(instance(self).dispatcher != nullptr, "a kernel is not initialised");
  return *instance(self).dispatcher;
}

PyObject* call(PyObject* self, PyObject* const* arguments, size_t count, PyObject* keywords) {
  try {
    const Objects positional(arguments, PyVectorcall_NARGS(count));
    return dispatcher_of(self).call(self, positional, keywords).release().ptr();
  } catch (const std::exception&) {
    set_python_error();
    return nullptr;
  }
}

int initialise(PyObject* self, PyObject* arguments, PyObject* /*keywords*/) {
  PyObject* signature = nullptr;
  PyObject* trace = nullptr;
  PyObject* interpreter = nullptr;
  PyObject* tunings = nullptr;
  const char* target = nullptr;
  int defers_checks = 0;
  if (!PyArg_ParseTuple(arguments, "OOOOzp", &signature, &trace, &interpreter, &tunings, &target, &defers_checks))
    return -1;
  try {
    expect(!instance(self).dispatcher, "a kernel is initialised twice");
    const Options options{target ? target : "", defers_checks != 0};
    if (target && options.target != "cuda") target_named(target);  // An unknown name is reported where it is written.
    instance(self).dispatcher = new Dispatcher(signature, trace, interpreter, tunings, options);
    instance(self).vectorcall = call;
#if PY_VERSION_HEX < 0x030c0000
    // Classes written in Python do not inherit vectorcall before 3.12.
    if (Py_TYPE(self)->tp_call == PyVectorcall_Call) Py_TYPE(self)->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
#endif
    return 0;
  } catch (const std::exception&) {
    set_python_error();
    return -1;
  }
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  return instance(self).dispatcher ? instance(self).dispatcher->traverse(visit, arg) : 0;
}

int clear(PyObject* self) {
  delete std::exchange(instance(self).dispatcher, nullptr);
  return 0;
}

void deallocate(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  clear(self);
  PyObject_GC_Del(self);
  Py_DECREF(type);
}

PyObject* variant_count(PyObject* self, void* /*closure*/) {
  return PyLong_FromSize_t(instance(self).dispatcher ? instance(self).dispatcher->variant_count() : 0);
}

}  // namespace

std::pair<driver::Config, driver::Tuned> tune(nb::handle kernel, const nb::tuple& bound,
                                              const driver::TuneOptions& options) {
  expect(nb::isinstance(kernel, nb::module_::import_("tilery._core").attr("Dispatcher")), "only a kernel can be tuned");
  return dispatcher_of(kernel.ptr()).tune(bound, options);
}

void bind_dispatcher(nb::module_& module) {
  static PyMemberDef members[] = {{"__vectorcalloffset__", T_PYSSIZET, offsetof(Instance, vectorcall), READONLY}, {}};
  static PyGetSetDef properties[] = {
      {"variant_count", variant_count, nullptr, "How many compilations of this kernel are held in memory."}, {}};
  static PyType_Slot slots[] = {
      {Py_tp_new, reinterpret_cast<void*>(PyType_GenericNew)},
      {Py_tp_init, reinterpret_cast<void*>(initialise)},
      {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
      {Py_tp_traverse, reinterpret_cast<void*>(traverse)},
      {Py_tp_clear, reinterpret_cast<void*>(clear)},
      {Py_tp_dealloc, reinterpret_cast<void*>(deallocate)},
      {Py_tp_members, members},
      {Py_tp_getset, properties},
      {},
  };
  static PyType_Spec spec = {"tilery._core.Dispatcher", sizeof(Instance), 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
                             slots};
  module.def("drain_pool", runtime::drain_pool);
  module.attr("Dispatcher") = checked(PyType_FromSpec(&spec));
}

}  // namespace tilery::python
