#include <algorithm>

#include "ir/remarks.h"
#include "transform/contraction.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

constexpr int64_t kWorthALaunch = 1 << 19;  // Multiply-adds that one team takes about as long over.
constexpr int64_t kPlenty = int64_t{1} << 30;

class ProductExposer : public Rewriter {
 public:
  ProductExposer(const Function& function, const Target& target) : Rewriter(function), target_(target) {}

 private:
  Op* rewrite(Op* old) override {
    if (!is_parallel_loop(old) || !on_host_) return copy(old);
    if (old->attrs.mode != Mode::Array && !old->flag(kScheduled) && accumulators_of(old).empty()) {
      Op* work = largest_product(old->body());
      Op* teams = b.min(b.product(map(Nest(old).extents())), b.index(target_.cores));
      if (!is_constant(work, 0) && holds(b, b.le(b.mul(teams, kWorthALaunch), work))) {
        remark(b, Verdict::Sequential, old, "the matrix products in it get the whole device");
        Attributes attrs = old->attrs;
        attrs.mode = Mode::Serial;
        return copy(old, attrs);
      }
    }
    on_host_ = false;
    copy(old);
    on_host_ = true;
    return nullptr;
  }

  Op* largest_product(const Block& block) {
    Op* largest = b.index(0);
    walk(block, [&](Op* op) {
      const std::optional<ProductLoops> product = find_product(op);
      if (!product) return;
      Ops extents = product->nest.extents();
      extents.push_back(product->contract->operands[0]);
      if (!std::ranges::all_of(extents, &Op::invariant)) return;
      Op* work = b.index(1);
      for (Op* extent : extents) work = b.min(b.mul(work, b.min(map(extent), b.index(kPlenty))), b.index(kPlenty));
      largest = b.max(largest, work);
    });
    return largest;
  }

  const Target& target_;
  bool on_host_ = true;
};

}  // namespace

Function expose_products(const Function& function, const Target& target) {
  return ProductExposer(function, target).run();
}

}  // namespace tilery::transform
