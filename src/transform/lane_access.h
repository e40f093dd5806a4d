// Indexing strategies: how the lanes of one access reach memory. Each computes its offsets and masks here, once for all
// targets, and asks of a back end only the lane operations of ops.def: constants, splat, shuffle, load and store.
#pragma once

#include <unordered_map>

#include "analysis/varying.h"
#include "ir/builder.h"
#include "target/target.h"

namespace tilery::transform {

enum class Indexing : uint8_t {
  Uniform,      // One element for all lanes.
  Block,        // Neighbours.
  Reversed,     // Neighbours, backwards.
  Local,        // In an array of the loop's own, of which each lane has a copy.
  Interleaved,  // One field of neighbouring records: whole records are moved as blocks and shuffled in registers.
  Row,          // One of a few neighbours at each lane's own place: see lane_rows.h.
  MostlyBlock,  // Neighbours except where the index wraps round, as each step tests.
  Pointer,      // An offset per lane.
};

struct AccessPlan {
  Indexing indexing = Indexing::Pointer;
  // Interleaved and Row only.
  int fields = 0;
  int field = 0;
  int last_field_used = 0;
  const ir::Op* leader = nullptr;  // The access that moves the whole record: its first load, or its last store.
  bool backwards = false;          // Interleaved loads only: each lane has the record before the last one's.
  bool waits = false;              // An atomic update that is made together with a later one.
};

using AccessPlans = std::unordered_map<const ir::Op*, AccessPlan>;

// For each access to memory in a loop.
AccessPlans plan_accesses(const ir::Op* loop, const analysis::Varying& varying, const Target& target);

// Builds vector accesses of a number of lanes. `mask` may be null.
class LaneAccess {
 public:
  LaneAccess(ir::Builder& builder, const Target& target, int lanes) : b(builder), target_(target), lanes_(lanes) {}

  // `offset` is the first lane's, or a vector for MostlyBlock and Pointer.
  ir::Op* load(const AccessPlan& plan, ir::Op* array, ir::Op* offset, ir::Op* mask) const;
  void store(const AccessPlan& plan, ir::Op* array, ir::Op* value, ir::Op* offset, ir::Op* mask, int flags) const;
  // `offset` is that of the first lane's first field. Fields that are null keep their values.
  void store_records(ir::Op* array, const ir::Ops& fields, ir::Op* offset, ir::Op* mask, int flags) const;
  bool can_mask(const ir::Op* array) const;
  void prefetch_records(const AccessPlan& plan, ir::Op* array, ir::Op* offset) const;
  void prefetch(ir::Op* array, ir::Op* offset, int64_t elements) const;

 private:
  ir::Op* load_block(ir::Op* array, ir::Op* offset, ir::Op* mask) const;
  ir::Op* record_mask(ir::Op* mask, int block, int fields, const std::function<bool(int)>& takes_part) const;
  void as_block_if_possible(ir::Op* offsets, ir::Op* mask, const std::function<void(Indexing, ir::Op*)>& access) const;
  ir::Op* reversed(ir::Op* vector) const;
  int alignment_of(ir::Op* array, ir::Op* offset) const;

  ir::Builder& b;
  const Target& target_;
  int lanes_;
};

}  // namespace tilery::transform
