#include "transform/half_planes.h"

#include <algorithm>

namespace tilery::transform {

using namespace ir;

namespace {

bool compares_indices(const Op* op) {
  return (op->is(Kind::Lt) || op->is(Kind::Le)) && op->operands[0]->dtype() == DType::Index;
}

void add_half_plane(const RowAndColumn& at, const Linear& sum, HalfPlanes& planes) {
  // Within these, the bounds of a window cannot overflow.
  constexpr int64_t kLargestFactor = 1 << 16;
  constexpr int64_t kLargestValue = int64_t{1} << 40;
  const auto within = [](int64_t value, int64_t limit) { return -limit < value && value < limit; };
  const HalfPlane plane{sum.factor_of(at.row), sum.factor_of(at.column), sum.without(at.row).without(at.column)};
  const bool modest = within(sum.constant, kLargestValue) && std::ranges::all_of(sum.terms, [&](const auto& term) {
                        return within(term.factor, kLargestFactor) && within(term.atom->range.low, kLargestValue) &&
                               within(term.atom->range.high, kLargestValue);
                      });
  const auto varies = [&](const Linear::Term& term) { return inside(term.atom, *at.varying); };
  if (modest && plane.per_column != 0 && std::ranges::none_of(plane.rest.terms, varies)) planes.push_back(plane);
}

void add_implied(const RowAndColumn& at, const Op* condition, bool value, HalfPlanes& planes, int depth) {
  constexpr int kDeepest = 4;
  const Ops& operands = condition->operands;
  if (depth > kDeepest) return;
  if (condition->is(Kind::Not)) return add_implied(at, operands[0], !value, planes, depth + 1);
  if (condition->is(value ? Kind::And : Kind::Or)) {
    for (const Op* part : operands) add_implied(at, part, value, planes, depth + 1);
  }
  if (!compares_indices(condition)) return;
  Op* lower = operands[value ? 0 : 1];
  Linear gap = linear_form(operands[value ? 1 : 0]);
  gap.add({.constant = condition->is(Kind::Lt) == value ? -1 : 0});
  if (!lower->is(Kind::Abs)) return add_half_plane(at, gap.add(linear_form(lower), -1), planes);
  for (const int sign : {-1, 1}) add_half_plane(at, Linear(gap).add(linear_form(lower->operands[0]), sign), planes);
}

}  // namespace

HalfPlanes RowAndColumn::implied_by(const Op* condition, bool value) const {
  HalfPlanes planes;
  add_implied(*this, condition, value, planes, 0);
  return planes;
}

bool RowAndColumn::settles(const HalfPlanes& planes, const Op* comparison, bool value) const {
  if (!compares_indices(comparison)) return false;
  const HalfPlanes own = implied_by(comparison, value);
  return own.size() == (comparison->operands[value ? 0 : 1]->is(Kind::Abs) ? 2 : 1) &&
         std::ranges::all_of(own, [&](const HalfPlane& plane) { return std::ranges::count(planes, plane) > 0; });
}

ColumnRange columns_within(Rewriter& rewriter, const HalfPlanes& planes, InRows rows, Op* first_row, Op* last_row,
                           Op* columns) {
  Builder& b = rewriter.builder();
  ColumnRange range{b.index(0), columns};
  for (const HalfPlane& plane : planes) {
    Op* row = (plane.per_row > 0) == (rows == InRows::Some) ? last_row : first_row;
    Op* reach = b.floor_div(b.add(rewriter.map(plane.rest), b.mul(row, plane.per_row)), std::abs(plane.per_column));
    if (plane.per_column > 0) range.low = b.max(range.low, b.mul(reach, -1));
    if (plane.per_column < 0) range.high = b.min(range.high, b.add(reach, 1));
  }
  return range;
}

}  // namespace tilery::transform
