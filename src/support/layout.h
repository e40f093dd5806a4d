// Questions about strided arrays that both the compiler and the runtime ask.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "tilery/abi.h"

namespace tilery {

struct Layout {
  int64_t address = 0;
  int64_t item_bytes = 0;
  std::span<const int64_t> shape;
  std::span<const int64_t> strides;  // In bytes.
};

// The addresses from an array's lowest byte to just past its highest; equal if it has no elements.
struct Footprint {
  int64_t begin = 0;
  int64_t end = 0;
};

inline Footprint footprint(const Layout& layout) {
  Footprint bytes{layout.address, layout.address + layout.item_bytes};
  for (size_t axis = 0; axis < layout.shape.size(); ++axis) {
    if (layout.shape[axis] == 0) return {layout.address, layout.address};
    const int64_t reach = (layout.shape[axis] - 1) * layout.strides[axis];
    (reach < 0 ? bytes.begin : bytes.end) += reach;
  }
  return bytes;
}

// Whether an array fills its memory, with its axes in any order but none reversed.
inline bool is_dense(const Layout& layout) {
  int64_t filled = layout.item_bytes;
  for (const int64_t extent : layout.shape) filled *= extent;
  const Footprint bytes = footprint(layout);
  return bytes.end - bytes.begin == filled &&
         (filled == 0 || std::ranges::none_of(layout.strides, [](int64_t stride) { return stride < 0; }));
}

// A UserError if no array may have so many axes.
void check_rank(int64_t rank);

// Orders axes as NumPy's order 'K' does. `is_outside(axis, earlier axis)` is empty where nothing says.
using Order = std::array<int, TY_MAX_RANK>;
template <class Compare>
Order outermost_first(int rank, const Compare& is_outside) {
  Order order{};
  for (int axis = 0; axis < rank; ++axis) {
    int place = axis;
    for (int n = axis - 1; n >= 0; --n) {
      const std::optional<bool> verdict = is_outside(axis, order[n]);
      if (verdict == false) break;
      if (verdict) place = n;
    }
    std::copy_backward(order.begin() + place, order.begin() + axis, order.begin() + axis + 1);
    order[place] = axis;
  }
  return order;
}

enum class Overlap : uint8_t { None, Identical, Partial };

// Partial means "not ruled out": interleaved views of one array, such as two columns, are told apart.
Overlap overlap(const Layout& first, const Layout& second);

// Whether two elements of one array may share memory, as in a broadcast view.
bool overlaps_itself(const Layout& layout);

// Simplifies an iteration space of `rank` axes that `arrays` arrays share. `packed` holds the shape, each array's
// strides, and then each array's offset, which starts at zero. Unit axes are dropped; axes are flipped to run
// forwards and sorted by falling stride, earlier arrays deciding first; and neighbours that every array walks
// evenly are merged. The axes that remain move to the end, behind axes of extent 1 and stride 0.
void simplify_space(int64_t* packed, int64_t rank, int64_t arrays);

}  // namespace tilery
