// What the ways to multiply on a CPU share.
#pragma once

#include "ir/choices.h"
#include "target/tile_model.h"
#include "transform/contraction.h"

namespace tilery::transform::cpu_product {

// A product whose depth may be cut into parts, which then count as one more axis of its batch. That gives threads to a
// small result of long sums. The cuts depend only on the shape.
class Product {
 public:
  Product(ir::Builder& builder, const ContractionNest& nest);

  ir::Op* depth_of(const ir::Ops& batch_index) const;
  // `outer` is a row of the left operand or a column of the right.
  ir::Op* factor(Side side, const ir::Ops& batch_index, ir::Op* outer, ir::Op* k) const;
  std::optional<ContractionNest::Plain> plain(Side side, const ir::Ops& batch_index) const;
  // The same, if only its dtype and strides are wanted.
  std::optional<ContractionNest::Plain> layout(Side side) const;
  std::optional<ContractionNest::PlainResult> plain_result(const ir::Ops& batch_index) const;
  void finish(const ir::Ops& batch_index, ir::Op* i, ir::Op* j, ir::Op* sum) const;
  // Comes after all the other work.
  void add_up_parts() const;

  const ContractionNest& nest;
  ir::Ops batch;
  ir::Op* rows;
  ir::Op* columns;
  // See ContractionNest::largest_extents.
  ir::Op* most_rows;
  ir::Op* most_columns;
  ir::Op* most_depth;  // Of a part.

 private:
  ir::Ops without_part(const ir::Ops& batch_index) const;
  ir::Op* first_term(const ir::Ops& batch_index) const;
  ir::Op* place_of(const ir::Ops& batch_index, ir::Op* i, ir::Op* j) const;

  ir::Builder& b;
  ir::Op* partial_sums_ = nullptr;
};

// Lanes run along the columns: blocks for the caches, packed operands, and a tile of sums in registers.
void multiply_in_blocks(ir::Builder& b, const Product& product, const Target& target);
// Lanes run along the depth, and nothing is packed.
void multiply_by_dots(ir::Builder& b, const Product& product, const Target& target);

// Offers a size of the model's as a choice.
int64_t choose(const ir::Builder& b, const ir::Op* about, std::string_view knob, model::Size size,
               ir::Rounding rounding = ir::Rounding::Same);

// Whether an extent is known to be within a limit; may specialise.
bool at_most(ir::Builder& b, ir::Op* extent, int64_t limit);
// The least power of two from `least` to `most` that bounds an extent, or else kUnbounded; may specialise.
int64_t size_class(ir::Builder& b, ir::Op* extent, int64_t least, int64_t most);

// The length of the piece of `extent` that starts at `first`.
inline ir::Op* remaining(ir::Builder& b, ir::Op* extent, ir::Op* first, ir::Op* most) {
  return b.min(most, b.sub(extent, first));
}
inline ir::Op* remaining(ir::Builder& b, ir::Op* extent, ir::Op* first, int64_t most) {
  return remaining(b, extent, first, b.index(most));
}

// A loop that gets the vector lanes, however short it is.
void in_lanes(ir::Builder& b, ir::Op* extent, const std::function<void(ir::Op*)>& body);
// A nest that gets the threads, so that no loop in it does, even if it has one iteration.
void in_tasks(ir::Builder& b, const ir::Ops& extents, const std::function<void(const ir::Ops&)>& body);

}  // namespace tilery::transform::cpu_product
