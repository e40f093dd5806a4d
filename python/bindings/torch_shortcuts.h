// Functions of the libtorch that Python has loaded, called directly. Going through their Python wrappers costs several
// times as much as the rest of a warm call.
#pragma once

#include <optional>

#include "dlpack.h"

namespace tilery::python::torch {

class Shortcuts {
 public:
  // None unless this version of torch has every function, with the parameters that its mangled name spells out, and
  // keeps `example` as is assumed here.
  static std::optional<Shortcuts> find(nb::handle example);

  // False if the tensor has no plain memory, has a pending negation, or is being recorded by autograd.
  bool read_ordinary(nb::handle tensor, dlpack::Tensor& memory) const;

  void bump_version(nb::handle tensor) const;

 private:
  // An at::Tensor, which is a pointer to a c10::TensorImpl.
  struct Tensor {
    const void* implementation;
  };

  static const Tensor& unwrap(nb::handle tensor) { return *reinterpret_cast<const Tensor*>(tensor.ptr() + 1); }

  void (*describe_)(const Tensor&, dlpack::Tensor*, bool read_only) = nullptr;
  bool (*is_neg_)(const Tensor&) = nullptr;
  bool (*is_inference_)(const Tensor&) = nullptr;
  bool (*requires_grad_)(const void* implementation) = nullptr;
  bool (*is_grad_enabled_)() = nullptr;
  void (*bump_version_)(const Tensor&) = nullptr;
};

}  // namespace tilery::python::torch
