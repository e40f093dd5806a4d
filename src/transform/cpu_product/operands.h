// The operands of one block of a product, as its register tiles read them: packed, or in place.
#pragma once

#include "transform/cpu_product/tiling.h"

namespace tilery::transform::cpu_product {

// Indices from `first` on.
struct Interval {
  ir::Op* first;
  ir::Op* count;
};

// A step is the terms of one multiplying instruction, counted from the start of the slab.
class Operands {
 public:
  // Allocates where the builder stands.
  Operands(ir::Builder& builder, const Product& product, const Tiling& tiling, const Target& target,
           ir::Ops batch_index, Interval rows, Interval columns);

  // Packs the right operand's panels.
  void start_slab(Interval terms);
  // Packs a strip of the left operand.
  void start_strip(ir::Op* strip);

  // A row of the strip, the same in every lane. Past the edge it is the last row.
  ir::Op* left(int64_t row, ir::Op* step) const;
  // Past the edge, lanes are zero or repeat a column. In place they must be masked off, by giving `columns` to keep.
  ir::Op* right(ir::Op* panel, ir::Op* vector, ir::Op* step, ir::Op* columns = nullptr) const;
  // Each panel fetches its share of the next strip.
  void fetch_ahead(ir::Op* panel, ir::Op* step) const;
  // What the sums of these columns start from.
  ir::Op* start_of_sums(ir::Op* panel, ir::Op* vector) const;
  ir::Op* multiply_add(ir::Op* sums, ir::Op* left, ir::Op* right) const;

  // The operands of a LoadMatrix.
  ir::Ops left_matrix(int64_t row, ir::Op* step) const;
  ir::Ops right_matrix(ir::Op* panel, int64_t vector, ir::Op* step) const;

  // On matrices, zeros fill the last one.
  ir::Op* steps() const;

 private:
  ir::Op* factor(Side side, ir::Op* outer, ir::Op* k) const;
  ir::Op* place_in_panels(ir::Op* panel, ir::Op* step) const;
  void copy_step(Side side, Interval outer, ir::Op* step, ir::Op* array, ir::Op* place) const;
  void copy_along_depth(Side side, ir::Op* first, int64_t count, ir::Op* array) const;
  void copy_panels() const;
  void transpose_panels() const;
  void pad_panels() const;
  void sum_columns() const;
  ir::Op* filled_steps() const { return b.ceil_div(terms_.count, unit_.depth); }
  ir::Op* lookahead(int64_t count) const;
  int64_t pitch() const;
  int64_t band() const;

  ir::Builder& b;
  const Product& product_;
  const Tiling& tiling_;
  const model::Multiplier& unit_;
  const Target& target_;
  ir::Ops batch_;
  Interval rows_;
  Interval columns_;
  Interval terms_{};
  ir::Op* panels_ = nullptr;
  ir::Op* strips_ = nullptr;
  ir::Op* corrections_ = nullptr;
  std::optional<ContractionNest::Plain> right_in_place_;
  // The strip's rows begin at these offsets of the array.
  ir::Op* left_array_ = nullptr;
  ir::Ops left_offsets_;
  ir::Op* left_stride_ = nullptr;
};

// An invariant bound on a size with a bounded range, so that memory is allocated once for many uses.
inline ir::Op* capacity(ir::Builder& b, ir::Op* size) { return size->invariant() ? size : b.index(size->range.high); }

// A mask of the first `count` lanes.
ir::Op* first_lanes(ir::Builder& b, ir::Op* count, int lanes);

inline ir::Op* load_vector(ir::Builder& b, ir::Op* array, ir::Op* offset, int lanes, int flags = ir::kAligned) {
  return b.make(ir::Kind::LoadLanes, ir::value_type(array->dtype(), lanes), {array, offset}, {.flags = flags});
}

inline void store_vector(ir::Builder& b, ir::Op* array, ir::Op* value, ir::Op* offset, int flags = ir::kAligned) {
  b.make(ir::Kind::StoreLanes, {}, {array, value, offset}, {.flags = flags});
}

}  // namespace tilery::transform::cpu_product
