#include <unordered_map>
#include <unordered_set>

#include "ir/fold.h"
#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

// Whether iterations of a parallel loop that does not declare the array may each store to elements of their own. A
// Var cannot stand for those.
bool crosses_parallel_loop(const Op* access) {
  for (const Block* block = access->parent; block->depth > array_of(access)->parent->depth; block = block->outer) {
    if (block->owner && is_parallel_loop(block->owner)) return true;
  }
  return false;
}

class Scalariser : public Rewriter {
 public:
  explicit Scalariser(const Function& function) : Rewriter(function) {
    std::unordered_set<const Op*> refused;
    std::unordered_map<const Op*, Kind> combiners;
    walk(function.body(), [&](const Op* op) {
      if (op->is(Kind::Alloc) && op->attrs.space == Space::Heap && in_loop(op) && size_of(op) <= kSmallArray) {
        elements_[op] = {};
      }
      if (!op->has(kReads | kWrites) || !array_of(op)->is(Kind::Alloc)) return;
      const Op* array = array_of(op);
      // Sums into a small array are far quicker as reductions than as atomics.
      if (op->flag(kAtomic) && op->is(Kind::Update) && offset_of(op)->is(Kind::Const) && size_of(array) <= kSmallArray)
        elements_[array] = {};
      const bool by_choice = !offset_of(op)->is(Kind::Const) && size_of(array) > kSmallExtent;
      const bool shared = op->has(kWrites) && !op->flag(kAtomic) && crosses_parallel_loop(op);
      const bool reducible =
          !op->flag(kAtomic) || (!is_half(array->dtype()) &&
                                 combiners.emplace(array, op->attrs.combiner).first->second == op->attrs.combiner);
      if (!is_access(op) || op->is(Kind::Atomic) || by_choice || shared || !reducible) refused.insert(array);
    });
    for (const Op* array : refused) elements_.erase(array);
  }

 private:
  static int64_t size_of(const Op* array) {
    const int64_t size = constant_of(array->operands[0]).value_or(0);
    return size > 0 ? size : kSmallArray + 1;
  }

  Op* rewrite(Op* old) override {
    if (const auto declared = elements_.find(old); declared != elements_.end()) {
      declared->second.clear();
      for (int64_t i = 0; i < size_of(old); ++i) declared->second.push_back(b.var(old->type, old->attrs.text));
      return old->attrs.space == Space::Output ? copy(old) : nullptr;
    }
    if (old->is(Kind::Result) && elements_.contains(array_of(old))) {
      const Ops& elements = elements_.at(array_of(old));
      for (int64_t i = 0; i < std::ssize(elements); ++i) b.store(map(array_of(old)), b.load(elements[i]), {b.index(i)});
    }
    if (old->is(Kind::Update) && array_of(old)->is(Kind::Var))
      return update(old, map(array_of(old)), map(stored_value(old)));
    if (!is_access(old) || !elements_.contains(array_of(old))) return copy(old);
    const Ops& elements = elements_.at(array_of(old));
    Op* offset = map(offset_of(old));
    Op* loaded = nullptr;
    for (int64_t i = 0; i < std::ssize(elements); ++i) {
      Op* chosen = b.eq(offset, b.index(i));
      if (is_constant(chosen, 0)) continue;
      if (old->is(Kind::Load)) {
        loaded = loaded ? b.select(chosen, b.load(elements[i]), loaded) : b.load(elements[i]);
      } else {
        b.when(chosen, [&] {
          Op* value = map(stored_value(old));
          old->is(Kind::Store) ? b.store(elements[i], value) : static_cast<void>(update(old, elements[i], value));
        });
      }
    }
    // A constant offset can be out of range only in code that a check cuts off.
    return loaded || !old->is(Kind::Load) ? loaded : b.integer(old->type, 0);
  }

  // Beside its declaration an update is no reduction, and as a store it lets the builder forward the value.
  Op* update(const Op* old, Op* variable, Op* value) {
    if (variable->parent == &b.block()) {
      b.combine_into(old->attrs.combiner, variable, value);
    } else {
      b.update(old->attrs.combiner, variable, value);
    }
    return nullptr;
  }

  std::unordered_map<const Op*, Ops> elements_;
};

}  // namespace

Function scalarise(const Function& function, const Target& /*target*/) { return Scalariser(function).run(); }

}  // namespace tilery::transform
