#include "transform/indexer.h"

#include <algorithm>

#include "transform/loops.h"

namespace tilery::transform {

using namespace ir;

Ops IndexPointer::read(Builder& b, int64_t count) const {
  Ops values;
  for (int64_t i = 0; i < count; ++i) values.push_back(b.load(array, {b.index(at + i)}));
  return values;
}

Ops IndexPointer::read_extents(Builder& b, int64_t count) const {
  Ops extents = read(b, count);
  for (Op*& extent : extents) extent = b.assume(extent, {1, int64_t{1} << 62});
  return extents;
}

Ops ContiguousIndexer::offsets(Builder& b, Op* row, Op* column) const { return {b.add(b.mul(row, columns_), column)}; }

UnpackedIndexer::UnpackedIndexer(Builder& b, int64_t rank, IndexPointer shape, IndexPointer strides,
                                 IndexPointer offset)
    : shape_(shape.read_extents(b, rank)), strides_(strides.read(b, rank)), offset_(offset.read(b, 1)[0]) {}

Ops UnpackedIndexer::offsets(Builder& b, Op* row, Op* column) const {
  Ops indices = unflatten(b, row, std::span(shape_).first(shape_.size() - 1));
  indices.push_back(column);
  Op* offset = offset_;
  for (size_t axis = 0; axis < indices.size(); ++axis) offset = b.add(offset, b.mul(indices[axis], strides_[axis]));
  return {offset};
}

Ops CombinedIndexer::offsets(Builder& b, Op* row, Op* column) const {
  Ops all;
  for (const auto& part : parts_) std::ranges::copy(part->offsets(b, row, column), std::back_inserter(all));
  return all;
}

SimplifiedSpace::SimplifiedSpace(Builder& b, const Ops& shape, const std::vector<Ops>& strides) {
  const int64_t rank = std::ssize(shape);
  const int64_t arrays = std::ssize(strides);
  Ops contents = shape;
  for (const Ops& row : strides) std::ranges::copy(row, std::back_inserter(contents));
  contents.resize(contents.size() + strides.size(), b.index(0));
  const IndexPointer packed{b.alloc(DType::Index, {b.index(std::ssize(contents))}, {.space = Space::Private}), 0};
  for (int64_t i = 0; i < std::ssize(contents); ++i) b.store(packed.array, contents[i], {b.index(i)});
  b.make(Kind::SimplifySpace, {}, {packed.array}, {.axis = static_cast<int>(rank), .count = arrays});

  const Ops simplified = packed.read_extents(b, rank);
  rows = b.product(std::span(simplified).first(rank - 1));
  columns = simplified.back();
  // If the first array is dense, the axes keep their order and direction.
  const Ops dense = b.dense_strides(shape);
  for (int64_t array = 0; array < arrays; ++array) {
    if (strides[0] == dense && strides[array] == dense) {
      indexer.add(std::make_unique<ContiguousIndexer>(columns));
    } else if (arrays == 1) {
      indexer.add(std::make_unique<StridedIndexer>(b, rank, packed));
    } else {
      indexer.add(std::make_unique<UnpackedIndexer>(b, rank, packed, packed + rank * (1 + array),
                                                    packed + (rank * (1 + arrays) + array)));
    }
  }
}

}  // namespace tilery::transform
