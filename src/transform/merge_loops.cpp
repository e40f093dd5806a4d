#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ir/remarks.h"
#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

constexpr size_t kMostMerged = 16;
constexpr std::ptrdiff_t kFurthestApart = 256;

// What some statements define, use, read and write.
struct Footprint {
  void add(Op* statement) {
    const auto note = [&](Op* op) {
      uses.insert(op->operands.begin(), op->operands.end());
      for (const Block* region : op->regions) uses.insert(region->yields.begin(), region->yields.end());
      if (op->has(kReads | kWrites)) (op->has(kWrites) ? writes : reads).push_back(array_of(op));
      has_effects |= op->has(kFails | kEffect);
    };
    defines.push_back(statement);
    note(statement);
    for (const Block* region : statement->regions) walk(*region, note);
  }

  static bool meet(const Ops& some, const Ops& others) {
    return std::ranges::find_first_of(some, others, may_alias) != some.end();
  }

  bool must_precede(const Footprint& later) const {
    return std::ranges::any_of(defines, [&](const Op* op) { return later.uses.contains(op); }) ||
           meet(writes, later.reads) || meet(writes, later.writes) || meet(reads, later.writes);
  }

  Ops defines, reads, writes;
  std::unordered_set<const Op*> uses;
  bool has_effects = false;
};

bool is_innermost(const Op* op) {
  return is_parallel_loop(op) && !op->flag(kScheduled) && !any_op(op->body(), is_loop);
}

// Loops sink to the last of their group, and take along what must follow them.
class LoopMerger : public Rewriter {
 public:
  explicit LoopMerger(const Function& function) : Rewriter(function) { plan(function.body()); }

 private:
  struct Group {
    Ops loops;
    Ops followers;
  };

  void plan(const Block& block) {
    for (auto op = block.ops.begin(); op != block.ops.end(); ++op) {
      if (is_innermost(*op)) {
        op += gather(std::span(op, op + std::min(kFurthestApart, block.ops.end() - op)));
      } else if (!(*op)->is(Kind::Launch)) {
        for (const Block* region : (*op)->regions) plan(*region);
      }
    }
  }

  // Groups the first statement with later ones, and returns how far the last of them is.
  std::ptrdiff_t gather(std::span<Op* const> statements) {
    Group group{{statements[0]}, {}};
    Footprint sinking;
    sinking.add(statements[0]);
    Ops inputs = sinking.reads;
    std::erase_if(inputs, [](const Op* array) { return array->is(Kind::Var); });
    Ops waiting;
    std::ptrdiff_t last = 0;
    for (std::ptrdiff_t at = 1; at < std::ssize(statements) && group.loops.size() < kMostMerged; ++at) {
      Op* op = statements[at];
      Footprint own;
      own.add(op);
      const bool follows = sinking.must_precede(own);
      const bool joins = !follows && is_innermost(op) && Footprint::meet(inputs, own.reads) &&
                         known_equal(old_function, op->operands[0], statements[0]->operands[0]);
      // A check protects what comes after it without being an operand of it.
      if (!joins && (own.has_effects || !op->regions.empty())) break;
      if (follows || joins) sinking.add(op);
      if (follows && !op->has(kPure)) waiting.push_back(op);
      if (!joins) continue;
      group.loops.push_back(op);
      group.followers = waiting;
      last = at;
    }
    if (last == 0) return 0;
    sunk_.insert(group.loops.begin(), group.loops.end());
    sunk_.insert(group.followers.begin(), group.followers.end());
    groups_[group.loops.back()] = group;
    return last;
  }

  Op* rewrite(Op* old) override {
    const auto group = groups_.find(old);
    if (group == groups_.end()) return sunk_.contains(old) ? nullptr : copy(old);
    for (const Op* loop : group->second.loops)
      remark(b, Verdict::Fused, loop, "one of {} loops over the same data that run as one", group->second.loops.size());
    b.loop(map(old->operands[0]), Mode::Parallel, [&](Op* i) {
      for (const Op* loop : group->second.loops) inline_block(loop->body(), {i});
    });
    for (Op* follower : group->second.followers) {
      sunk_.erase(follower);
      emit(follower);
    }
    return nullptr;
  }

  std::unordered_map<const Op*, Group> groups_;  // By the last loop.
  std::unordered_set<const Op*> sunk_;
};

}  // namespace

Function merge_loops(const Function& function, const Target& /*target*/) { return LoopMerger(function).run(); }

}  // namespace tilery::transform
