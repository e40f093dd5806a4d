#include <unordered_map>

#include "transform/buffers.h"
#include "transform/loops.h"

namespace tilery::transform {

using namespace ir;

namespace {

class Grower : public Rewriter {
 public:
  explicit Grower(const Function& function) : Rewriter(function) {
    walk(function.body(), [&](const Op* op) {
      if (op->is(Kind::Reserve)) capacities_[array_of(op)] = nullptr;
    });
  }

 private:
  Op* rewrite(Op* old) override {
    if (const auto capacity = capacities_.find(old); capacity != capacities_.end()) {
      capacity->second = b.var_holding(b.index(1));
      return allocate(old, b.index(1));
    }
    if (!old->is(Kind::Reserve)) return copy(old);
    const Op* array = array_of(old);
    Op* needed = map(old->operands[1]);
    Op* capacity = b.load(capacities_.at(array));
    b.when(b.lt(capacity, needed), [&] {
      Op* rows = b.max(needed, b.mul(capacity, 2));
      Op* larger = allocate(array, rows);
      copy_rows(larger, map(array_of(old)), capacity);
      b.make(Kind::Exchange, {}, {map(array_of(old)), larger});
      b.store(capacities_.at(array), rows);
    });
    return nullptr;
  }

  Op* allocate(const Op* old, Op* rows) {
    Ops shape = map(shape_of(old));
    shape[0] = rows;
    return b.alloc(old->dtype(), shape, old->attrs);
  }

  void copy_rows(Op* to, Op* from, Op* rows) {
    Ops extents(shape_of(to).begin(), shape_of(to).end());
    extents[0] = rows;
    b.loops(extents, Mode::Parallel, [&](const Ops& index) { b.store(to, b.load(from, index), index); });
  }

  std::unordered_map<const Op*, Op*> capacities_;  // A Var for each array that grows.
};

}  // namespace

Function grow_arrays(const Function& function, const Target& /*target*/) { return Grower(function).run(); }

}  // namespace tilery::transform
