#include "analysis/conflicts.h"

#include "analysis/collisions.h"

namespace tilery::analysis {

Conflicts::Conflicts(const ir::Function& function) : function_(function) {}
Conflicts::~Conflicts() = default;

bool Conflicts::may_meet(const ir::Op* first, const ir::Op* second, const ir::Block& scope) {
  if (overlap_anywhere(first, second)) return true;
  if (array_of(first) != array_of(second)) return false;
  if (subscripts_of(first).empty()) return true;
  if (!maps_) maps_ = std::make_unique<AccessMaps>(function_);
  return !meeting(*maps_, first, second, scope).impossible();
}

}  // namespace tilery::analysis
