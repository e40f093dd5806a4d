#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

constexpr int64_t kLargestOnStack = 16 << 10;
constexpr int64_t kStackBudget = 96 << 10;

class MemoryLowering : public Rewriter {
 public:
  MemoryLowering(const Function& function, const Target& target) : Rewriter(function), target_(target) {
    walk(function.body(), [&](const Op* op) {
      if (op->is(Kind::Exchange)) exchanged_.insert(op->operands.begin(), op->operands.end());
    });
  }

 private:
  Op* rewrite(Op* old) override {
    if (old->is(Kind::Update)) return update(old);
    if (old->is(Kind::Alloc) && old->attrs.space == Space::Heap) return allocate(old);
    return is_parallel_loop(old) ? copy(old, {.mode = Mode::Serial}) : copy(old);
  }

  Op* update(const Op* old) {
    const Ops operands = map(old->operands);
    if (old->flag(kAtomic) && !old->flag(kOneThread) && !operands[0]->is(Kind::Var) &&
        operands[0]->attrs.space != Space::Private && !in_thread(*operands[0]->parent)) {
      return b.make(Kind::Atomic, value_type(operands[0]->dtype()), operands, {.combiner = old->attrs.combiner});
    }
    b.combine_into(old->attrs.combiner, operands[0], operands[1], {operands.begin() + 2, operands.end()});
    return nullptr;
  }

  Op* allocate(Op* old) {
    Op* count = map(old->operands[0]);
    const int64_t bytes = std::min(count->range.high, kStackBudget) * bytes_of(old->dtype());
    if (!target_.is_device() && !exchanged_.contains(old) && bytes <= kLargestOnStack &&
        on_stack_ + bytes <= kStackBudget) {
      on_stack_ += bytes;
      return b.alloc(old->dtype(), {b.index(std::max<int64_t>(count->range.high, 1))}, {.space = Space::Private});
    }
    // One thread's iterations can share the memory, since it starts uninitialised each time.
    int depth = b.depth();
    while (depth > std::max(count->parent->depth, 1) && !b.open_block(depth).owner->is(Kind::Tasks) &&
           in_thread(b.block()))
      --depth;
    const Builder::Outside outside(b, depth);
    return copy(old);
  }

  static bool in_thread(const Block& start) {
    for (const Block* block = &start; block->owner; block = block->outer) {
      if (block->owner->is(Kind::Tasks)) return true;
    }
    return false;
  }

  const Target& target_;
  std::unordered_set<const Op*> exchanged_;
  int64_t on_stack_ = 0;
};

// Frees each array after the last statement of its block that uses it, so that later temporaries reuse its memory.
class Releaser : public Rewriter {
 public:
  explicit Releaser(const Function& function) : Rewriter(function) {
    Ops arrays;
    std::unordered_map<const Op*, const Op*> last_use;
    walk(function.body(), [&](Op* op) {
      if (op->is(Kind::Alloc) && op->attrs.space == Space::Heap) arrays.push_back(op);
      for (const Op* operand : op->operands) {
        if (!operand->is(Kind::Alloc)) continue;
        const Op* statement = op;
        while (statement->parent != operand->parent) statement = statement->parent->owner;
        last_use[operand] = statement;
      }
    });
    for (Op* array : arrays) released_after_[last_use[array]].push_back(array);
  }

 private:
  Op* rewrite(Op* old) override {
    Op* value = copy(old);
    for (Op* array : released_after_[old]) b.make(Kind::Free, {}, {map(array)});
    return value;
  }

  std::unordered_map<const Op*, Ops> released_after_;
};

}  // namespace

Function lower_memory(const Function& function, const Target& target) {
  const Function lowered = MemoryLowering(function, target).run();
  return Releaser(lowered).run();
}

}  // namespace tilery::transform
