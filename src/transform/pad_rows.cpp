#include <algorithm>
#include <unordered_set>

#include "ir/remarks.h"
#include "transform/buffers.h"
#include "transform/loops.h"

namespace tilery::transform {

using namespace ir;

namespace {

// Rows that are a multiple of this apart fall into at most four of the first cache's 64 sets.
constexpr int64_t kCollidingBytes = 1024;
constexpr int64_t kFewestRows = 64;

// Whether a loop over rows makes this access in a column, or a band of them, that a loop further out chooses.
bool walks_columns(const Op* access) {
  const std::span<Op* const> subscripts = subscripts_of(access);
  if (subscripts.size() < 2) return false;
  bool within_rows = false;
  for (const Block* block = access->parent; block != array_of(access)->parent; block = block->outer) {
    if (block->args.empty()) continue;
    if (within_rows && depends_on(subscripts.back(), block->args[0])) return true;
    within_rows |= depends_on(subscripts[subscripts.size() - 2], block->args[0]);
  }
  return false;
}

class Padder : public Rewriter {
 public:
  explicit Padder(const Function& function) : Rewriter(function) {
    Ops exchanged;
    walk(function.body(), [&](const Op* op) {
      if (is_access(op) && array_of(op)->is(Kind::Alloc) && walks_columns(op)) walked_.insert(array_of(op));
      if (op->is(Kind::Exchange)) exchanged.insert(exchanged.end(), op->operands.begin(), op->operands.end());
    });
    for (const Op* array : exchanged) walked_.erase(array);
  }

 private:
  Op* rewrite(Op* old) override {
    if (!walked_.contains(old) || old->attrs.space != Space::Heap || old->flag(kScheduled)) return copy(old);
    Ops shape = map(shape_of(old));
    if (map(strides_of(old)) != b.dense_strides(shape)) return copy(old);
    const int64_t item = bytes_of(old->dtype());
    Op* collides = b.eq(b.mod(shape.back(), kCollidingBytes / item), b.index(0));
    if (!holds(b, b.both(collides, b.le(b.index(kFewestRows), shape[shape.size() - 2])))) return copy(old);
    remark(b, Verdict::Temporary, old, "its rows are padded, so that its columns do not collide in the cache");
    shape.back() = b.add(shape.back(), kCacheLine / item);
    return b.alloc(old->dtype(), shape, old->attrs);
  }

  std::unordered_set<const Op*> walked_;
};

}  // namespace

Function pad_rows(const Function& function, const Target& /*target*/) { return Padder(function).run(); }

}  // namespace tilery::transform
