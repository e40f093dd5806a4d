// A product within a kernel, such as one of pinned tiles. Each thread of the team sums a square of the result, so that
// every element that it reads serves several products.
#include "ir/remarks.h"
#include "transform/contraction.h"

namespace tilery::transform {

using namespace ir;

bool lower_within_team(Rewriter& rewriter, const ContractionNest& product) {
  constexpr int kSide = 4;
  if (product.rows->range.high <= kSmallExtent || product.columns->range.high <= kSmallExtent) return false;
  Builder& b = rewriter.builder();
  remark(b, Verdict::Tiled, product.contract(),
         "{0} x {0} per thread; tensor cores only take products whose tiles are left to the compiler", kSide);
  Ops extents = product.batch;
  Op* down = extents.emplace_back(b.ceil_div(product.rows, kSide));
  Op* across = extents.emplace_back(b.ceil_div(product.columns, kSide));
  b.loops(extents, Mode::Array, [&](const Ops& at) {
    const Ops batch(at.begin(), at.end() - 2);
    // Neighbouring threads take neighbouring columns.
    const auto row = [&](Op* n) { return b.add(at[batch.size()], b.mul(n, down)); };
    const auto column = [&](Op* n) { return b.add(at.back(), b.mul(n, across)); };
    Ops sums(size_t{kSide} * kSide);
    for (Op*& sum : sums) sum = b.var_holding(product.empty_sum(value_type(product.sum_type)));
    b.loop(product.depth, Mode::Serial, [&](Op* k) {
      Ops lefts;
      Ops rights;
      for (int n = 0; n < kSide; ++n) {
        Op* i = b.min(row(b.index(n)), b.add(product.rows, -1));
        Op* j = b.min(column(b.index(n)), b.add(product.columns, -1));
        lefts.push_back(b.cast(product.left(batch, i, k), product.sum_type));
        rights.push_back(b.cast(product.right(batch, k, j), product.sum_type));
      }
      for (size_t n = 0; n < sums.size(); ++n)
        b.combine_into(Kind::Add, sums[n], b.mul(lefts[n / kSide], rights[n % kSide]));
    });
    // Through a thread's own memory, the epilogue is compiled once.
    Op* all = b.alloc(product.sum_type, {b.index(std::ssize(sums))});
    for (int64_t n = 0; n < std::ssize(sums); ++n) b.store(all, b.load(sums[n]), {b.index(n)});
    b.loop(b.index(std::ssize(sums)), Mode::Serial, [&](Op* n) {
      Op* i = row(b.floor_div(n, kSide));
      Op* j = column(b.mod(n, kSide));
      b.when(b.both(b.lt(i, product.rows), b.lt(j, product.columns)),
             [&] { product.finish(batch, i, j, b.load(all, {n})); });
    });
  });
  return true;
}

}  // namespace tilery::transform
