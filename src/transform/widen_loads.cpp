#include <algorithm>
#include <unordered_map>

#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

class LoadWidener : public Rewriter {
 public:
  LoadWidener(const Function& function, const Target& target) : Rewriter(function), target_(target) {
    walk(function.body(), [&](const Op* op) {
      if (op->is(Kind::Launch)) search(op->body());
    });
  }

 private:
  struct Neighbours {
    const Op* array;
    Linear first;
    Ops loads;  // By place.
  };

  int width_of(const Op* array) const { return target_.vector_bytes / bytes_of(array->dtype()); }

  void search(const Block& block) {
    std::vector<Neighbours> open;
    for (Op* op : block.ops) {
      for (const Block* region : op->regions) search(*region);
      // A check may be what keeps a later load in range.
      if (!op->has(kPure) && !op->is(Kind::Load) && !(is_access(op) && !is_memory_access(op))) open.clear();
      if (!op->is(Kind::Load) || !is_memory_access(op) || array_of(op)->flag(kByteStrides) ||
          array_of(op)->attrs.space == Space::Private || op->dtype() == DType::Bool)
        continue;
      const int width = width_of(array_of(op));
      Linear first = linear_form(offset_of(op));
      const int64_t place = first.constant & (width - 1);
      first.constant -= place;
      auto group =
          std::ranges::find_if(open, [&](const auto& it) { return it.array == array_of(op) && it.first == first; });
      if (group == open.end()) group = open.insert(group, {array_of(op), first, Ops(width)});
      group->loads[place] = op;
      if (std::ranges::count(group->loads, nullptr) > 0) continue;
      for (int n = 0; n < width; ++n) places_[group->loads[n]] = n;
    }
  }

  Op* rewrite(Op* old) override {
    const auto place = places_.find(old);
    if (place == places_.end()) return copy(old);
    Op* array = map(array_of(old));
    Op* first = b.add(map(offset_of(old)), -place->second);
    const int width = width_of(array);
    if (!is_multiple(b, first, width) || !is_aligned(b, array)) return copy(old);
    Op* vector = b.make(Kind::LoadLanes, value_type(old->dtype(), width), {array, first}, {.flags = kAligned});
    return b.make(Kind::Lane, old->type, {vector, b.index(place->second)});
  }

  const Target& target_;
  std::unordered_map<const Op*, int> places_;
};

}  // namespace

Function widen_loads(const Function& function, const Target& target) { return LoadWidener(function, target).run(); }

}  // namespace tilery::transform
