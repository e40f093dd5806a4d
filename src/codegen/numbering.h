// The numbers by which compiled code and the runtime refer to checks and device kernels.
#pragma once

#include <unordered_map>

#include "ir/ir.h"

namespace tilery::codegen {

// Checks and Launches are each numbered from zero, in the order of the text.
struct Numbering {
  explicit Numbering(const ir::Function& function);
  int64_t of(const ir::Op& op) const { return numbers.at(&op); }

  ir::Ops checks;
  ir::Ops launches;
  std::unordered_map<const ir::Op*, int64_t> numbers;
};

inline bool is_memory(const ir::Op& op) { return op.is(ir::Kind::Param) || op.is(ir::Kind::Alloc); }
inline bool is_alloc_in(const ir::Op& op, ir::Space space) { return op.is(ir::Kind::Alloc) && op.attrs.space == space; }

// Of a Private or Shared Alloc; at least one.
int64_t fixed_elements(const ir::Op& alloc);

ir::Ops views_of(const ir::Op& launch);  // Its Describes.

// A Launch's Shared Allocs, laid end to end in one block of memory. One that is freed straight after a Barrier at
// the Launch's top level leaves its room to later ones.
struct SharedLayout {
  static constexpr int64_t kStaticLimit = 48 << 10;  // CUDA gives more only at launch.

  explicit SharedLayout(const ir::Op& launch);
  bool is_dynamic() const { return bytes > kStaticLimit; }

  std::unordered_map<const ir::Op*, int64_t> offsets;
  int64_t alignment;
  int64_t bytes = 0;
};

}  // namespace tilery::codegen
