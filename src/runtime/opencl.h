// Runs kernels on host arrays through OpenCL, copying them to the device and back in each call.
#pragma once

#include "runtime/program.h"

namespace tilery::runtime::opencl {

struct Properties {
  std::string name;
  int compute_units = 1;
  int64_t max_group = 1;
  int64_t local_bytes = 0;
  bool has_float64 = false;
};

// Of the first device whose name contains TILERY_OPENCL_DEVICE; by default, of the first GPU, or else the first device.
const Properties& properties();

std::unique_ptr<Program> load(TyEntry entry, Interface interface, const std::string& source);

}  // namespace tilery::runtime::opencl
