// Masks that are affine in a row and a column.
#pragma once

#include "ir/rewriter.h"

namespace tilery::transform {

// per_row * row + per_column * column + rest >= 0
struct HalfPlane {
  int64_t per_row;
  int64_t per_column;
  ir::Linear rest;
  bool operator==(const HalfPlane&) const = default;
};
using HalfPlanes = std::vector<HalfPlane>;

struct RowAndColumn {
  const ir::Op* row;
  const ir::Op* column;
  const ir::Block* varying;  // No half-plane's rest is defined in here.

  // Half-planes that hold wherever the condition has this value.
  HalfPlanes implied_by(const ir::Op* condition, bool value) const;
  // Whether a comparison has this value wherever the half-planes hold.
  bool settles(const HalfPlanes& planes, const ir::Op* comparison, bool value) const;
};

// The columns from `low` to before `high` where old half-planes all hold, in some of the rows or in every one.
struct ColumnRange {
  ir::Op* low;
  ir::Op* high;
};
enum class InRows : uint8_t { Some, Every };
ColumnRange columns_within(ir::Rewriter& rewriter, const HalfPlanes& planes, InRows rows, ir::Op* first_row,
                           ir::Op* last_row, ir::Op* columns);

}  // namespace tilery::transform
