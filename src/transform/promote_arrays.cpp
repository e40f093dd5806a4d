#include <unordered_map>

#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

// Whether a write is all that an Each in its array's own block does, and reaches each element once.
bool covers_array(const Function& function, const Op* write) {
  const Op* each = write->parent->owner;
  const Op* array = array_of(write);
  if (!each || !each->is(Kind::Each) || each->attrs.mode != Mode::Array || each->parent != array->parent) return false;
  if (write->is(Kind::Atomic) || write->flag(kAtomic) || each->operands.size() != shape_of(array).size()) return false;
  for (size_t axis = 0; axis < each->operands.size(); ++axis) {
    const Op* subscript = subscripts_of(write)[axis];
    const bool whole =
        subscript == each->body().args[axis] || (is_constant(each->operands[axis], 1) && is_constant(subscript, 0));
    if (!whole || !known_equal(function, each->operands[axis], shape_of(array)[axis])) return false;
  }
  return true;
}

class Promoter : public Rewriter {
 public:
  explicit Promoter(const Function& function) : Rewriter(function) {
    std::vector<const Op*> refused;
    walk(function.body(), [&](Op* op) {
      if (!op->has(kWrites) || array_of(op)->is(Kind::Param) || array_of(op)->is(Kind::Var)) return;
      last_write_[array_of(op)] = op;
      if (!covers_array(function, op) || array_of(op)->flag(kScheduled)) refused.push_back(array_of(op));
    });
    for (const Op* array : refused) last_write_.erase(array);
  }

 private:
  Op* rewrite(Op* old) override {
    if (old->is(Kind::Tensor) && last_write_.contains(old)) {
      if (old->attrs.space == Space::Output) outputs_[old] = b.alloc(old->dtype(), map(old->operands), old->attrs);
      return tensor(old, old, [](const Ops& yields) { return yields[0]; });
    }
    if (old->is(Kind::Alloc) && old->attrs.space == Space::Output) return outputs_[old] = copy(old);
    const Op* write = old->is(Kind::Each) && !old->body().ops.empty() ? old->body().ops.back() : nullptr;
    if (write && write->has(kWrites) && last_write_.contains(array_of(write))) return overwrite(old, write);
    if (old->has(kWrites) && last_write_.contains(array_of(old))) return nullptr;
    return copy(old);
  }

  Op* tensor(const Op* region_owner, const Op* array, const std::function<Op*(const Ops&)>& element) {
    const Op* op =
        b.begin(Kind::Tensor, {Form::Tensor, array->dtype()}, map(region_owner->operands), {.text = array->attrs.text});
    b.yield({element(inline_block(region_owner->body(), op->body().args))});
    return b.end();
  }

  Op* overwrite(const Op* each, const Op* write) {
    Op* array = array_of(write);
    Op* value = tensor(each, array, [&](const Ops&) {
      Op* operand = map(stored_value(write));
      if (write->is(Kind::Store)) return operand;
      Op* before = b.cast(b.load(map(array), b.block().args), operand->dtype());
      return b.cast(b.apply(write->attrs.combiner, {before, operand}), array->dtype());
    });
    const bool hand_over = outputs_.contains(array) && last_write_.at(array) == write;
    if (hand_over) {
      const Ops indices = b.begin(Kind::Each, {}, value->operands, {.mode = Mode::Array})->body().args;
      b.store(outputs_.at(array), b.load(value, indices), indices);
      b.end();
    }
    bind(array, hand_over ? outputs_.at(array) : value);
    return nullptr;
  }

  std::unordered_map<const Op*, const Op*> last_write_;  // Of each array that is promoted.
  std::unordered_map<const Op*, Op*> outputs_;
};

}  // namespace

Function promote_arrays(const Function& function, const Target& /*target*/) { return Promoter(function).run(); }

}  // namespace tilery::transform
