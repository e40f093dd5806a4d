// Where a call runs, and which library's arrays it returns.
#pragma once

#include "ir/ir.h"
#include "leaf.h"

namespace tilery::python {

struct Placement {
  Library library = Library::NumPy;
  int device = kCpu;
};

// From the run-time arguments, of which the last `captured` are globals: those may be on the CPU when the rest are on
// a GPU. `target` is the kernel's option, or empty. Throws if devices are mixed.
Placement place(std::span<const Leaf> leaves, size_t captured, std::string_view target, const ir::Context& context);

// The name that driver::machine_named takes.
std::string target_for(Placement placement, std::string_view target);

// Runs a step whose errors, such as a missing driver, have no line of their own, and shows the kernel's first with
// them.
template <class Step>
auto at_definition(const ir::Context& context, const Step& step) {
  try {
    return step();
  } catch (const UserError& error) {
    if (error.has_source() || context.sources.empty()) throw;
    throw UserError(error.kind(), error.what(), &context.sources.front());
  }
}

// Lets NVRTC be found in Python's packages.
void share_package_folders();

}  // namespace tilery::python
