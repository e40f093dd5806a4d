// Kernel.tune, configurations, and the choices that reports show.
#pragma once

#include "driver/tuning/tune.h"
#include "driver/tuning/tunings.h"
#include "signature.h"

namespace tilery::python {

// It refers to all three.
driver::Occasion occasion_of(const ir::Function& traced, const Target& target, const Key& key);

// Of the last lowering: a ty.Choice by name, and the preferences that no choice took.
nb::dict choices_of(const ir::Context& context);
nb::dict ignored_preferences(const ir::Context& context);

// Gives the entry that the kernel now has for such calls, and how it was found.
std::pair<driver::Config, driver::Tuned> tune(nb::handle kernel, const nb::tuple& bound,
                                              const driver::TuneOptions& options);

}  // namespace tilery::python
