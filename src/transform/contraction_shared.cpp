// A group computes one square tile of the result, a slab of the depth at a time through shared memory. Each thread
// keeps a small square of sums, spread out so that neighbouring threads hold neighbouring columns.

#include "ir/remarks.h"
#include "transform/contraction.h"

namespace tilery::transform {

using namespace ir;

namespace {

constexpr int64_t kSumsPerSide = 4;
constexpr int64_t kSlab = 16;

class SharedProduct {
 public:
  SharedProduct(Rewriter& rewriter, const ContractionNest& product, const Target& target)
      : b(rewriter.builder()),
        product_(product),
        side_(target.max_group >= 256  ? 16
              : target.max_group >= 64 ? 8
                                       : 4),
        tile_(side_ * kSumsPerSide) {}

  void build() {
    remark(b, Verdict::Tiled, product_.contract(), "{0} x {0} per group, through shared memory, {1} deep", tile_,
           kSlab);
    Ops extents = product_.batch;
    extents.push_back(b.ceil_div(product_.rows, tile_));
    extents.push_back(b.ceil_div(product_.columns, tile_));
    const Ops ids = b.begin(Kind::Launch, {}, {b.product(extents)}, {.count = side_ * side_})->body().args;
    thread_ = ids[1];
    batch_ = unflatten(b, ids[0], extents);
    Op* first_row = b.mul(batch_[batch_.size() - 2], tile_);
    Op* first_column = b.mul(batch_.back(), tile_);
    batch_.resize(batch_.size() - 2);
    Op* left = b.alloc(product_.sum_type, {b.index(kSlab * pitch())}, {.space = Space::Shared});
    Op* right = b.alloc(product_.sum_type, {b.index(kSlab * pitch())}, {.space = Space::Shared});
    Ops sums;
    each_sum([&](Op*, Op*, size_t) { sums.push_back(b.var_holding(zero())); });

    b.loop(b.ceil_div(product_.depth, kSlab), Mode::Serial, [&](Op* slab) {
      Op* first_k = b.mul(slab, kSlab);
      b.make(Kind::Barrier, {}, {});
      stage(left, true, first_row, product_.rows, first_k, [&](Op* i, Op* k) { return product_.left(batch_, i, k); });
      stage(right, false, first_column, product_.columns, first_k,
            [&](Op* j, Op* k) { return product_.right(batch_, k, j); });
      b.make(Kind::Barrier, {}, {});
      b.loop(b.index(kSlab), Mode::Serial, [&](Op* k) {
        each_sum([&](Op* row, Op* column, size_t number) {
          Op* start = b.mul(k, pitch());
          b.combine_into(Kind::Add, sums[number],
                         b.mul(b.load(left, {b.add(start, row)}), b.load(right, {b.add(start, column)})));
        });
      });
    });
    each_sum([&](Op* row, Op* column, size_t number) {
      Op* i = b.add(first_row, row);
      Op* j = b.add(first_column, column);
      b.when(b.both(b.lt(i, product_.rows), b.lt(j, product_.columns)),
             [&] { product_.finish(batch_, i, j, b.load(sums[number])); });
    });
    b.end();
  }

 private:
  int64_t pitch() const { return tile_ + 1; }  // Keeps a column's elements in different banks.
  Op* zero() { return b.integer(value_type(product_.sum_type), 0); }

  void each_sum(const std::function<void(Op* row, Op* column, size_t number)>& visit) {
    for (int64_t number = 0; number < kSumsPerSide * kSumsPerSide; ++number) {
      visit(b.add(b.floor_div(thread_, side_), number / kSumsPerSide * side_),
            b.add(b.mod(thread_, side_), number % kSumsPerSide * side_), number);
    }
  }

  // Fills shared[k][outer], with zeros past the edges. Neighbouring threads go along the depth or along the tile.
  void stage(Op* shared, bool along_depth, Op* first_outer, Op* extent, Op* first_k,
             const std::function<Op*(Op*, Op*)>& element) {
    for (int64_t first = 0; first < tile_ * kSlab; first += side_ * side_) {
      Op* number = b.add(thread_, first);
      Op* k = along_depth ? b.mod(number, kSlab) : b.floor_div(number, tile_);
      Op* outer = along_depth ? b.floor_div(number, kSlab) : b.mod(number, tile_);
      Op* value = b.var_holding(zero());
      b.when(b.both(b.lt(b.add(first_outer, outer), extent), b.lt(b.add(first_k, k), product_.depth)),
             [&] { b.store(value, b.cast(element(b.add(first_outer, outer), b.add(first_k, k)), product_.sum_type)); });
      b.store(shared, b.load(value), {b.add(b.mul(k, pitch()), outer)});
    }
  }

  Builder& b;
  const ContractionNest& product_;
  int64_t side_;
  int64_t tile_;
  Op* thread_ = nullptr;
  Ops batch_;
};

}  // namespace

void lower_on_shared_memory(Rewriter& rewriter, const ContractionNest& product, const Target& target) {
  SharedProduct(rewriter, product, target).build();
}

}  // namespace tilery::transform
