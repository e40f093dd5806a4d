#include <algorithm>
#include <unordered_map>

#include "ir/remarks.h"
#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

constexpr size_t kMostMerged = 12;

bool is_long_loop(const Op* op) { return op->is(Kind::For) && !is_small(op->operands[0]); }

// A statement's outermost Array loops, which it may share with others, and its accesses to memory.
struct Member {
  Member(Op* statement, size_t depth) : nest(statement) {
    nest.loops.resize(std::min(depth, nest.loops.size()));
    walk(statement->body(), [&](Op* op) {
      if (is_memory_access(op)) accesses.push_back(op);
    });
  }

  // For each shared loop, the axis of an access that its index is the subscript of; empty unless each has one.
  std::vector<size_t> axes_of(const Op* access) const {
    const std::span<Op* const> subscripts = subscripts_of(access);
    std::vector<size_t> axes;
    for (const Op* loop : nest.loops) {
      axes.push_back(std::ranges::find(subscripts, loop->body().args[0]) - subscripts.begin());
      if (axes.back() == subscripts.size()) return {};
    }
    return axes;
  }

  // Whether an access walks through a long row in each iteration.
  bool streams(const Op* access) const {
    return std::ranges::any_of(subscripts_of(access), [&](const Op* subscript) {
      return subscript->is(Kind::None) && subscript->parent != &nest.body() && inside(subscript, nest.body()) &&
             is_long_loop(subscript->parent->owner);
    });
  }

  Nest nest;
  Ops accesses;
};

bool can_share_loops(const Op* op) {
  return is_plain_array_loop(op) && !any_op(op->body(), [&](const Op* inner) {
           return inner->is(Kind::Contract) ||
                  (inner->has(kWrites) && array_of(inner)->is(Kind::Var) && !inside(array_of(inner), op->body()));
         });
}

class NestMerger : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Op* rewrite(Op* old) override {
    if (const auto done = done_.find(old); done != done_.end()) return done->second;
    if (!can_share_loops(old) || !reached_by_host(old)) return copy(old);
    const Ops& statements = old->parent->ops;
    const auto first = std::ranges::find(statements, old);
    const std::vector<Member> group = gather({first, statements.end()});
    if (group.size() < 2) return copy(old);
    for (auto op = first + 1; op <= std::ranges::find(statements, group.back().nest.loops[0]); ++op) {
      if ((*op)->is(Kind::Alloc)) emit(*op);
      if (!(*op)->has(kPure)) done_[*op] = (*op)->is(Kind::Alloc) ? map(*op) : nullptr;
    }
    remark(b, Verdict::Fused, old, "one of {} statements over the same data that share their outer loops",
           group.size());
    b.loops(map(group[0].nest.extents()), Mode::Array, [&](const Ops& indices) {
      for (const Member& member : group) member.nest.run(*this, indices);
    });
    return nullptr;
  }

  // The first statement reduces rows. Later ones join as far as the last that reads those rows again.
  std::vector<Member> gather(std::span<Op* const> statements) const {
    const size_t depth = Nest(statements[0]).loops.size();
    std::vector<Member> group{{statements[0], depth}};
    if (!any_op(group[0].nest.body(), is_long_loop)) return {};
    size_t worthwhile = 1;
    for (Op* op : statements.subspan(1)) {
      if (op->has(kPure) || op->is(Kind::Alloc)) continue;
      if (!can_share_loops(op) || group.size() == kMostMerged) break;
      const Member next(op, depth);
      const auto equal = [&](Op* x, Op* y) { return known_equal(old_function, x, y); };
      if (!std::ranges::equal(group[0].nest.extents(), next.nest.extents(), equal)) break;
      bool rereads = false;
      if (!std::ranges::all_of(group, [&](const Member& earlier) { return may_follow(earlier, next, rereads); })) break;
      if (!rereads && any_op(next.nest.body(), is_long_loop)) break;
      group.push_back(next);
      if (rereads) worthwhile = group.size();
    }
    group.erase(group.begin() + static_cast<ptrdiff_t>(worthwhile), group.end());
    return group;
  }

  // Whether each iteration of `later` meets only the same iteration of `earlier`.
  static bool may_follow(const Member& earlier, const Member& later, bool& rereads) {
    for (const Op* x : earlier.accesses) {
      for (const Op* y : later.accesses) {
        if (!may_alias(array_of(x), array_of(y))) continue;
        const bool in_step = array_of(x) == array_of(y) && !array_of(x)->flag(kSelfOverlap) &&
                             !earlier.axes_of(x).empty() && earlier.axes_of(x) == later.axes_of(y);
        if (!in_step && (x->has(kWrites) || y->has(kWrites))) return false;
        rereads |= in_step && earlier.streams(x) && later.streams(y);
      }
    }
    return true;
  }

  std::unordered_map<const Op*, Op*> done_;  // The values of statements that a group has taken.
};

}  // namespace

Function merge_nests(const Function& function, const Target& /*target*/) { return NestMerger(function).run(); }

}  // namespace tilery::transform
