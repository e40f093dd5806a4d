#include "transform/device_kernel.h"

#include <algorithm>
#include <utility>

#include "analysis/varying.h"
#include "ir/choices.h"
#include "ir/fold.h"
#include "ir/remarks.h"
#include "transform/aligned_pieces.h"
#include "transform/lane_access.h"
#include "transform/lane_choice.h"

namespace tilery::transform {

using namespace ir;

namespace {

constexpr int kUsualGroup = 256;
constexpr int kGroupOfSmallTeams = 128;
constexpr int64_t kLargestPrivateBytes = 1024;
constexpr int64_t kSharedForReductions = 8 << 10;
constexpr int64_t kWorthVectors = 1 << 16;  // Fewer iterations are better spread over more threads.
constexpr int64_t kLongestBodyForRecords = 400;
constexpr int64_t kLongestUnrolled = 48;    // A longer step has enough loads of its own in flight.
constexpr int64_t kLongestPiece = 1 << 16;  // A higher bound says little of an extent.
constexpr int64_t kMostGroups = (int64_t{1} << 31) - 1;

bool is_shared_out(Op* op) {
  if (!is_parallel_loop(op)) return false;
  // Each element of a tile gets a thread even if its own loops read better across threads: a reduction over the whole
  // team per element would cost far more.
  const Nest nest(op);
  const auto of_tile = [](const Op* extent) { return !extent->invariant() && extent->range.high <= kUsualGroup; };
  return (nest.loops.size() > 1 && std::ranges::any_of(nest.extents(), of_tile)) ||
         wants_lanes(nest.innermost(), kWarp);
}

// Whether the loops in it read new elements in each step, which are neighbours along this one.
bool reads_down_columns(const Op* loop) {
  const analysis::Varying varying(loop);
  return any_op(loop->body(), [&](const Op* op) {
    return op->is(Kind::Load) && is_memory_access(op) && offset_of(op)->parent != &loop->body() &&
           inside(offset_of(op), loop->body()) && varying.stride(offset_of(op)) == 1;
  });
}

}  // namespace

int64_t shared_for_arrays(const Target& target) {
  return std::min<int64_t>(target.shared_bytes, 96 << 10) - kSharedForReductions;
}

bool can_interleave_teams(const Nest& nest) {
  const auto is_irregular = [](const Op* op) {
    return op->has(kFails) || op->is(Kind::Alloc) || op->is(Kind::Atomic) || op->flag(kScheduled);
  };
  return !any_op(nest.loops[0], is_irregular) && std::ranges::all_of(nest.body().ops, [&](Op* op) {
    return op->regions.empty() || (is_shared_out(op) && !any_op(op->body(), writes_memory));
  });
}

void DeviceKernel::survey(const Ops& statements, bool repeated) {
  for (Op* op : statements) {
    if (is_shared_out(op) || is_memory_access(op)) statements_.push_back({op, repeated});
    if (is_shared_out(op)) {
      shared_loops_.push_back(op);
      diverges_ |= can_fail(op);
      continue;
    }
    if (op->is(Kind::Alloc)) team_arrays_.push_back(op);
    has_atomics_ |= op->is(Kind::Atomic);
    diverges_ |= op->has(kFails) || !op->regions.empty();
    for (const Block* region : op->regions) survey(region->ops, repeated || is_loop(op));
  }
}

// As many elements per thread as make one full access, if every access allows that.
int DeviceKernel::vector_width(const Nest& nest) const {
  const Op* loop = nest.innermost();
  const analysis::Varying varying(loop);
  const AccessPlans plans = plan_accesses(loop, varying, target_);
  int64_t size = 0;
  // A thread that stores one record at a time fills only a part of each memory transaction. It takes several records
  // instead, as whole vectors, if the registers allow.
  const bool takes_records =
      shared_loops_.empty() && !any_op(loop->body(), [&](const Op*) { return ++size > kLongestBodyForRecords; });
  int widest = 2;
  const bool irregular = !can_vectorise(loop) || any_op(loop->body(), [&](const Op* op) {
    if (!is_memory_access(op)) return op->is(Kind::Alloc) || (!op->regions.empty() && varying(op));
    const std::optional<int64_t> stride = varying.stride(offset_of(op));
    const bool in_vectors = stride == 1 || (takes_records && plans.at(op).indexing == Indexing::Interleaved);
    if (in_vectors && std::ranges::count(team_arrays_, array_of(op)) == 0)
      widest = std::max(widest, bytes_of(array_of(op)->dtype()));
    return (stride != 0 && !in_vectors) || op->is(Kind::Atomic) || op->flag(kAtomic) ||
           array_of(op)->flag(kByteStrides);
  });
  return irregular ? 1 : target_.vector_bytes / widest;
}

// A row in registers needs constant indices, so it can have no ragged last vector, only single ends.
void DeviceKernel::align_register_rows() {
  const auto is_whole = [&](const Op* row) { return is_multiple(b, rewriter_.map(row->operands[0]), width_); };
  if (std::ranges::all_of(register_rows_, is_whole)) return;
  const auto is_like_first = [&](Op* loop) {
    return loop->parent == shared_loops_[0]->parent && Nest(loop).loops.size() == 1;
  };
  if (std::ranges::all_of(shared_loops_, is_like_first))
    row_anchor_ = anchor_of(rewriter_, shared_loops_[0], width_, team_arrays_);
  if (!row_anchor_) width_ = 1;
}

// An array that each loop touches only at its own index stays with the threads that own its elements.
void DeviceKernel::find_register_rows() {
  for (Op* array : team_arrays_) {
    const auto stays_with_owner = [&](const Statement& statement) {
      Op* loop = statement.op;
      return !any_op(loop, [&](const Op* op) {
        if (!is_memory_access(op) || array_of(op) != array) return false;
        return op == loop || offset_of(op) != loop->body().args[0] || Nest(loop).loops.size() > 1 ||
               !known_equal(old_, loop->operands[0], array->operands[0]);
      });
    };
    if (!array->flag(kScheduled) && array->operands[0]->invariant() &&
        std::ranges::all_of(statements_, stays_with_owner) &&
        holds(b, b.le(rewriter_.map(array->operands[0]), b.index(kRowElementsPerThread * target_.max_group)))) {
      register_rows_.insert(array);
    }
  }
}

void DeviceKernel::find_shared_arrays() {
  for (const Statement& writer : statements_) {
    walk(writer.op, [&](const Op* write) {
      if (!is_memory_access(write) || !write->has(kWrites) || register_rows_.contains(array_of(write))) return;
      const auto also_touches = [&](const Statement& other) {
        return other.op != writer.op && any_op(other.op, [&](const Op* op) {
                 return is_memory_access(op) && may_alias(array_of(op), array_of(write));
               });
      };
      if (writer.repeated || std::ranges::any_of(statements_, also_touches)) communicated_.push_back(array_of(write));
    });
  }
}

bool DeviceKernel::has_few_reductions(const Nest& nest) const {
  const auto is_long_reduction = [&](const Op* op) {
    return is_parallel_loop(op) && !accumulators_of(op).empty() && op->operands[0]->invariant() &&
           holds(b, b.le(b.index(kWarp), rewriter_.map(op->operands[0])));
  };
  return b.context().reorder && !nest.loops[0]->flag(kScheduled) &&
         std::ranges::any_of(nest.body().ops, is_long_reduction) &&
         holds(b, b.le(b.product(rewriter_.map(nest.extents())), b.index(few_for_threads(target_))));
}

// Reads between the loops are made by every thread, like those in the body.
void DeviceKernel::survey_between(const Nest& nest) {
  for (size_t level = 0; level + 1 < nest.loops.size(); ++level) {
    const Ops& between = nest.loops[level]->body().ops;
    survey({between.begin(), between.end() - 1}, false);
  }
}

// False if a thread for each result is enough.
bool DeviceKernel::plan_interleaved_teams(const Nest& nest) {
  constexpr int64_t kFewestTerms = 8;  // For one thread.
  if (!b.context().reorder || !can_interleave_teams(nest)) return false;
  Op* terms = b.index(0);
  for (Op* loop : nest.body().ops) {
    if (loop->regions.empty()) continue;
    Op* most = most_iterations(rewriter_, Nest(loop));
    if (!most) return false;
    terms = b.max(terms, most);
  }
  Op* results = b.product(rewriter_.map(nest.extents()));
  const auto should_grow = [&](int team) {
    return holds(b, b.both(b.lt(results, b.index(threads_that_fill(target_) / team)),
                           b.le(b.index(2 * kFewestTerms * team), terms)));
  };
  if (!should_grow(1)) return false;
  threads_ = std::min(target_.max_group, 2 * kUsualGroup);
  for (team_ = 2; team_ < threads_ && should_grow(team_);) team_ *= 2;
  apart_ = threads_ / team_;
  survey_between(nest);
  survey(nest.body().ops, false);
  find_shared_arrays();
  per_thread_ = false;
  return true;
}

void DeviceKernel::plan_team(const Ops& statements) {
  survey(statements, false);
  const auto mapped = std::ranges::find_if(shared_loops_, [](const Op* loop) { return loop->flag(kOnLanes); });
  const bool by_schedule = mapped != shared_loops_.end();
  if (by_schedule && has_atomics_) {
    throw UserError(ErrorKind::CompileError,
                    "the schedule cannot give this loop to the threads of a group, since an atomic lies beside it. "
                    "Map the loop around it with parallelise alone.",
                    (*mapped)->source);
  }
  needs_whole_group_ |= by_schedule;
  if (shared_loops_.empty() || has_atomics_) return team_arrays_.clear();
  find_register_rows();
  find_shared_arrays();
  needs_whole_group_ |= !communicated_.empty() || register_rows_.size() < team_arrays_.size();
  width_ = by_schedule ? 1 : target_.vector_bytes;
  for (Op* loop : shared_loops_) width_ = std::min(width_, vector_width(Nest(loop)));
  align_register_rows();
  Op* longest = b.index(1);
  for (Op* loop : shared_loops_) {
    Op* size = b.index(1);
    for (Op* extent : Nest(loop).extents()) {
      Op* bound =
          extent->invariant() || extent->range.high <= kLongestPiece ? capacity_for(rewriter_, extent) : nullptr;
      size = b.mul(size, bound ? bound : b.index(kUsualGroup * static_cast<int64_t>(width_)));
    }
    diverges_ |= !loop->operands[0]->invariant();
    longest = b.max(longest, size);
  }
  int64_t per_thread = by_schedule              ? 1
                       : register_rows_.empty() ? 4 * static_cast<int64_t>(width_)
                                                : std::clamp<int64_t>(4 * static_cast<int64_t>(width_),
                                                                      kRowElementsPerThread / 2, kRowElementsPerThread);
  // Few threads work in a short loop between barriers, so small teams leave fewer idle.
  const auto is_short = [](const Op* loop) { return loop->flag(kForTeam) && is_small(loop->operands[0]); };
  if (!by_schedule && width_ == 1 && std::ranges::any_of(shared_loops_, is_short)) per_thread = 16;
  if (!by_schedule) {
    const int64_t limit = register_rows_.empty() ? 8 * per_thread : kRowElementsPerThread;
    per_thread = choose(b, shared_loops_[0], "team_elements_per_thread", per_thread, doublings(width_, limit),
                        "each thread has several full accesses in flight");
  }
  const int most = register_rows_.empty() ? std::min(target_.max_group, 2 * kUsualGroup) : target_.max_group;
  // Teams that share a warp must take the same path to its shuffles.
  team_ = std::min(most, needs_whole_group_ || diverges_ || row_anchor_ || target_.warp == 1 ? kWarp : 8);
  while (team_ < most && !holds(b, b.le(longest, b.index(team_ * per_thread)))) team_ *= 2;
  threads_ = team_;
  if (!needs_whole_group_ && team_ <= target_.warp) {
    threads_ =
        static_cast<int>(choose(b, shared_loops_[0], "threads_per_group", kGroupOfSmallTeams,
                                doublings(kWarp, target_.max_group), "small teams share a group", Rounding::Same));
  }
  per_thread_ = false;
}

bool DeviceKernel::fits(const Op* array, bool per_thread) const {
  const int64_t room = per_thread ? kLargestPrivateBytes : shared_for_arrays(target_) - shared_bytes_;
  return array->operands[0]->range.high <= room / bytes_of(array->dtype());
}

void DeviceKernel::launch(Op* count, const std::function<void(Op*)>& body) {
  const int64_t teams = threads_ / team_;
  Op* needed = b.ceil_div(count, teams);
  // Scratch memory is per group, so a kernel that has any takes few groups and loops, as does one that needs too many.
  const bool narrow = holds(b, b.le(count, b.index(kMostGroups - teams)));
  const bool loops = has_scratch_ || (!narrow && needed->range.high > kMostGroups);
  if (narrow) needed = b.assume(needed, {0, kMostGroups / teams});
  groups_ = loops ? b.min(needed, b.index(static_cast<int64_t>(target_.cores) * (has_scratch_ ? 2 : 1024))) : needed;
  host_depth_ = b.depth();
  // A team's loads and its barriers take turns, so a multiprocessor idles unless it has a second one. A team that
  // loops over rows needs the registers more.
  const bool repeats = std::ranges::any_of(statements_, &Statement::repeated);
  const int resident = team_ == 2 * kUsualGroup && !register_rows_.empty() && !repeats ? 2 : 0;
  const Ops ids = b.begin(Kind::Launch, {}, {groups_}, {.slot = resident, .count = threads_})->body().args;
  group_ = ids[0];
  thread_ = ids[1];
  member_ = b.mod(b.floor_div(thread_, apart_), team_);
  Op* own_team = apart_ > 1 ? b.mod(thread_, apart_) : b.floor_div(thread_, team_);
  b.loop(loops ? b.ceil_div(b.sub(needed, group_), groups_) : b.index(1), Mode::Serial, [&](Op* round) {
    Op* iteration = b.add(b.mul(b.add(group_, b.mul(round, groups_)), teams), own_team);
    active_ = teams == 1 ? b.boolean(true) : b.lt(iteration, count);
    if (team_ == 1 || (team_ == target_.warp && apart_ == 1))
      return b.when(std::exchange(active_, b.boolean(true)), [&] { body(iteration); });
    // Spare teams still take part in a warp's shuffles or a group's barriers, so they shadow the last iteration without
    // writing.
    body(teams == 1 ? iteration : b.min(iteration, b.max(b.add(count, -1), b.index(0))));
  });
  b.end();
}

int DeviceKernel::threads_per_group(const Op* loop) const {
  const int usual = std::min(target_.max_group, has_scratch_ ? 2 * kWarp : kUsualGroup);
  return static_cast<int>(choose(
      b, loop, "threads_per_group", usual, doublings(kWarp, target_.max_group),
      has_scratch_ ? "each thread needs scratch memory" : "several groups share a multiprocessor", Rounding::Same));
}

int DeviceKernel::elements_per_thread(const Nest& nest) const {
  constexpr int64_t kMostOps = 2000;  // Each element gets a copy of the body, and long kernels compile slowly.
  int64_t size = 0;
  walk(nest.body(), [&](const Op*) { ++size; });
  int widest = vector_width(nest);
  while (widest > 1 && size * widest > kMostOps) widest /= 2;
  if (widest == 1) return 1;
  // Loads that cannot be vectors gain nothing, and a row's ragged end would run the loop again while its warp waits.
  const bool streams = reads_down_columns(nest.innermost());
  if (streams && !is_multiple(b, rewriter_.map(nest.innermost()->operands[0]), widest)) return 1;
  const int64_t enough = streams && widest <= 4 ? 2 * threads_that_fill(target_) : kWorthVectors;
  const bool few = holds(b, b.lt(b.product(rewriter_.map(nest.extents())), b.index(enough)));
  return static_cast<int>(choose(b, nest.innermost(), "elements_per_thread", few ? 1 : widest, doublings(1, widest),
                                 few ? "there are too few elements to fill the device" : "they make one full access"));
}

void DeviceKernel::run_nest(Op* loop) {
  const Nest nest(loop);
  on_groups_ = loop->flag(kOnGroups);
  const bool on_threads = loop->flag(kOnThreads) && !holds_mapped(nest.innermost(), kOnLanes);
  needs_whole_group_ = on_groups_;
  if (on_groups_ || (!on_threads && (!wants_lanes(nest.innermost(), kWarp) ||
                                     (!plan_interleaved_teams(nest) && has_few_reductions(nest))))) {
    survey_between(nest);
    plan_team(nest.body().ops);
  }
  int64_t team_bytes = 0;
  walk(loop->body(), [&](const Op* op) {
    if (!op->is(Kind::Alloc) || register_rows_.contains(op)) return;
    const bool of_team = team_ > 1 && std::ranges::count(team_arrays_, op) > 0;
    shared_bytes_ = team_bytes;
    has_scratch_ |= !fits(op, !of_team);
    if (of_team && fits(op, false)) team_bytes += op->operands[0]->range.high * bytes_of(op->dtype());
  });
  shared_bytes_ = 0;
  int length = 1;
  if (team_ == 1) {
    threads_ = on_groups_ ? 1 : threads_per_group(loop);
    length = mapping_of(loop) != 0 ? 1 : elements_per_thread(nest);
  }
  for (const Op* axis : nest.loops)
    remark(b, Verdict::Parallel, axis, "on the device, {} thread{} for each iteration", team_, team_ == 1 ? "" : "s");
  if (const std::optional<Linear> anchor = anchor_of(rewriter_, nest.innermost(), length, {}))
    return launch_aligned(nest, length, *anchor);
  Pieces pieces(rewriter_, nest, length);
  if (is_multiple(b, rewriter_.map(nest.innermost()->operands[0]), length)) pieces.assume_whole();
  launch(pieces.count(), [&](Op* piece) { pieces.run(piece, {.count = length, .mode = Mode::Lanes}); });
}

// A row's threads take its vectors, and then its single elements.
void DeviceKernel::launch_aligned(const Nest& nest, int width, const Linear& anchor) {
  Ops extents = rewriter_.map(nest.extents());
  for (Op*& extent : extents) extent = b.max(extent, b.index(0));
  Op* vectors = AlignedPieces::most_vectors(b, extents.back(), width);
  extents.back() = b.add(vectors, AlignedPieces::most_singles(width));
  launch(b.product(extents), [&](Op* iteration) {
    const Ops indices = unflatten(b, iteration, extents);
    nest.enter(rewriter_, indices);
    const AlignedPieces pieces(rewriter_, nest.innermost(), width, anchor);
    Op* n = indices.back();
    b.when(b.lt(n, pieces.vectors()), [&] { pieces.run_vector(n); });
    Op* index = pieces.index_of(b.sub(n, vectors));
    b.when(b.both(b.le(vectors, n), b.lt(index, rewriter_.map(nest.innermost()->operands[0]))),
           [&] { rewriter_.inline_block(nest.body(), {index}); });
  });
}

// Without shuffles, a team would then spend longer at barriers than one thread does on all the work.
bool DeviceKernel::only_repeats_short_loops(const Ops& statements) {
  constexpr int64_t kFewIterations = 8;
  const auto needs_team = [&](Op* op) {
    if (!is_shared_out(op)) return op->is(Kind::Alloc);
    Op* most = mapping_of(op) == 0 ? most_iterations(rewriter_, Nest(op)) : nullptr;
    return !most || !holds(b, b.le(most, b.index(kFewIterations)));
  };
  const auto repeats = [](Op* op) { return is_loop(op) && !is_shared_out(op); };
  return std::ranges::any_of(statements, repeats) &&
         std::ranges::none_of(statements, [&](Op* statement) { return any_op(statement, needs_team); });
}

void DeviceKernel::run_once(const Ops& statements, const std::function<void()>& before,
                            const std::function<void()>& after) {
  needs_whole_group_ = true;
  if (target_.warp > 1 || !only_repeats_short_loops(statements)) plan_team(statements);
  launch(b.index(1), [&](Op*) {
    before();
    for (Op* statement : statements) rewriter_.emit(statement);
    b.when(b.eq(member_, b.index(0)), after);
  });
}

std::optional<Op*> DeviceKernel::rewrite(Op* old) {
  if (old->is(Kind::Alloc)) return allocate(old);
  if (old->is(Kind::Update) && partial_sums_.contains(array_of(old))) {
    Op* value = rewriter_.map(stored_value(old));
    if (counts_) value = b.select(counts_, value, b.constant(identity(old->attrs.combiner, value->dtype())));
    b.update(old->attrs.combiner, partial_sums_.at(array_of(old)), value);
    return nullptr;
  }
  if (is_memory_access(old)) {
    if (counts_ && old->has(kWrites) && !register_rows_.contains(array_of(old))) {
      rewriter_.map(old->operands);  // Outside the branch, where other statements find them too.
      b.when(counts_, [&] { access(old); });
      return nullptr;
    }
    if (per_thread_) return access(old);
    synchronise_for(old);
    if (!old->has(kWrites)) return access(old);
    b.when(b.both(active_, b.eq(member_, b.index(0))), [&] { access(old); });
    return nullptr;
  }
  if (per_thread_ || std::ranges::count(shared_loops_, old) == 0) return std::nullopt;
  synchronise_for(old);
  share_out(old);
  return nullptr;
}

void DeviceKernel::synchronise_for(Op* statement) {
  const auto communicates = [&](const Op* op) {
    return is_memory_access(op) &&
           std::ranges::any_of(communicated_, [&](const Op* array) { return may_alias(array, array_of(op)); });
  };
  if (any_op(statement, communicates)) b.make(Kind::Barrier, {}, {});
}

// Sizes are classed by whole granules of steps, so that narrow vectors do not multiply the variants.
int64_t DeviceKernel::granule() const { return std::max(1, 4 / width_); }

// How many steps a team takes over this many pieces; zero if too many to unroll.
int64_t DeviceKernel::steps_for(Op* pieces) {
  for (int64_t steps = granule(); pieces->invariant() && steps * width_ <= kRowElementsPerThread; steps += granule()) {
    if (holds(b, b.le(pieces, b.index(steps * team_)))) return steps;
  }
  return 0;
}

// Loads under a branch would start only when the earlier steps have ended. So a thread without a piece repeats the last
// one, to no effect.
void DeviceKernel::run_if_below(const Op* loop, Op* n, Op* count, const std::function<void(Op*)>& run) {
  const bool repeats = loop->attrs.mode == Mode::Array && loop->operands[0]->invariant() && communicated_.empty() &&
                       std::ranges::all_of(loop->body().ops, [&](const Op* op) {
                         if (op->is(Kind::Update)) return partial_sums_.contains(array_of(op));
                         // What it reads may be being overwritten, and so must not be an index.
                         if (is_memory_access(op))
                           return (op->is(Kind::Load) || op->is(Kind::Store)) && is_counted(offset_of(op));
                         return op->has(kPure) || op->is(Kind::Load);
                       });
  // A count that varies is of a long row's vectors.
  if (!repeats || (count->invariant() && !holds(b, b.lt(b.index(0), count))))
    return b.when(b.lt(n, count), [&] { run(n); });
  counts_ = b.lt(n, count);
  run(b.min(n, b.max(b.add(count, -1), b.index(0))));
  counts_ = nullptr;
}

void DeviceKernel::take_steps(Op* loop, Op* count, Op* most, const std::function<void(Op*, Op*)>& run) {
  const auto piece_of = [&](Op* step) { return b.add(b.mul(step, team_), member_); };
  int64_t size = 0;
  const Block& body = Nest(loop).body();
  const bool is_long = any_op(body, [&](const Op* op) { return is_loop(op) || ++size > kLongestUnrolled; });
  const int64_t steps = register_rows_.empty() && is_long ? 0 : steps_for(most);
  if (steps == 0) {
    // Counting in 32 bits lets NVRTC unroll further, and makes a nest's divisions cheap.
    Op* bound = count->range.high > kMostGroups / 2 ? most_iterations(rewriter_, Nest(loop)) : nullptr;
    if (bound && holds(b, b.le(bound, b.index(kMostGroups / 2)))) count = b.assume(count, {0, kMostGroups / 2});
    return b.loop(b.ceil_div(b.sub(count, member_), team_), Mode::Serial, [&](Op* step) { run(step, piece_of(step)); });
  }
  const bool exact = count == most && holds(b, b.eq(count, b.index(steps * team_)));
  for (int64_t n = 0; n < steps; ++n) {
    const auto take = [&](Op* piece) { run(b.index(n), piece); };
    exact || n < steps - granule() ? take(piece_of(b.index(n))) : run_if_below(loop, piece_of(b.index(n)), count, take);
  }
}

void DeviceKernel::share_pieces(const Nest& nest) {
  Pieces pieces(rewriter_, nest, width_);
  if (is_multiple(b, rewriter_.map(nest.innermost()->operands[0]), width_)) pieces.assume_whole();
  take_steps(nest.loops[0], pieces.count(), pieces.count(), [&](Op* step, Op* piece) {
    row_shift_ = b.mul(b.sub(step, piece), width_);
    pieces.run(piece, {.count = width_, .mode = Mode::Lanes});
  });
}

void DeviceKernel::share_aligned(Op* loop, const Linear& anchor) {
  const AlignedPieces pieces(rewriter_, loop, width_, anchor);
  Op* most = AlignedPieces::most_vectors(b, rewriter_.map(loop->operands[0]), width_);
  take_steps(loop, pieces.vectors(), most, [&](Op* step, Op* vector) {
    row_shift_ = b.sub(b.mul(step, width_), pieces.first_of(vector));
    pieces.run_vector(vector);
  });
  // Only a team without rows in registers can be smaller than the number of singles.
  for (int first = 0; first < AlignedPieces::most_singles(width_); first += team_) {
    run_if_below(loop, pieces.index_of(b.add(member_, first)), rewriter_.map(loop->operands[0]), [&](Op* index) {
      row_shift_ = b.sub(b.index(kRowElementsPerThread), index);
      rewriter_.inline_block(loop->body(), {index});
    });
  }
}

void DeviceKernel::share_out(Op* loop) {
  const Nest nest(loop);
  for (const Op* axis : nest.loops) remark(b, Verdict::Parallel, axis, "shared among a team of {} threads", team_);
  const std::vector<Accumulator> accumulators = accumulators_of(loop);
  for (const auto& [var, combiner] : accumulators)
    partial_sums_[var] = b.var_holding(b.constant(identity(combiner, var->dtype())));
  std::optional<Linear> anchor = row_anchor_;
  if (register_rows_.empty() && nest.loops.size() == 1) {
    anchor = anchor_of(rewriter_, loop, width_, team_arrays_);
    // A ragged end is taken apart too, or every step would test for it.
    if (!anchor && !is_multiple(b, rewriter_.map(loop->operands[0]), width_)) anchor.emplace();
  }
  const bool checks = can_fail(loop);
  if (checks) b.begin(Kind::Attempt, value_type(DType::Bool), {});
  per_thread_ = true;
  b.when(active_, [&] { anchor ? share_aligned(loop, *anchor) : share_pieces(nest); });
  per_thread_ = false;
  if (checks) {
    // The team must leave together, or the rest would wait at a barrier. The first failure is the one reported.
    Op* all_passed = reduce_across_team(b, target_, Kind::Min, b.cast(b.end(), DType::I32), member_, team_);
    b.make(Kind::Check, {}, {b.cast(all_passed, DType::Bool)},
           {.error = ErrorKind::RuntimeError, .text = "a check failed in another thread"});
  }
  for (const auto& [var, combiner] : accumulators) {
    b.update(combiner, rewriter_.map(var),
             reduce_across_team(b, target_, combiner, b.load(partial_sums_.at(var)), apart_ > 1 ? thread_ : member_,
                                team_, apart_));
  }
  partial_sums_.clear();
}

Op* DeviceKernel::allocate(Op* old) {
  if (register_rows_.contains(old))
    return b.alloc(old->dtype(), {b.index(kRowElementsPerThread + 1)}, {.space = Space::Private});
  if (fits(old, per_thread_)) {
    const int64_t count = std::max<int64_t>(old->operands[0]->range.high, 1);
    if (!per_thread_) shared_bytes_ += count * bytes_of(old->dtype());
    return b.alloc(old->dtype(), {b.index(count)}, {.space = per_thread_ ? Space::Private : Space::Shared});
  }
  if (old->flag(kScheduled) && !per_thread_ && on_groups_) {
    throw UserError(ErrorKind::CompileError,
                    fmt::format("the schedule's array `{}` is not known to fit in a group's shared memory. Split the "
                                "loops that use it into smaller blocks, and stage it further in.",
                                old->attrs.text),
                    old->source);
  }
  Op* count = capacity_for(rewriter_, old->operands[0]);
  if (!count) {
    throw UserError(ErrorKind::CompileError,
                    "on a GPU, the size of an array made inside a loop must have a bound that is known at launch. Make "
                    "the array before the loop, or limit its size with min().",
                    old->source);
  }
  constexpr int64_t kAlignedElements = 16;
  count = b.mul(b.ceil_div(b.max(count, b.index(0)), kAlignedElements), kAlignedElements);
  scratch_offsets_[old] = b.mul(per_thread_ ? b.add(b.mul(group_, threads_), thread_) : group_, count);
  const Builder::Outside host(b, host_depth_);
  return b.alloc(old->dtype(), {groups_, b.index(per_thread_ ? threads_ : 1), count});
}

Op* DeviceKernel::access(Op* old) {
  Ops operands = rewriter_.map(old->operands);
  if (register_rows_.contains(array_of(old))) operands.back() = b.add(operands.back(), row_shift_);
  if (scratch_offsets_.contains(array_of(old)))
    operands.back() = b.add(operands.back(), scratch_offsets_.at(array_of(old)));
  return b.make(old->kind, old->type, operands, old->attrs);
}

}  // namespace tilery::transform
