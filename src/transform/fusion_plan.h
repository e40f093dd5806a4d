// Decides which tensors are evaluated where they are read, and in which order whole-array loops run.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "ir/ir.h"

namespace tilery::transform {

class FusionPlan {
 public:
  explicit FusionPlan(const ir::Function& function);

  bool inlines(const ir::Op* tensor) const { return inlined_.contains(tensor); }
  // Why a tensor is given memory.
  std::string_view obstacle(const ir::Op* tensor) const { return obstacles_.at(tensor); }

  // The axes of a Tensor, Each or Reduce from the outermost loop to the innermost: by falling stride in the example
  // call. Any order is right.
  std::vector<size_t> loop_order(const ir::Op* op) const;

  // What one element of a Tensor, Each or Reduce takes, if all that it reads were fused into it.
  struct Profile {
    int64_t cost = 0;
    bool reduces = false;      // Itself, over a long axis.
    bool contracts = false;    // Itself.
    bool across_rows = false;  // It reduces, but memory runs along a long axis that it keeps.
    bool reads_memory = false;
    std::vector<double> strides;  // Along each axis, of the access that has most of them.
  };

 private:
  void profile(const ir::Op* op);
  std::vector<double> strides_through(const ir::Op* access, const ir::Ops& indices) const;

  const ir::Context& context_;
  std::unordered_map<const ir::Op*, Profile> profiles_;
  std::unordered_set<const ir::Op*> inlined_;
  std::unordered_map<const ir::Op*, std::string_view> obstacles_;

  friend class FusionPlanner;
};

}  // namespace tilery::transform
