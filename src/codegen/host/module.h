// The host function as an LLVM module.
#pragma once

#include "ir/ir.h"

namespace llvm {
class Module;
}

namespace tilery::codegen {

inline constexpr std::string_view kEntrySymbol = "tilery_entry";

struct HostFeatures {
  int vector_bytes = 16;  // 16 with SSE2, 32 with AVX2 and FMA, 64 with AVX-512.
  bool has_fma = false;
  bool arrays_on_device = false;
};

// Adds the entry point, and a function for each Tasks region.
void build_host_module(const ir::Function& function, const HostFeatures& features, llvm::Module& module);

}  // namespace tilery::codegen
