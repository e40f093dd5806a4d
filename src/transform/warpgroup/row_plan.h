// Sorts the sweeps of a nest that inline_rows has marked into as few passes over the columns as it can.
//
// A sum that waits for a maximum shares its pass if each term is exp(value - maximum) times other factors: it is taken
// against the maximum so far, and rescaled as that grows. Factors of the whole row that are not known yet, such as a
// softmax's divisor, are applied to the finished sum. A last product's weights are such terms too.
#pragma once

#include <optional>

#include "transform/half_planes.h"

namespace tilery::transform::warpgroup {

struct Term {
  ir::Op* statement;  // The loop in the row that it belongs to.
  ir::Block* sweep;   // Its argument is the column.
  ir::Op* value;
  ir::Op* var;  // That it is accumulated into; null for the weights of the last product.
  ir::Kind combiner;

  // If it is rescaled.
  ir::Op* exponential = nullptr;
  std::vector<std::pair<ir::Op*, ir::Op*>> late;  // A Mul or Div within the value, and its factor of the row.
};

// A weight before it is rounded to 16 bits, or any other value as it is.
ir::Op* before_rounding(ir::Op* value);

struct RowPass {
  std::vector<Term> terms;
  std::optional<size_t> maximum;  // The term that others are rescaled by.

  bool has_weights() const { return terms.back().var == nullptr; }
};

struct RowPlan {
  explicit RowPlan(ir::Op* outermost);

  ir::Block& row() const { return loops.back()->body(); }
  RowAndColumn place_of(const Term& term) const { return {row().args[0], term.sweep->args[0], &loops[0]->body()}; }
  // Whether a value can be had once the row's operations before `statement` have run.
  bool is_ready(const ir::Op* value, const ir::Op* statement) const;

  ir::Ops loops;             // Over the batch and the rows.
  ir::Op* scores = nullptr;  // One of the copies of the first product's Contract.
  ir::Op* last = nullptr;    // The last product's Contract, if there is one.
  std::vector<RowPass> passes;
  HalfPlanes live;  // Outside these, no term adds anything.
  // Unless null, that only holds of rows whose maximum is far above this number, which the mask puts there.
  ir::Op* fill = nullptr;
};

}  // namespace tilery::transform::warpgroup
