#include <unordered_map>

#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

constexpr int kWidth = 4;

bool can_join(const Op* op) {
  return op->is(Kind::Update) && op->flag(kAtomic) && op->attrs.combiner == Kind::Add && is_memory_access(op) &&
         array_of(op)->dtype() == DType::F32 && stored_value(op)->type == value_type(DType::F32) &&
         !array_of(op)->flag(kByteStrides) && array_of(op)->attrs.space != Space::Shared &&
         array_of(op)->attrs.space != Space::Private;
}

class AtomicWidener : public Rewriter {
 public:
  explicit AtomicWidener(const Function& function) : Rewriter(function) {
    walk(function.body(), [&](const Op* op) {
      if (op->is(Kind::Launch)) search(op->body());
    });
  }

 private:
  void search(const Block& block) {
    Ops run;
    for (Op* op : block.ops) {
      for (const Block* region : op->regions) search(*region);
      if (op->has(kPure) || (is_access(op) && !is_memory_access(op))) continue;
      if (!can_join(op) || !follows(run, op)) run.clear();
      if (can_join(op)) run.push_back(op);
      if (run.size() < kWidth) continue;
      for (const Op* member : run) runs_[member] = run;
      run.clear();
    }
  }

  static bool follows(const Ops& run, const Op* update) {
    if (run.empty()) return true;
    Linear next = linear_form(offset_of(run.back()));
    ++next.constant;
    return array_of(update) == array_of(run[0]) && linear_form(offset_of(update)) == next;
  }

  Op* rewrite(Op* old) override {
    const auto found = runs_.find(old);
    if (found == runs_.end()) return copy(old);
    const Ops& run = found->second;
    Op* array = map(array_of(old));
    Op* first = map(offset_of(run[0]));
    if (!is_multiple(b, first, kWidth) || !is_aligned(b, array)) return copy(old);
    if (old != run.back()) return nullptr;
    Ops values;
    for (const Op* member : run) values.push_back(map(stored_value(member)));
    return b.make(Kind::AddLanes, {}, {array, b.shuffle(values, {0, 1, 2, 3}), first});
  }

  std::unordered_map<const Op*, Ops> runs_;  // By member.
};

}  // namespace

Function widen_atomics(const Function& function, const Target& target) {
  return target.has_warpgroups ? AtomicWidener(function).run() : Rewriter(function).run();
}

}  // namespace tilery::transform
