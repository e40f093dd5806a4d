#include "torch_shortcuts.h"

#include <dlfcn.h>

namespace tilery::python::torch {

std::optional<Shortcuts> Shortcuts::find(nb::handle example) {
  void* library = dlopen("libtorch_cpu.so", RTLD_NOW | RTLD_NOLOAD);
  const nb::object address = nb::getattr(example, "_cdata", nb::none());
  if (!library || !PyLong_Check(address.ptr()) || PyLong_AsVoidPtr(address.ptr()) != unwrap(example).implementation) {
    return std::nullopt;
  }
  const auto load = [&]<class Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(library, name));
    return function != nullptr;
  };
  Shortcuts found;
  // Earlier versions have no `read_only`, and never look at its register.
  const bool has_all = (load(found.describe_, "_ZN2at17toDLPackNonOwningERKNS_6TensorEP8DLTensorb") ||
                        load(found.describe_, "_ZN2at17toDLPackNonOwningERKNS_6TensorEP8DLTensor")) &&
                       load(found.is_neg_, "_ZN2at6native6is_negERKNS_6TensorE") &&
                       load(found.is_inference_, "_ZN2at6native12is_inferenceERKNS_6TensorE") &&
                       load(found.requires_grad_, "_ZNK3c1010TensorImpl13requires_gradEv") &&
                       load(found.is_grad_enabled_, "_ZN3c108GradMode10is_enabledEv") &&
                       load(found.bump_version_, "_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE");
  return has_all ? std::optional(found) : std::nullopt;
}

bool Shortcuts::read_ordinary(nb::handle tensor, dlpack::Tensor& memory) const {
  const Tensor& unwrapped = unwrap(tensor);
  try {
    describe_(unwrapped, &memory, false);
  } catch (const std::exception&) {
    return false;
  }
  return !is_neg_(unwrapped) && !(requires_grad_(unwrapped.implementation) && is_grad_enabled_());
}

// An inference tensor has no version.
void Shortcuts::bump_version(nb::handle tensor) const {
  if (!is_inference_(unwrap(tensor))) bump_version_(unwrap(tensor));
}

}  // namespace tilery::python::torch
