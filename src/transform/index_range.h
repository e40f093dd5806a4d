// Part of a loop's range, and what it settles of the comparisons, extremes and remainders of the loop's index.
#pragma once

#include <unordered_map>

#include "ir/rewriter.h"

namespace tilery::transform {

// Bounds and results belong to the rewriter's new function. Guards may be added, to order bounds that are invariant.
class IndexRange {
 public:
  // All of an old loop's.
  IndexRange(ir::Rewriter& rewriter, const ir::Op* loop);

  ir::Op* begin() const { return begin_; }
  ir::Op* end() const { return end_; }
  // A constant that its length cannot exceed.
  int64_t longest() const;

  // What an old operation in the loop comes to throughout the range, if that is simpler; else null.
  ir::Op* simplified(ir::Op* old);
  // An index at which to cut the range so that more of an old value is settled; null if there is none.
  ir::Op* cut_for(ir::Op* old);
  std::pair<IndexRange, IndexRange> split(ir::Op* cut) const;

 private:
  // slope * index + base.
  struct Line {
    int64_t slope = 0;
    ir::Op* base = nullptr;
  };

  ir::Builder& b() const { return rewriter_->builder(); }
  bool surely_at_most(ir::Op* x, ir::Op* y) const;
  bool is_moderate(ir::Op* index) const;

  std::optional<Line> line_of(ir::Op* old);
  std::optional<Line> line_of_atom(ir::Op* old);
  std::optional<Line> gap_between(ir::Op* first, ir::Op* second);
  std::optional<bool> is_below(const Line& line, int64_t limit);
  std::optional<bool> truth_of(ir::Op* condition);
  // The operand that a Min or Max gives.
  ir::Op* winner_of(ir::Op* extreme);
  std::optional<Line> remainder_of(ir::Op* mod);

  ir::Rewriter* rewriter_;
  const ir::Op* loop_;
  ir::Op* begin_;
  ir::Op* end_;
  ir::Ops lows_, highs_;   // The index is at least each of the first, and below each of the second.
  ir::Op* cut_ = nullptr;  // The first that would have settled something.
  std::unordered_map<const ir::Op*, std::optional<Line>> lines_;
};

}  // namespace tilery::transform
