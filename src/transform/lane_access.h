// Indexing strategies: how the lanes of one access reach memory. Each computes its offsets and masks here, once for all
// targets, and asks of a back end only the lane operations of ops.def: constants, splat, shuffle, load and store.
#pragma once

#include <unordered_map>

#include "analysis/varying.h"
#include "ir/builder.h"
#include "target/target.h"

namespace tilery::transform {

inline constexpr int kCacheLine = 64;

enum class Indexing : uint8_t {
  Uniform,      // One element for all lanes.
  Block,        // Neighbours.
  Reversed,     // Neighbours, backwards.
  Interleaved,  // One field of neighbouring records: whole records are moved as blocks and shuffled in registers.
  Pointer,      // An offset per lane.
};

struct AccessPlan {
  Indexing indexing = Indexing::Pointer;
  // Interleaved only.
  int fields = 0;
  int field = 0;
  int last_field_used = 0;
  const ir::Op* last_of_record = nullptr;  // The last store to the record; it writes all the fields.
};

using AccessPlans = std::unordered_map<const ir::Op*, AccessPlan>;

// For each access to memory in a loop.
AccessPlans plan_accesses(const ir::Op* loop, const analysis::Varying& varying, const Target& target);

// Builds vector accesses of a number of lanes. `mask` may be null.
class LaneAccess {
 public:
  LaneAccess(ir::Builder& builder, const Target& target, int lanes) : b(builder), target_(target), lanes_(lanes) {}

  // `offset` is the first lane's, or a vector for Pointer.
  ir::Op* load(const AccessPlan& plan, ir::Op* array, ir::Op* offset, ir::Op* mask) const;
  void store(const AccessPlan& plan, ir::Op* array, ir::Op* value, ir::Op* offset, ir::Op* mask, int flags) const;
  // `offset` is that of the first lane's first field.
  void store_records(ir::Op* array, const ir::Ops& fields, ir::Op* offset, int flags) const;
  void prefetch(ir::Op* array, ir::Op* offset, int64_t elements) const;

 private:
  ir::Op* load_block(ir::Op* array, ir::Op* offset, ir::Op* mask) const;
  ir::Op* reversed(ir::Op* vector) const;
  int alignment_of(ir::Op* array, ir::Op* offset) const;

  ir::Builder& b;
  const Target& target_;
  int lanes_;
};

}  // namespace tilery::transform
