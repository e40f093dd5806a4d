// Where both operands lie along the depth and one is narrow, transposing the other would cost more than multiplying it.
// A small tile of dot products runs as one loop instead, so that each load serves several.
#include "ir/remarks.h"
#include "transform/cpu_product/product.h"

namespace tilery::transform::cpu_product {

using namespace ir;

namespace {

constexpr int64_t kBlockSide = 16;  // A multiple of every tile's sides.

class DotProducts {
 public:
  DotProducts(Builder& builder, const Product& product, const Target& target) : b(builder), product_(product) {
    const Op* about = product.nest.contract();
    rows_ = choose(b, about, "dot_rows", model::dot_tile_side(target, 2, size_class(b, product.most_rows, 1, 2)),
                   Rounding::MayDiffer);
    columns_ =
        choose(b, about, "dot_columns", model::dot_tile_side(target, rows_, size_class(b, product.most_columns, 1, 2)),
               Rounding::MayDiffer);
    remark(b, Verdict::Tiled, about, "{} x {} dot products at a time, with nothing packed", rows_, columns_);
  }

  void build() {
    Ops extents = product_.batch;
    extents.push_back(b.ceil_div(product_.columns, kBlockSide));
    extents.push_back(b.ceil_div(product_.rows, kBlockSide));
    in_tasks(b, extents, [&](const Ops& indices) {
      batch_ = {indices.begin(), indices.end() - 2};
      block(b.mul(indices.back(), kBlockSide), b.mul(indices[indices.size() - 2], kBlockSide));
    });
  }

 private:
  void block(Op* first_row, Op* first_column) {
    Op* rows = remaining(b, product_.rows, first_row, kBlockSide);
    Op* columns = remaining(b, product_.columns, first_column, kBlockSide);
    // The flag keeps the lanes from any loop around this.
    sums_ = b.alloc(product_.nest.sum_type, {b.index(kBlockSide * kBlockSide)}, {.flags = kScheduled});
    b.loops(Ops{b.ceil_div(columns, columns_), b.ceil_div(rows, rows_)}, Mode::Serial, [&](const Ops& at) {
      Op* i = b.mul(at[1], rows_);
      Op* j = b.mul(at[0], columns_);
      tile(b.add(first_row, i), b.add(first_column, j), b.add(b.mul(i, kBlockSide), j));
    });
    b.loop(rows, Mode::Serial, [&](Op* i) {
      in_lanes(b, columns, [&](Op* j) {
        Op* sum = b.load(sums_, {b.add(b.mul(i, kBlockSide), j)});
        product_.finish(batch_, b.add(first_row, i), b.add(first_column, j), sum);
      });
    });
  }

  // Past the edge, the last row or column is repeated.
  Op* factor(Side side, Op* outer, Op* k) const {
    Op* last = b.add(side == Side::Left ? product_.rows : product_.columns, -1);
    return b.cast(product_.factor(side, batch_, b.min(outer, last), k), product_.nest.sum_type);
  }

  void tile(Op* first_row, Op* first_column, Op* place) {
    Ops sums(rows_ * columns_);
    for (Op*& sum : sums) sum = b.var_holding(product_.nest.empty_sum(value_type(product_.nest.sum_type)));
    in_lanes(b, product_.depth_of(batch_), [&](Op* k) {
      Ops right;
      for (int64_t j = 0; j < columns_; ++j) right.push_back(factor(Side::Right, b.add(first_column, j), k));
      for (int64_t i = 0; i < rows_; ++i) {
        Op* left = factor(Side::Left, b.add(first_row, i), k);
        for (int64_t j = 0; j < columns_; ++j)
          b.update(product_.nest.combiner(), sums[i * columns_ + j], product_.nest.term(left, right[j]));
      }
    });
    for (int64_t n = 0; n < std::ssize(sums); ++n)
      b.store(sums_, b.load(sums[n]), {b.add(place, n / columns_ * kBlockSide + n % columns_)});
  }

  Builder& b;
  const Product& product_;
  int64_t rows_;  // Of a tile.
  int64_t columns_;
  Ops batch_;
  Op* sums_ = nullptr;
};

}  // namespace

void multiply_by_dots(Builder& b, const Product& product, const Target& target) {
  DotProducts(b, product, target).build();
}

}  // namespace tilery::transform::cpu_product
