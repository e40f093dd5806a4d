#include "transform/aligned_pieces.h"

#include <algorithm>

namespace tilery::transform {

using namespace ir;

namespace {

constexpr int64_t kFewestVectors = 32;  // In a row. Otherwise its ends are too much of the work.

// As is_multiple, for an old index whose loops have not been entered.
bool is_old_multiple(Rewriter& rewriter, Op* index, int64_t of) {
  if (index->invariant()) return is_multiple(rewriter.builder(), rewriter.map(index), of);
  const auto multiple = [&](Op* operand) { return is_old_multiple(rewriter, operand, of); };
  if (index->is(Kind::Add) && std::ranges::all_of(index->operands, multiple)) return true;
  return index->range.multiple % of == 0 || (index->is(Kind::Mul) && std::ranges::any_of(index->operands, multiple));
}

}  // namespace

std::optional<Linear> anchor_of(Rewriter& rewriter, const Op* loop, int width, const Ops& ignored) {
  Builder& b = rewriter.builder();
  const Op* index = loop->body().args[0];
  const auto is_outer = [&](const Linear::Term& term) {
    return !inside(term.atom, loop->body()) && is_counted(term.atom);
  };
  const auto moves = [](const Linear::Term& term) { return !term.atom->invariant(); };
  std::optional<Linear> anchor;
  for (const Op* op : loop->body().ops) {
    if (!is_memory_access(op) || std::ranges::count(ignored, array_of(op)) > 0) continue;
    const Linear offset = linear_form(offset_of(op));
    const Linear start = offset.without(index);
    // A store gains more than a load, whose neighbours the cache keeps.
    if (offset.factor_of(index) == 1 && std::ranges::any_of(start.terms, moves) &&
        std::ranges::all_of(start.terms, is_outer) && (!anchor || op->has(kWrites)))
      anchor = start;
  }
  Op* longest = width > 1 && anchor ? upper_bound(rewriter, loop->operands[0], 0) : nullptr;
  if (!longest || !holds(b, b.le(b.index(kFewestVectors * width), longest))) return std::nullopt;
  const auto is_whole = [&](const Linear::Term& term) {
    return term.factor % width == 0 || is_old_multiple(rewriter, term.atom, width);
  };
  return anchor->constant % width == 0 && std::ranges::all_of(anchor->terms, is_whole) ? std::nullopt : anchor;
}

AlignedPieces::AlignedPieces(Rewriter& rewriter, const Op* loop, int width, const Linear& anchor)
    : rewriter_(rewriter), b(rewriter.builder()), loop_(loop), width_(width), extent_(rewriter.map(loop->operands[0])) {
  // In this form it cancels the anchor, which leaves an offset that is visibly aligned.
  Op* start = rewriter.map(anchor);
  head_ = b.sub(b.mul(b.ceil_div(start, width), width), start);
}

Op* AlignedPieces::first_of(Op* vector) const { return b.add(head_, b.mul(vector, width_)); }

void AlignedPieces::run_vector(Op* vector) const {
  const Origin origin(b, loop_);
  b.loop(
      b.index(width_), Mode::Lanes,
      [&](Op* lane) { rewriter_.inline_block(loop_->body(), {b.add(first_of(vector), lane)}); }, width_);
}

Op* AlignedPieces::index_of(Op* single) const {
  return b.select(b.lt(single, head_), single, b.add(single, b.mul(vectors(), width_)));
}

}  // namespace tilery::transform
