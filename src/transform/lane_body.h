// Runs several iterations of a parallel loop at once, one per lane. Loops over tiles, whole arrays and scalars all
// come here. What does not vary between iterations stays scalar; divergent If, For and While run under masks.
#pragma once

#include "ir/rewriter.h"
#include "transform/lane_access.h"
#include "transform/lane_rows.h"

namespace tilery::transform {

// What is known of a Lanes loop before any copy of its body is built.
struct LaneLoop {
  LaneLoop(const ir::Op* loop, const Target& target)
      : op(loop), varying(loop), accesses(plan_accesses(loop, varying, target)) {}

  const ir::Op* op;
  analysis::Varying varying;
  AccessPlans accesses;
  std::vector<const ir::Op*> streamed;  // Stores that are aligned in the unmasked copy and should bypass the cache.
};

// For a remark: its lanes, the vectors in a step, and how each array is reached.
std::string summary_of(const LaneLoop& loop, int vectors);

class LaneBody {
 public:
  // Updates of the loop's accumulators go to `sums`, which have these lanes. `mask` may be null.
  LaneBody(ir::Rewriter& rewriter, const Target& target, const LaneLoop& loop, int lanes, ir::Op* first, ir::Op* mask,
           const std::unordered_map<const ir::Op*, ir::Op*>& sums);

  // Copies the body. The rewriter must pass each of its operations to rewrite().
  void build();
  // Empty if the operation needs only the usual copy.
  std::optional<ir::Op*> rewrite(ir::Op* old);

 private:
  ir::Op* wide(ir::Op* old) { return b.splat(rewriter_.map(old), lanes_); }
  ir::Op* first_lane_of(ir::Op* offset);
  ir::Op* within_mask(ir::Op* condition) { return mask_ ? b.both(mask_, condition) : b.splat(condition, lanes_); }
  ir::Op* any(ir::Op* mask) { return b.make(ir::Kind::Any, ir::value_type(DType::Bool), {mask}); }
  ir::Op* lane_of(ir::Op* value, ir::Op* lane);
  void under(ir::Op* mask, const std::function<void()>& body);
  void for_each_lane(ir::Op* mask, const std::function<void(ir::Op*)>& body);

  // `given` takes the place of the value that it writes.
  ir::Op* access_variable(const ir::Op* old, ir::Op* given = nullptr);
  ir::Op* access_local(ir::Op* old);
  ir::Op* read_row(const ir::Op* old);
  void update_in_turn(const ir::Op* old);
  std::pair<AccessPlan, ir::Op*> address_of(const ir::Op* access);
  ir::Op* access_memory(ir::Op* old);
  void store(const ir::Op* old, ir::Op* value);
  ir::Op* lane_by_lane(const ir::Op* old, const ir::Ops& operands);
  void branch(const ir::Op* old);
  void divergent_for(const ir::Op* old);

  // In lane_while.cpp.
  void divergent_while(ir::Op* old);
  int most_stragglers(const ir::Op* old);
  void finish_alone(ir::Op* old, ir::Op* running);

  ir::Rewriter& rewriter_;
  ir::Builder& b;
  const LaneLoop& loop_;
  const Target& target_;
  LaneAccess access_;
  int lanes_;
  ir::Op* first_;
  ir::Op* mask_;
  const std::unordered_map<const ir::Op*, ir::Op*>& sums_;
  std::unordered_map<const ir::Op*, ir::Op*> mask_at_declaration_;
  std::unordered_map<const ir::Op*, ir::Ops> records_;  // The fields so far, by AccessPlan::leader.
  LaneUpdates updates_;
  bool is_alone_ = false;  // Whether the code being built is that of a single lane.
};

}  // namespace tilery::transform
