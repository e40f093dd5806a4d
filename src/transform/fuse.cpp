#include <algorithm>
#include <map>
#include <utility>

#include "ir/fold.h"
#include "ir/remarks.h"
#include "transform/fusion_plan.h"
#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

class Fuser : public Rewriter {
 public:
  explicit Fuser(const Function& function) : Rewriter(function, Stage::Loop), plan_(function) {}

 private:
  Op* rewrite(Op* old) override {
    switch (old->kind) {
      case Kind::Tensor: return plan_.inlines(old) ? nullptr : materialise(old);
      case Kind::Reduce: return reduce(old);
      case Kind::Each: nest(old, [&](const Ops& indices) { inline_block(old->body(), indices); }); return nullptr;
      case Kind::Load:
        if (plan_.inlines(array_of(old))) return evaluate(array_of(old), map(subscripts_of(old)));
        [[fallthrough]];
      case Kind::Subscript:
      case Kind::Check: return evaluating_ > 0 ? hoist(old) : copy(old);
      default: return copy(old);
    }
  }

  // The outermost block with these values that only Array loops separate from here. Those loops are not empty, so
  // nothing is read or raised there that would not be here.
  int depth_for(const Ops& values) const {
    int needed = 1;
    for (const Op* value : values) needed = std::max(needed, value->parent->depth);
    int depth = b.depth();
    const auto is_array_loop = [](const Op* op) { return op->is(Kind::For) && op->attrs.mode == Mode::Array; };
    while (depth > needed && is_array_loop(b.open_block(depth).owner)) --depth;
    return depth;
  }

  // The plan has shown that nothing in the nest overwrites what a tensor reads before it is read.
  Op* hoist(const Op* old) {
    const Ops operands = map(old->operands);
    const Builder::Outside outside(b, depth_for(operands));
    return b.make(old->kind, old->type, operands, old->attrs);
  }

  Op* element(const Op* tensor, const Ops& indices) {
    ++evaluating_;
    Op* value = inline_block(tensor->body(), indices)[0];
    --evaluating_;
    return value;
  }

  Op* evaluate(const Op* tensor, const Ops& indices) {
    auto& [value, block] = elements_[{tensor, indices}];
    if (!block || !block->open) {
      const Builder::Outside outside(b, depth_for(indices));
      value = element(tensor, indices);
      remark(b, Verdict::Fused, tensor, "computed where it is used");
      block = &b.block();
    }
    return value;
  }

  void nest(const Op* old, const std::function<void(const Ops&)>& body) {
    const std::vector<size_t> order = plan_.loop_order(old);
    Ops extents;
    Op* any_work = b.boolean(true);
    for (const size_t axis : order) {
      extents.push_back(map(old->operands[axis]));
      Op* positive = b.lt(b.index(0), extents.back());
      any_work = b.both(any_work, settled_if_possible(b, positive));
    }
    b.when(any_work, [&] {
      b.loops(extents, old->is(Kind::Each) ? old->attrs.mode : Mode::Array, [&](const Ops& ordered) {
        Ops indices(order.size());
        for (size_t i = 0; i < order.size(); ++i) indices[order[i]] = ordered[i];
        body(indices);
      });
    });
  }

  Op* materialise(const Op* tensor) {
    if (tensor->attrs.space != Space::Output) remark(b, Verdict::Temporary, tensor, "{}", plan_.obstacle(tensor));
    const std::vector<size_t> order = plan_.loop_order(tensor);
    Ops operands = map(tensor->operands);
    Ops ordered;
    for (const size_t axis : order) ordered.push_back(operands[axis]);
    const Ops strides = b.dense_strides(ordered);
    operands.resize(2 * order.size());
    for (size_t i = 0; i < order.size(); ++i) operands[order.size() + order[i]] = strides[i];
    Op* array = b.make(Kind::Alloc, buffer_type(tensor->dtype()), operands, tensor->attrs);
    nest(tensor, [&](const Ops& indices) { b.store(array, element(tensor, indices), indices); });
    return array;
  }

  Op* reduce(const Op* old) {
    // NumPy's sums start from a positive zero.
    const Kind combiner = old->attrs.combiner;
    Op* total =
        b.var_holding(combiner == Kind::Add ? b.integer(old->type, 0) : b.constant(identity(combiner, old->dtype())));
    nest(old, [&](const Ops& indices) { b.update(combiner, total, element(old, indices)); });
    return b.load(total);
  }

  FusionPlan plan_;
  int evaluating_ = 0;
  std::map<std::pair<const Op*, Ops>, std::pair<Op*, const Block*>> elements_;
};

}  // namespace

Function fuse(const Function& function, const Target& /*target*/) { return Fuser(function).run(); }

}  // namespace tilery::transform
