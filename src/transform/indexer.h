// Indexers turn a position in an iteration space into array offsets, for spaces that are only simplified at launch.
// A position is a row, which numbers all axes but the last, and a column.
#pragma once

#include <memory>

#include "ir/builder.h"

namespace tilery::transform {

class Indexer {
 public:
  Indexer() = default;
  Indexer(const Indexer&) = delete;
  Indexer& operator=(const Indexer&) = delete;
  virtual ~Indexer() = default;

  // One offset per array.
  virtual ir::Ops offsets(ir::Builder& b, ir::Op* row, ir::Op* column) const = 0;
};

// A place in a flat array of indices on the host.
struct IndexPointer {
  ir::Op* array;
  int64_t at;

  IndexPointer operator+(int64_t steps) const { return {array, at + steps}; }
  ir::Ops read(ir::Builder& b, int64_t count) const;
  ir::Ops read_extents(ir::Builder& b, int64_t count) const;
};

// An array that is dense in the space's own order.
class ContiguousIndexer : public Indexer {
 public:
  explicit ContiguousIndexer(ir::Op* columns) : columns_(columns) {}
  ir::Ops offsets(ir::Builder& b, ir::Op* row, ir::Op* column) const override;

 private:
  ir::Op* columns_;
};

// Reads its shape, strides and offset from separate places, so that one packed buffer serves several indexers. It
// reads them where it is constructed; a device kernel then receives them as parameters.
class UnpackedIndexer : public Indexer {
 public:
  UnpackedIndexer(ir::Builder& b, int64_t rank, IndexPointer shape, IndexPointer strides, IndexPointer offset);
  ir::Ops offsets(ir::Builder& b, ir::Op* row, ir::Op* column) const override;

 private:
  ir::Ops shape_;
  ir::Ops strides_;
  ir::Op* offset_;
};

// For a buffer that holds one array's shape, strides and offset, in that order.
class StridedIndexer : public UnpackedIndexer {
 public:
  StridedIndexer(ir::Builder& b, int64_t rank, IndexPointer packed)
      : UnpackedIndexer(b, rank, packed, packed + rank, packed + 2 * rank) {}
};

// Joins indexers over one space. They share the divisions that unravel a row, since the builder builds each once.
class CombinedIndexer : public Indexer {
 public:
  void add(std::unique_ptr<Indexer> indexer) { parts_.push_back(std::move(indexer)); }
  ir::Ops offsets(ir::Builder& b, ir::Op* row, ir::Op* column) const override;

 private:
  std::vector<std::unique_ptr<Indexer>> parts_;
};

// An iteration space after tilery::simplify_space has run on it.
struct SimplifiedSpace {
  // `strides` has a row per array; the first array decides the order of the axes. No extent is zero.
  SimplifiedSpace(ir::Builder& b, const ir::Ops& shape, const std::vector<ir::Ops>& strides);

  ir::Op* rows;
  ir::Op* columns;
  CombinedIndexer indexer;
};

}  // namespace tilery::transform
