#include "placement.h"

#include <fmt/core.h>
#include <nanobind/stl/string.h>

#include "driver/nvrtc.h"

namespace tilery::python {

Placement place(std::span<const Leaf> leaves, size_t captured, std::string_view target, const ir::Context& context) {
  const auto where = [&](const Leaf& leaf) {
    return fmt::format("'{}' is on {}", context.arguments[&leaf - leaves.data()].name, device_name(leaf.type.device));
  };
  const bool wants_gpu = target.starts_with("cuda");
  const Leaf* first = nullptr;
  bool has_torch = false;
  bool has_ours = false;
  for (size_t i = 0; i < leaves.size(); ++i) {
    const Leaf& leaf = leaves[i];
    const bool is_captured = i + captured >= leaves.size();
    if (!leaf.type.is_array || (is_captured && leaf.type.device == kCpu)) continue;
    if (!first) first = &leaf;
    has_torch |= leaf.type.library == Library::Torch;
    has_ours |= leaf.type.library == Library::Tilery;
    if (leaf.type.device == first->type.device) continue;
    throw UserError(ErrorKind::ValueError,
                    fmt::format("in the call of {}, {} but {}. Move the arrays to one device, with ty.to_device or a "
                                "tensor's .to().",
                                context.name, where(*first), where(leaf)));
  }
  if (first && !target.empty() &&
      (wants_gpu != is_gpu(first->type.device) || (first->type.device == kOpenCl && target != "opencl"))) {
    throw UserError(
        ErrorKind::ValueError,
        fmt::format("{} has target '{}', but {}. Move the array with ty.to_device, or leave the target out.",
                    context.name, target, where(*first)));
  }
  const int device = first ? first->type.device : wants_gpu ? 0 : kCpu;
  return {has_torch ? Library::Torch : device == kCpu && !has_ours ? Library::NumPy : Library::Tilery, device};
}

std::string target_for(Placement placement, std::string_view target) {
  return std::string(!target.empty() ? target : backend_of(placement.device));
}

void share_package_folders() {
  const nb::object encode = nb::module_::import_("os").attr("fsencode");
  std::vector<std::string> folders;
  for (const nb::handle folder : nb::module_::import_("sys").attr("path")) {
    if (nb::isinstance<nb::str>(folder)) folders.emplace_back(nb::bytes(encode(folder)).c_str());
  }
  driver::nvrtc::set_package_folders(std::move(folders));
}

}  // namespace tilery::python
