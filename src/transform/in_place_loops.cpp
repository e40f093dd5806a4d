// Sequential loops that read the array that they write, a fixed number of iterations ahead or behind.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "analysis/varying.h"
#include "ir/remarks.h"
#include "transform/lane_choice.h"
#include "transform/lane_latency.h"
#include "transform/loop_body.h"
#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

// The loop's one write that may touch an array, if it is a plain one of that array itself.
const Op* only_write(const Op* array, const LoopBody& body) {
  const Ops writes = body.writes_to(array);
  const bool is_plain = writes.size() == 1 && array_of(writes[0]) == array && !array->flag(kSelfOverlap) &&
                        is_memory_access(writes[0]) && !writes[0]->has(kEffect) && !writes[0]->flag(kAtomic);
  return is_plain ? writes[0] : nullptr;
}

// How many iterations after `access` the write comes to its element, if that is fixed and it comes only once.
std::optional<int64_t> lead_of(const Op* access, const Op* write, const Op* loop) {
  const Op* index = loop->body().args[0];
  const auto changes = [&](const Linear::Term& term) { return term.atom != index && inside(term.atom, loop->body()); };
  std::optional<int64_t> lead;
  for (size_t axis = 0; axis < subscripts_of(write).size(); ++axis) {
    const Linear at = linear_form(subscripts_of(write)[axis]);
    const Linear gap = linear_form(subscripts_of(access)[axis]).add(at, -1);
    const int64_t step = at.factor_of(index);
    if (!gap.terms.empty() || std::ranges::any_of(at.terms, changes)) return std::nullopt;
    if (step == 0 && gap.constant == 0) continue;
    if (step == 0 || gap.constant % step != 0 || lead.value_or(gap.constant / step) != gap.constant / step)
      return std::nullopt;
    lead = gap.constant / step;
  }
  return lead;
}

// Whether the loop's iterations depend on each other only by reading, before its write, what a later one overwrites.
bool only_reads_ahead(const Op* loop) {
  const analysis::Varying varying(loop);
  const LoopBody body(loop);
  bool reads_ahead = false;
  std::unordered_set<const Op*> written;
  const bool needs_order = any_op(loop->body(), [&](const Op* op) {
    if (op->has(kFails | kEffect) || op->is(Kind::Alloc) || (!op->regions.empty() && !op->is(Kind::If))) return true;
    if (!op->has(kReads | kWrites) || inside(array_of(op), loop->body())) return false;
    if (!is_access(op) || (is_memory_access(op) && std::abs(varying.stride(offset_of(op)).value_or(2)) > 1))
      return true;
    const Op* array = array_of(op);
    if (body.writes_to(array).empty()) return false;
    const Op* write = only_write(array, body);
    const int64_t lead = write ? lead_of(op, write, loop).value_or(-1) : -1;
    if (op == write) written.insert(array);
    reads_ahead |= lead > 0;
    return lead < 0 || (lead > 0 && written.contains(array));
  });
  return reads_ahead && !needs_order;
}

class LaneGiver : public Rewriter {
 public:
  LaneGiver(const Function& function, const Target& target) : Rewriter(function), target_(target) {}

 private:
  Op* rewrite(Op* old) override {
    if (old->is(Kind::For) && old->attrs.mode == Mode::Lanes && !old->flag(kScheduled) &&
        fresh_values_of(old) == Fresh::First && !any_op(old, writes_memory))
      return reverse(old);
    if (!is_long_serial_loop(old) || is_in_lanes(old) || !can_vectorise(old) || !only_reads_ahead(old))
      return copy(old);
    remark(b, Verdict::Proven, old, "it only reads ahead of what it writes, so vectors may run in order");
    return copy(old, {.count = lanes_for(old, target_), .mode = Mode::Lanes});
  }

  Op* reverse(const Op* sum) {
    remark(b, Verdict::Rearranged, sum, "summed backwards, so that only its last term waits for the round before");
    Op* extent = map(sum->operands[0]);
    Op* index = b.begin(Kind::For, {}, map(sum->operands), sum->attrs)->body().args[0];
    inline_block(sum->body(), {b.sub(b.add(extent, -1), index)});
    b.end();
    return nullptr;
  }

  const Target& target_;
};

class StoreForwarder : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  struct Recurrence {
    const Op* load;
    const Op* write;
    Op* last;  // A Var.
  };

  Op* rewrite(Op* old) override {
    if (const auto value = values_.find(old); value != values_.end()) return value->second;
    if (!is_long_serial_loop(old)) return copy(old);
    const LoopBody body(old);
    std::vector<Recurrence> recurrences;
    for (const Op* op : old->body().ops) {
      if (!op->is(Kind::Load) || !is_memory_access(op) || array_of(op)->flag(kUnchanging) ||
          inside(array_of(op), old->body()))
        continue;
      const Op* write = only_write(array_of(op), body);
      if (write && write->parent == op->parent && lead_of(op, write, old) == -1 && body.always_runs(op))
        recurrences.push_back({op, write, b.var(op->type)});
    }
    if (recurrences.empty()) return copy(old);
    b.when(b.lt(b.index(0), map(old->operands[0])), [&] { carry(old, recurrences); });
    return nullptr;
  }

  void carry(const Op* loop, const std::vector<Recurrence>& recurrences) {
    for (const auto& [load, write, last] : recurrences) {
      remark(b, Verdict::Rearranged, load, "kept in a variable from the iteration before");
      Ops first;
      for (Op* subscript : subscripts_of(load))
        first.push_back(map(linear_form(subscript).without(loop->body().args[0])));
      b.store(last, b.load(map(array_of(load)), first));
    }
    start_block(loop->body(), b.begin(Kind::For, {}, map(loop->operands), loop->attrs)->body().args);
    for (const auto& [load, write, last] : recurrences) values_[load] = b.load(last);
    for (Op* op : loop->body().ops) {
      if (op->has(kPure)) continue;
      const auto is_its_write = [&](const Recurrence& recurrence) { return recurrence.write == op; };
      if (op->is(Kind::Update) && std::ranges::any_of(recurrences, is_its_write)) {
        const Origin origin(b, op);
        b.combine_into(op->attrs.combiner, map(array_of(op)), map(stored_value(op)), map(subscripts_of(op)));
      } else {
        emit(op);
      }
      // The builder passes on what was just stored.
      for (const Recurrence& recurrence : recurrences) {
        if (is_its_write(recurrence)) b.store(recurrence.last, b.load(map(array_of(op)), map(subscripts_of(op))));
      }
    }
    b.end();
  }

  std::unordered_map<const Op*, Op*> values_;  // By the old loads that they replace.
};

}  // namespace

Function give_lanes_in_order(const Function& function, const Target& target) {
  return LaneGiver(function, target).run();
}

Function forward_stores(const Function& function, const Target& /*target*/) { return StoreForwarder(function).run(); }

}  // namespace tilery::transform
