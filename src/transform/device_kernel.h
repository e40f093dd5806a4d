// Builds one Launch. A team of threads runs each iteration of the outer loops. A team of one is plain data
// parallelism. In a larger team every thread runs the scalar code and holds the same variables, and the threads share
// out the parallel loops inside, so that neighbours touch neighbouring memory.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "target/target.h"
#include "transform/loops.h"

namespace tilery::transform {

// The most elements of a row that one thread keeps in registers.
inline constexpr int64_t kRowElementsPerThread = 32;

// The bytes of shared memory that a team's arrays may take in all.
int64_t shared_for_arrays(const Target& target);

// So few reductions get a team each, even where one thread each would read memory in a better order.
inline int64_t few_for_threads(const Target& target) { return int64_t{kWarp} * target.cores; }

// So many threads that each load single elements keep the memory busy.
inline int64_t threads_that_fill(const Target& target) { return int64_t{1200} * target.cores; }

// Whether a nest only reduces and stores, with no branch or check. Its teams can then be interleaved: neighbouring
// threads work on neighbouring results, which suits reductions down columns.
bool can_interleave_teams(const Nest& nest);

// Gives each thread of a team, whose threads are `apart`, the combination of all their values.
ir::Op* reduce_across_team(ir::Builder& b, const Target& target, ir::Kind combiner, ir::Op* value, ir::Op* thread,
                           int team, int apart = 1);

class DeviceKernel {
 public:
  DeviceKernel(ir::Rewriter& rewriter, const ir::Function& old, const Target& target)
      : rewriter_(rewriter), b(rewriter.builder()), old_(old), target_(target) {}

  // The rewriter must pass each operation to rewrite() while one of these runs.
  void run_nest(ir::Op* loop);
  // One team runs `statements`, between `before` and `after`. Only its first thread runs `after`.
  void run_once(const ir::Ops& statements, const std::function<void()>& before, const std::function<void()>& after);

  // Empty if the operation needs only the usual copy.
  std::optional<ir::Op*> rewrite(ir::Op* old);

 private:
  void survey(const ir::Ops& statements, bool repeated);
  bool has_few_reductions(const Nest& nest) const;
  bool only_repeats_short_loops(const ir::Ops& statements);
  void plan_team(const ir::Ops& statements);
  bool plan_interleaved_teams(const Nest& nest);
  void survey_between(const Nest& nest);
  void find_register_rows();
  void find_shared_arrays();
  int vector_width(const Nest& nest) const;
  void align_register_rows();
  int threads_per_group(const ir::Op* loop) const;
  int elements_per_thread(const Nest& nest) const;
  int64_t granule() const;
  int64_t steps_for(ir::Op* pieces);
  bool fits(const ir::Op* array, bool per_thread) const;
  void launch(ir::Op* count, const std::function<void(ir::Op*)>& body);

  void synchronise_for(ir::Op* statement);
  void launch_aligned(const Nest& nest, int width, const ir::Linear& anchor);
  void share_out(ir::Op* loop);
  void share_pieces(const Nest& nest);
  void share_aligned(ir::Op* loop, const ir::Linear& anchor);
  // Runs this thread's share of a loop's `count` pieces. There are `most` of them, or one fewer.
  void take_steps(ir::Op* loop, ir::Op* count, ir::Op* most,
                  const std::function<void(ir::Op* step, ir::Op* piece)>& run);
  void run_if_below(const ir::Op* loop, ir::Op* n, ir::Op* count, const std::function<void(ir::Op*)>& run);
  ir::Op* allocate(ir::Op* old);
  ir::Op* access(ir::Op* old);

  ir::Rewriter& rewriter_;
  ir::Builder& b;
  const ir::Function& old_;
  const Target& target_;

  // The plan.
  struct Statement {
    ir::Op* op;     // A loop that the team shares out, or an access that each thread makes.
    bool repeated;  // It is inside a sequential loop.
  };
  std::vector<Statement> statements_;
  ir::Ops shared_loops_;
  ir::Ops team_arrays_;
  std::unordered_set<const ir::Op*> register_rows_;
  ir::Ops communicated_;    // Arrays that one thread may write and another then touch.
  bool on_groups_ = false;  // By the user's schedule.
  bool needs_whole_group_ = false;
  bool diverges_ = false;  // Two teams may take different paths.
  bool has_atomics_ = false;
  bool has_scratch_ = false;
  int team_ = 1;
  int threads_ = 1;
  int apart_ = 1;  // From one thread of a team to the next.
  int width_ = 1;
  std::optional<ir::Linear> row_anchor_;  // Loops that share rows in registers must be cut alike.

  // While building.
  int host_depth_ = 0;
  int64_t shared_bytes_ = 0;
  ir::Op* groups_ = nullptr;
  ir::Op* group_ = nullptr;
  ir::Op* thread_ = nullptr;
  ir::Op* member_ = nullptr;
  ir::Op* active_ = nullptr;     // False in teams past the last iteration.
  ir::Op* row_shift_ = nullptr;  // From an element's index to its place in this thread's part of a row.
  ir::Op* counts_ = nullptr;     // If not null: whether the iteration at hand is more than a stand-in.
  bool per_thread_ = true;
  std::unordered_map<const ir::Op*, ir::Op*> partial_sums_;
  std::unordered_map<const ir::Op*, ir::Op*> scratch_offsets_;
};

}  // namespace tilery::transform
