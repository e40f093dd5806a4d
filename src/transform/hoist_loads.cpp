#include <algorithm>
#include <unordered_map>

#include "ir/remarks.h"
#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

// Whether a load gives one value throughout the loop. The ranges of counted subscripts hold before the loop too.
bool is_fixed_in(const Op* loop, const Op* op) {
  if (!op->is(Kind::Load) || !array_of(op)->flag(kUnchanging)) return false;
  return std::ranges::all_of(subscripts_of(op), [&](const Op* subscript) {
    return subscript->parent->depth <= loop->parent->depth && is_counted(subscript);
  });
}

class LoadHoister : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Op* rewrite(Op* old) override {
    if (const auto early = hoisted_.find(old); early != hoisted_.end()) return early->second;
    if (!old->is(Kind::While) || reached_by_host(old)) return copy(old);
    walk(old, [&](Op* op) {
      if (!hoisted_.contains(op) && is_fixed_in(old, op)) hoisted_[op] = load_if_present(op);
    });
    return copy(old);
  }

  // The element need not exist unless the loop comes to read it.
  Op* load_if_present(Op* load) {
    const Origin origin(b, load);
    remark(b, Verdict::Rearranged, load, "read once, before its loop");
    Op* array = map(array_of(load));
    const Ops subscripts = map(subscripts_of(load));
    Op* present = b.boolean(true);
    for (size_t axis = 0; axis < subscripts.size(); ++axis)
      present =
          b.both(present, b.both(b.le(b.index(0), subscripts[axis]), b.lt(subscripts[axis], shape_of(array)[axis])));
    if (is_constant(present, 1)) return b.load(array, subscripts);
    Op* value = b.var_holding(b.integer(load->type, 0));
    b.when(present, [&] { b.store(value, b.load(array, subscripts)); });
    return b.load(value);
  }

  std::unordered_map<const Op*, Op*> hoisted_;  // By old load.
};

}  // namespace

Function hoist_loads(const Function& function, const Target& /*target*/) { return LoadHoister(function).run(); }

}  // namespace tilery::transform
