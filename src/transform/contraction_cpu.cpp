// Picks the way to multiply, from the shapes and from how the operands lie in memory.
#include "transform/cpu_product/product.h"

namespace tilery::transform {

using namespace ir;
using namespace cpu_product;

namespace {

bool suits_dots(Builder& b, const ContractionNest& nest) {
  constexpr int64_t kFewRows = 16;
  constexpr int64_t kFewColumns = 8;
  constexpr int64_t kShortest = 128;  // Below this, adding up the lanes takes longer than multiplying.
  if (nest.grain(Side::Right) != Grain::Depth || nest.grain(Side::Left) != Grain::Depth) return false;
  if (is_constant(nest.rows, 1)) return true;
  const auto [rows, columns, depth] = nest.largest_extents();
  return (at_most(b, rows, kFewRows) || at_most(b, columns, kFewColumns)) && holds(b, b.le(b.index(kShortest), depth));
}

// Packing cannot pay for one row.
bool needs_no_packing(Builder& b, const ContractionNest& nest) {
  const auto plain = nest.plain_right(Ops(nest.batch.size(), b.index(0)));
  return plain && plain->array->dtype() == nest.sum_type && is_float(nest.sum_type) &&
         is_constant(plain->outer_stride, 1);
}

}  // namespace

bool lower_on_vector_registers(Rewriter& rewriter, const ContractionNest& nest, const Target& target) {
  Builder& b = rewriter.builder();
  if (nest.depth->range.high <= 0) return false;
  const bool dots = suits_dots(b, nest);
  if (!dots && is_constant(nest.rows, 1) && !needs_no_packing(b, nest)) return false;
  const Product product(b, nest);
  (dots ? multiply_by_dots : multiply_in_blocks)(b, product, target);
  product.add_up_parts();
  return true;
}

}  // namespace tilery::transform
