#include "transform/index_range.h"

#include <algorithm>

#include "transform/loops.h"

namespace tilery::transform {

using namespace ir;

namespace {

// Within these, nothing that is compared wraps round.
constexpr int64_t kSteepestSlope = 1 << 16;
constexpr int64_t kModerate = int64_t{1} << 44;

bool is_index(const Op* op) { return op->type == value_type(DType::Index); }

}  // namespace

IndexRange::IndexRange(Rewriter& rewriter, const Op* loop)
    : rewriter_(&rewriter),
      loop_(loop),
      begin_(b().index(0)),
      end_(rewriter.map(loop->operands[0])),
      lows_{begin_},
      highs_{end_} {}

int64_t IndexRange::longest() const {
  int64_t length = Range{}.high;
  for (Op* low : lows_) {
    for (Op* high : highs_) length = std::min(length, range_of(linear_form(high).add(linear_form(low), -1)).high);
  }
  return length;
}

bool IndexRange::surely_at_most(Op* x, Op* y) const { return holds(b(), b().le(b().index(0), b().sub(y, x))); }

bool IndexRange::is_moderate(Op* index) const {
  return holds(b(), b().both(b().lt(b().index(-kModerate), index), b().lt(index, b().index(kModerate))));
}

std::pair<IndexRange, IndexRange> IndexRange::split(Op* cut) const {
  Op* within = surely_at_most(cut, end_) ? cut : b().min(cut, end_);
  if (!surely_at_most(begin_, within)) within = b().max(within, begin_);
  std::pair halves(*this, *this);
  halves.first.end_ = halves.second.begin_ = within;
  halves.first.highs_.push_back(cut);
  halves.second.lows_.push_back(cut);
  halves.first.lines_.clear();
  halves.second.lines_.clear();
  return halves;
}

Op* IndexRange::cut_for(Op* old) {
  cut_ = nullptr;
  if (old->dtype() == DType::Bool) {
    truth_of(old);
  } else {
    line_of(old);
  }
  return cut_;
}

Op* IndexRange::simplified(Op* old) {
  if (old->operands.size() != 2 || !is_index(old->operands[0]) || !inside(old, loop_->body())) return nullptr;
  if (old->has(kGivesBool)) {
    const std::optional<bool> truth = truth_of(old);
    return truth ? b().boolean(*truth) : nullptr;
  }
  if (old->is(Kind::Min) || old->is(Kind::Max)) {
    Op* winner = winner_of(old);
    return winner ? rewriter_->map(winner) : nullptr;
  }
  const std::optional<Line> line = old->is(Kind::Mod) ? line_of(old) : std::nullopt;
  return line ? b().add(b().mul(rewriter_->map(loop_->body().args[0]), line->slope), line->base) : nullptr;
}

std::optional<IndexRange::Line> IndexRange::line_of(Op* old) {
  if (!is_index(old)) return std::nullopt;
  const Linear sum = linear_form(old);
  Line total{0, b().index(sum.constant)};
  bool straight = true;
  // Every term is looked at, since any of them may offer a cut.
  for (const auto& [atom, factor] : sum.terms) {
    if (!lines_.contains(atom)) {
      const std::optional<Line> found = line_of_atom(atom);
      lines_[atom] = found;
    }
    const std::optional<Line> term = lines_[atom];
    straight = straight && term && (term->slope == 0 || (factor > -kSteepestSlope && factor < kSteepestSlope));
    if (straight) total = {total.slope + factor * term->slope, b().add(total.base, b().mul(term->base, factor))};
  }
  return straight && std::abs(total.slope) < kSteepestSlope ? std::optional(total) : std::nullopt;
}

std::optional<IndexRange::Line> IndexRange::line_of_atom(Op* old) {
  if (!inside(old, loop_->body())) return Line{0, rewriter_->map(old)};
  switch (old->kind) {
    case Kind::None: return old == loop_->body().args[0] ? std::optional(Line{1, b().index(0)}) : std::nullopt;
    case Kind::Mod: return remainder_of(old);
    case Kind::Select: {
      const std::optional<bool> truth = truth_of(old->operands[0]);
      return truth ? line_of(old->operands[*truth ? 1 : 2]) : std::nullopt;
    }
    case Kind::Min:
    case Kind::Max: {
      Op* winner = winner_of(old);
      return winner ? line_of(winner) : std::nullopt;
    }
    default: return std::nullopt;
  }
}

std::optional<IndexRange::Line> IndexRange::gap_between(Op* first, Op* second) {
  const std::optional<Line> x = line_of(first);
  const std::optional<Line> y = line_of(second);
  if (!x || !y || !is_moderate(x->base) || !is_moderate(y->base) || !is_moderate(highs_[0])) return std::nullopt;
  return Line{x->slope - y->slope, b().sub(x->base, y->base)};
}

std::optional<bool> IndexRange::is_below(const Line& line, int64_t limit) {
  Op* room = b().sub(b().index(limit), line.base);
  if (line.slope == 0) {
    Op* truth = b().lt(b().index(0), room);
    return truth->invariant() ? std::optional(b().decide(truth)) : std::nullopt;
  }
  // It holds before the cut if the line rises, and from the cut on if it falls.
  const bool rises = line.slope > 0;
  Op* cut = rises ? b().ceil_div(room, line.slope) : b().add(b().floor_div(b().mul(room, -1), -line.slope), 1);
  if (std::ranges::any_of(highs_, [&](Op* high) { return surely_at_most(high, cut); })) return rises;
  if (std::ranges::any_of(lows_, [&](Op* low) { return surely_at_most(cut, low); })) return !rises;
  if (!cut_) cut_ = cut;
  return std::nullopt;
}

std::optional<bool> IndexRange::truth_of(Op* condition) {
  const Ops& operands = condition->operands;
  if (!inside(condition, loop_->body())) return std::nullopt;
  if (condition->is(Kind::Not)) {
    const std::optional<bool> truth = truth_of(operands[0]);
    return truth ? std::optional(!*truth) : std::nullopt;
  }
  if (condition->is(Kind::And) || condition->is(Kind::Or)) {
    // Only comparisons are looked into, so that a shared condition is not walked many times.
    const auto side = [&](Op* op) { return op->has(kGivesBool) ? truth_of(op) : std::nullopt; };
    const std::optional<bool> first = side(operands[0]);
    const std::optional<bool> second = side(operands[1]);
    const bool decisive = condition->is(Kind::Or);
    return first == decisive || second == decisive ? decisive : first ? second : std::nullopt;
  }
  const std::optional<Line> gap = condition->has(kGivesBool) ? gap_between(operands[0], operands[1]) : std::nullopt;
  if (!gap) return std::nullopt;
  if (condition->is(Kind::Lt) || condition->is(Kind::Le)) return is_below(*gap, condition->is(Kind::Lt) ? 0 : 1);
  const std::optional<bool> less = is_below(*gap, 0);
  const std::optional<bool> at_most = is_below(*gap, 1);
  if (less == true || at_most == false) return condition->is(Kind::Ne);
  return less && at_most ? std::optional(condition->is(Kind::Eq)) : std::nullopt;
}

// Either operand serves where they tie. A cut gives that index to the one that moves, which keeps its run whole.
Op* IndexRange::winner_of(Op* extreme) {
  Op* moving = extreme->operands[0];
  Op* other = extreme->operands[1];
  if (const std::optional<Line> line = line_of(moving); line && line->slope == 0) std::swap(moving, other);
  const std::optional<Line> lead = extreme->is(Kind::Min) ? gap_between(moving, other) : gap_between(other, moving);
  if (!lead) return nullptr;
  Op* earlier_cut = cut_;
  if (const std::optional<bool> wins = is_below(*lead, 1)) return *wins ? moving : other;
  if (is_below(*lead, 0) != false) return nullptr;
  cut_ = earlier_cut;
  return other;
}

// A range no longer than the period wraps at most once.
std::optional<IndexRange::Line> IndexRange::remainder_of(Op* mod) {
  const std::optional<Line> line = line_of(mod->operands[0]);
  if (!line || line->slope != 1 || inside(mod->operands[1], loop_->body())) return std::nullopt;
  Op* period = rewriter_->map(mod->operands[1]);
  if (!is_moderate(line->base) || !is_moderate(period) || !surely_at_most(highs_[0], period)) return std::nullopt;
  // A constant is kept, so that the piece that wraps has a constant length.
  Op* first = nullptr;
  if (line->base->is(Kind::Const) && surely_at_most(b().apply(Kind::Abs, {line->base}), period)) {
    first = line->base->range.low < 0 ? b().add(line->base, period) : line->base;
  } else {
    first = b().mod(line->base, period);
  }
  Op* wrapped = b().sub(first, period);
  const std::optional<bool> before = is_below({1, wrapped}, 0);
  return before ? std::optional(Line{1, *before ? first : wrapped}) : std::nullopt;
}

}  // namespace tilery::transform
