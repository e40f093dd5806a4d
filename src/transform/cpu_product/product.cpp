#include "transform/cpu_product/product.h"

#include <tuple>

#include "ir/remarks.h"

namespace tilery::transform::cpu_product {

using namespace ir;

Product::Product(Builder& builder, const ContractionNest& nest)
    : nest(nest), batch(nest.batch), rows(nest.rows), columns(nest.columns), b(builder) {
  std::tie(most_rows, most_columns, most_depth) = std::tuple_cat(nest.largest_extents());
  Op* depth = nest.depth;
  constexpr int64_t kMostResults = 128 << 7;
  constexpr int64_t kShortestPart = 1024;
  constexpr int64_t kMostParts = 64;
  constexpr int64_t kWholeVectors = 64;
  Op* results = b.mul(b.mul(b.product(batch), rows), columns);
  Op* small = b.both(b.le(results, b.index(kMostResults)), b.le(b.mul(b.max(rows, columns), 4), depth));
  if (!nest.is_on_host() || !holds(b, b.both(small, b.le(b.index(4 * kShortestPart), depth)))) return;
  remark(b, Verdict::Rearranged, nest.contract(), "parts of the depth are summed apart, then added in a fixed order");
  Op* parts = b.assume(b.min(b.floor_div(depth, kShortestPart), b.index(kMostParts)), {1, kMostParts});
  most_depth = b.mul(b.max(b.ceil_div(b.ceil_div(depth, parts), kWholeVectors), b.index(1)), kWholeVectors);
  batch.push_back(b.ceil_div(depth, most_depth));
  partial_sums_ = b.alloc(nest.sum_type, {batch.back(), results});
}

Ops Product::without_part(const Ops& batch_index) const {
  return {batch_index.begin(), batch_index.begin() + std::ssize(nest.batch)};
}

Op* Product::first_term(const Ops& batch_index) const {
  return partial_sums_ ? b.mul(batch_index.back(), most_depth) : b.index(0);
}

Op* Product::depth_of(const Ops& batch_index) const {
  return partial_sums_ ? b.max(remaining(b, nest.depth, first_term(batch_index), most_depth), b.index(0)) : nest.depth;
}

Op* Product::factor(Side side, const Ops& batch_index, Op* outer, Op* k) const {
  k = b.add(first_term(batch_index), k);
  const Ops matrix = without_part(batch_index);
  return side == Side::Left ? nest.left(matrix, outer, k) : nest.right(matrix, k, outer);
}

std::optional<ContractionNest::Plain> Product::plain(Side side, const Ops& batch_index) const {
  const Ops matrix = without_part(batch_index);
  auto found = side == Side::Left ? nest.plain_left(matrix) : nest.plain_right(matrix);
  if (found) found->offset = b.add(found->offset, b.mul(first_term(batch_index), found->depth_stride));
  return found;
}

std::optional<ContractionNest::Plain> Product::layout(Side side) const {
  return plain(side, Ops(batch.size(), b.index(0)));
}

Op* Product::place_of(const Ops& batch_index, Op* i, Op* j) const {
  Op* matrix = b.index(0);
  for (size_t axis = 0; axis < batch.size(); ++axis) matrix = b.add(b.mul(matrix, batch[axis]), batch_index[axis]);
  return b.add(b.mul(b.add(b.mul(matrix, rows), i), columns), j);
}

std::optional<ContractionNest::PlainResult> Product::plain_result(const Ops& batch_index) const {
  if (!partial_sums_) return nest.plain_result(batch_index);
  return {{partial_sums_, place_of(batch_index, b.index(0), b.index(0)), columns}};
}

void Product::finish(const Ops& batch_index, Op* i, Op* j, Op* sum) const {
  sum = b.cast(sum, nest.sum_type);
  if (partial_sums_) return b.store(partial_sums_, sum, {place_of(batch_index, i, j)});
  nest.finish(batch_index, i, j, sum);
}

void Product::add_up_parts() const {
  if (!partial_sums_) return;
  Ops extents = nest.batch;
  extents.push_back(rows);
  b.loops(extents, Mode::Array, [&](const Ops& indices) {
    b.loop(columns, Mode::Array, [&](Op* j) {
      Op* sum = b.var_holding(nest.empty_sum(value_type(nest.sum_type)));
      b.loop(batch.back(), Mode::Serial, [&](Op* part) {
        Ops batch_index = indices;
        batch_index.back() = part;
        b.combine_into(nest.combiner(), sum, b.load(partial_sums_, {place_of(batch_index, indices.back(), j)}));
      });
      nest.finish(without_part(indices), indices.back(), j, b.load(sum));
    });
  });
}

int64_t choose(const Builder& b, const Op* about, std::string_view knob, model::Size size, Rounding rounding) {
  return ir::choose(b, about, knob, size.value, std::move(size.others), std::move(size.reason), rounding);
}

bool at_most(Builder& b, Op* extent, int64_t limit) { return holds(b, b.le(extent, b.index(limit))); }

int64_t size_class(Builder& b, Op* extent, int64_t least, int64_t most) {
  if (!at_most(b, extent, most)) return model::kUnbounded;
  while (most > least && at_most(b, extent, most / 2)) most /= 2;
  return most;
}

void in_lanes(Builder& b, Op* extent, const std::function<void(Op*)>& body) {
  body(b.begin(Kind::For, {}, {extent}, {.flags = kOnLanes, .mode = Mode::Array})->body().args[0]);
  b.end();
}

void in_tasks(Builder& b, const Ops& extents, const std::function<void(const Ops&)>& body) {
  b.loops(std::span(extents).first(extents.size() - 1), Mode::Parallel, [&](Ops indices) {
    indices.push_back(b.begin(Kind::For, {}, {extents.back()}, {.mode = Mode::Parallel})->body().args[0]);
    body(indices);
    b.end();
  });
}

}  // namespace tilery::transform::cpu_product
