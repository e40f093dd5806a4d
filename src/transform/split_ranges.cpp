#include <algorithm>

#include "ir/remarks.h"
#include "transform/index_range.h"
#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

// Each long range is a copy of the body in vector code. Short ones are scalar, and neighbours share one copy.
constexpr int64_t kLongestShortRange = 8;
constexpr int64_t kMostLongRanges = 4;
constexpr int64_t kMostCopiedOps = 4000;
constexpr size_t kMostRanges = 48;

bool is_long(const IndexRange& range) { return range.longest() > kLongestShortRange; }

// Whether an index is, or is offset by, something that a cut may settle.
bool is_piecewise(Op* index, const Op* loop) {
  return std::ranges::any_of(linear_form(index).terms, [&](const Linear::Term& term) {
    const Op* atom = term.atom;
    return (atom->is(Kind::Select) || atom->is(Kind::Min) || atom->is(Kind::Max) || atom->is(Kind::Mod)) &&
           depends_on(atom, loop->body().args[0]);
  });
}

// The offsets that would make gathers of what are runs of neighbours.
Ops piecewise_offsets(const Op* loop) {
  Ops offsets;
  walk(loop->body(), [&](const Op* op) {
    if (is_memory_access(op) && is_piecewise(offset_of(op), loop)) offsets.push_back(offset_of(op));
  });
  return offsets;
}

// The conditions by which the loops in this one throw away one of two values that they compute.
Ops wasteful_conditions(const Op* loop) {
  Ops conditions;
  walk(loop->body(), [&](const Op* op) {
    if (!op->is(Kind::Select) || op->dtype() == DType::Index || op->parent == &loop->body()) return;
    const auto computed = [&](const Op* side) { return side->parent == op->parent; };
    if (op->operands[0]->parent == &loop->body() && computed(op->operands[1]) && computed(op->operands[2]))
      conditions.push_back(op->operands[0]);
  });
  return conditions;
}

class RangeSplitter : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  using Ranges = std::vector<IndexRange>;

  Op* rewrite(Op* old) override {
    if (old->has(kPure)) {
      for (IndexRange* range : within_) {
        if (Op* simpler = range->simplified(old)) return simpler;
      }
    }
    if (!is_parallel_loop(old) || old->attrs.mode == Mode::Lanes || old->flag(kScheduled)) return copy(old);
    Ranges ranges = ranges_for(old, piecewise_offsets(old));
    if (ranges.empty()) {
      ranges = ranges_for(old, wasteful_conditions(old));
      if (ranges.empty() || !std::ranges::all_of(ranges, is_long)) return copy(old);
    }
    if (ranges.size() > 1)
      remark(b, Verdict::Rearranged, old, "cut into {} ranges, in each of which its indices run straight",
             ranges.size());
    const int64_t outer_copies = copies_;
    copies_ *= std::ranges::count_if(ranges, is_long);
    for (auto range = ranges.begin(); range != ranges.end();) {
      const auto next = is_long(*range) ? range + 1 : std::find_if(range, ranges.end(), is_long);
      copy_over(old, {range, next});
      range = next;
    }
    copies_ = outer_copies;
    return nullptr;
  }

  // Ranges that settle all that can be settled of the values; none if that gains nothing or takes too much code.
  Ranges ranges_for(const Op* loop, const Ops& values) {
    if (values.empty()) return {};
    int64_t size = 0;
    walk(loop->body(), [&](const Op*) { ++size; });
    const int64_t most_long = std::min(kMostLongRanges, kMostCopiedOps / (size * copies_));
    Ranges done;
    Ranges pending{IndexRange(*this, loop)};
    while (!pending.empty()) {
      IndexRange range = std::move(pending.back());
      pending.pop_back();
      Op* cut = nullptr;
      for (auto value = values.begin(); is_long(range) && !cut && value != values.end(); ++value)
        cut = range.cut_for(*value);
      if (cut) {
        auto [first, second] = range.split(cut);
        pending.push_back(std::move(second));
        pending.push_back(std::move(first));
      } else {
        done.push_back(std::move(range));
      }
      if (done.size() + pending.size() > kMostRanges || std::ranges::count_if(done, is_long) > most_long) return {};
    }
    return std::ranges::any_of(done, is_long) ? done : Ranges{};
  }

  void copy_over(const Op* loop, std::span<IndexRange> ranges) {
    Op* begin = ranges.front().begin();
    Op* length = b.sub(ranges.back().end(), begin);
    Mode mode = is_long(ranges[0]) ? loop->attrs.mode : Mode::Serial;
    if (mode == Mode::Array && !holds(b, b.lt(b.index(0), length))) mode = Mode::Parallel;
    if (ranges.size() == 1) within_.push_back(ranges.data());
    b.loop(length, mode, [&](Op* i) { inline_block(loop->body(), {b.add(begin, i)}); });
    if (ranges.size() == 1) within_.pop_back();
  }

  std::vector<IndexRange*> within_;
  int64_t copies_ = 1;
};

}  // namespace

Function split_ranges(const Function& function, const Target& /*target*/) { return RangeSplitter(function).run(); }

}  // namespace tilery::transform
