#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ir/remarks.h"
#include "transform/buffers.h"
#include "transform/loops.h"

namespace tilery::transform {

using namespace ir;

namespace {

bool touches(const Op* statement, const Op* array, const Op* except = nullptr) {
  const auto uses = [&](const Op* op) { return op != except && std::ranges::count(op->operands, array) > 0; };
  return uses(statement) ||
         std::ranges::any_of(statement->regions, [&](const Block* region) { return any_op(*region, uses); });
}

class Exchanger : public Rewriter {
 public:
  explicit Exchanger(const Function& function) : Rewriter(function) {
    walk(function.body(), [&](const Op* op) {
      if (!is_parallel_loop(op) || !in_loop(op) || !reached_by_host(op)) return;
      const Op* store = whole_store(op);
      if (!store || !is_plain_copy(op, store) || !is_dead_after(op, array_of(stored_value(store)))) return;
      copies_[op] = store;
      exchanged_.insert({array_of(store), array_of(stored_value(store))});
    });
  }

 private:
  Op* rewrite(Op* old) override {
    if (const auto found = copies_.find(old); found != copies_.end()) {
      remark(b, Verdict::Fused, old, "two arrays exchange their memory, and nothing is copied");
      return b.make(Kind::Exchange, {}, {map(array_of(found->second)), map(array_of(stored_value(found->second)))});
    }
    // The caller's memory cannot change hands, so a result is copied into it once, at the end.
    if (old->attrs.space == Space::Output && exchanged_.contains(old)) return copy(old, {.text = old->attrs.text});
    if (old->is(Kind::Result) && exchanged_.erase(array_of(old)) > 0) hand_over(array_of(old));
    return copy(old);
  }

  void hand_over(Op* old) {
    Op* last = map(old);
    Op* output = copy(old);
    b.loops(shape_of(output), Mode::Parallel, [&](const Ops& index) { b.store(output, b.load(last, index), index); });
    bind(old, output);
  }

  // The store with which a nest of loops ends, if it reaches every element of its array.
  const Op* whole_store(const Op* statement) const {
    std::vector<const Op*> loops;
    while (is_parallel_loop(statement) && !statement->flag(kScheduled) && !statement->body().ops.empty()) {
      loops.push_back(statement);
      statement = statement->body().ops.back();
    }
    if (!statement->is(Kind::Store) || !array_of(statement)->is(Kind::Alloc)) return nullptr;
    const std::span<Op* const> shape = shape_of(array_of(statement));
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (is_constant(shape[axis], 1)) continue;
      const auto loop = std::ranges::find_if(
          loops, [&](const Op* each) { return each->body().args[0] == subscripts_of(statement)[axis]; });
      if (loop == loops.end() || !known_equal(old_function, (*loop)->operands[0], shape[axis])) return nullptr;
      loops.erase(loop);
    }
    return loops.empty() ? statement : nullptr;
  }

  bool is_plain_copy(const Op* nest, const Op* store) {
    const Op* load = stored_value(store);
    if (!load->is(Kind::Load) || !inside(load, nest->body()) || array_of(load) == array_of(store)) return false;
    const auto is_other_work = [&](const Op* op) { return op != load && op != store && !op->is(Kind::For); };
    return !any_op(nest->body(), is_other_work) && std::ranges::equal(subscripts_of(load), subscripts_of(store)) &&
           can_move(array_of(load)) && can_move(array_of(store)) &&
           std::ranges::equal(shape_of(array_of(load)), shape_of(array_of(store)),
                              [&](Op* a, Op* other) { return known_equal(old_function, a, other); });
  }

  // Small arrays of a constant size are better off in registers or on the stack.
  bool can_move(const Op* array) {
    if (!array->is(Kind::Alloc) || array->flag(kScheduled) || !std::ranges::all_of(array->operands, &Op::invariant))
      return false;
    if (array->attrs.space != Space::Heap && array->attrs.space != Space::Output) return false;
    const Ops shape = map(shape_of(array));
    return map(strides_of(array)) == b.dense_strides(shape) && b.product(shape)->range.high > 4 * kSmallArray &&
           !any_op(old_function.body(), [&](const Op* op) { return op->is(Kind::Reserve) && array_of(op) == array; });
  }

  // Whether the first of some statements to touch an array overwrites it unread; nothing if none touches it.
  std::optional<bool> is_overwritten(std::span<Op* const> statements, const Op* array) const {
    const auto first = std::ranges::find_if(statements, [&](const Op* op) { return touches(op, array); });
    if (first == statements.end()) return std::nullopt;
    const Op* store = whole_store(*first);
    return store && array_of(store) == array && !touches(*first, array, store);
  }

  bool is_dead_after(const Op* statement, const Op* array) const {
    const Block& block = *statement->parent;
    const std::span rest(std::ranges::find(block.ops, statement) + 1, block.ops.end());
    if (const std::optional<bool> overwritten = is_overwritten(rest, array)) return *overwritten;
    if (&block == array->parent) return true;
    const auto starts_afresh = [&](const Block* region) { return is_overwritten(region->ops, array).value_or(true); };
    const Op* owner = block.owner;
    return (owner->is(Kind::If) || std::ranges::all_of(owner->regions, starts_afresh)) && is_dead_after(owner, array);
  }

  std::unordered_map<const Op*, const Op*> copies_;  // The store of each nest that goes.
  std::unordered_set<const Op*> exchanged_;
};

}  // namespace

Function exchange_buffers(const Function& function, const Target& /*target*/) { return Exchanger(function).run(); }

}  // namespace tilery::transform
