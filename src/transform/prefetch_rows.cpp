#include <algorithm>
#include <unordered_map>

#include "analysis/varying.h"
#include "ir/choices.h"
#include "transform/lane_choice.h"
#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

constexpr int64_t kLongRow = 4096;       // Loops known to be shorter are the tails of tiles.
constexpr int64_t kScatteredAhead = 16;  // Rows, which are too short for one to cover the latency of memory.

// The passes that take most of a row's time: those with maths functions, if any has.
Ops busy_passes(const Ops& passes) {
  Ops busy;
  std::ranges::copy_if(passes, std::back_inserter(busy),
                       [](const Op* pass) { return any_has(pass->body(), kCallsLibrary); });
  return busy.empty() ? passes : busy;
}

class RowPrefetcher : public Rewriter {
 public:
  RowPrefetcher(const Function& function, const Target& target) : Rewriter(function), target_(target) {}

 private:
  struct Stream {
    const Op* load;
    Op* ahead;       // From what the load reads to the start of this pass's share of the next row.
    int64_t passes;  // That share the fetching.
    bool is_short;
  };

  Op* rewrite(Op* old) override {
    if (old->is(Kind::For)) plan(old);
    const auto streams = streams_.find(old);
    if (streams == streams_.end()) return copy(old);
    // A short row's end is usually in a line of its own.
    for (const Stream& stream : streams->second) {
      if (!stream.is_short) continue;
      start_block(old->body(), {b.add(map(old->operands[0]), -1)});
      b.make(Kind::Prefetch, {}, {map(array_of(stream.load)), b.add(map(offset_of(stream.load)), stream.ahead)},
             {.count = 1});
    }
    b.loop(map(old->operands[0]), old->attrs.mode, [&](Op* i) {
      for (const auto& [load, ahead, passes, is_short] : streams->second) {
        start_block(*load->parent, {i});
        b.make(Kind::Prefetch, {}, {map(array_of(load)), b.add(map(offset_of(load)), ahead)}, {.count = passes});
      }
      inline_block(old->body(), {i});
    });
    return nullptr;
  }

  void plan(const Op* rows) {
    if (is_parallel_loop(rows) && wants_lanes(rows, kSmallExtent)) return;
    const Ops loops = row_loops(old_function, rows);
    if (loops.size() > 1) {
      if (!stays_in_cache(loops[0])) fetch(rows, loops[0], busy_passes(loops));
      return;
    }
    // The hardware's prefetcher starts afresh in each row of a triangle, and in each that lies far from the last.
    for (Op* op : rows->body().ops) {
      const auto straight = [](const Op* inner) { return inner->regions.empty(); };
      if (!is_parallel_loop(op) || !std::ranges::all_of(op->body().ops, straight)) continue;
      if (depends_on(op->operands[0], rows->body().args[0])) {
        if (op->operands[0]->range.high > kLongRow) fetch(rows, op, {op});
      } else if (reads_scattered_rows(rows, op)) {
        fetch(rows, op, {op}, true);
      }
    }
  }

  // Whether all that a loop reads, over the loops around it, is so little that fetching it would only cost issue slots.
  bool stays_in_cache(const Op* reader) {
    Op* bytes = b.index(widest_element(reader));
    for (const Op* loop = reader; loop; loop = loop->parent->owner) {
      if (!loop->is(Kind::For) || !loop->operands[0]->invariant()) return false;
      bytes = b.mul(bytes, map(loop->operands[0]));
    }
    return holds(b, b.le(bytes, b.index(target_.l2_bytes / 2)));
  }

  // Whether a loop reads short rows of an argument, with gaps between them, over more memory than the cache keeps.
  bool reads_scattered_rows(const Op* rows, const Op* reader) {
    if (!reader->operands[0]->invariant() || !rows->operands[0]->invariant() || is_small(reader->operands[0]))
      return false;
    const analysis::Varying varying(reader);
    return std::ranges::any_of(reader->body().ops, [&](const Op* op) {
      if (!op->is(Kind::Load) || !array_of(op)->is(Kind::Param) || varying.stride(offset_of(op)) != 1) return false;
      Op* stride = stride_along(*this, offset_of(op), rows->body().args[0]);
      if (!stride) return false;
      Op* apart = b.mul(stride, bytes_of(op->dtype()));
      Op* length = b.mul(map(reader->operands[0]), bytes_of(op->dtype()));
      return holds(b, b.both(b.both(b.le(length, b.index(kPageBytes)), b.le(b.mul(length, 2), apart)),
                             b.lt(b.index(target_.l3_bytes / 2), b.mul(apart, map(rows->operands[0])))));
    });
  }

  // Has each pass fetch an equal share of what `reader` will read in the next row.
  void fetch(const Op* rows, const Op* reader, const Ops& passes, bool is_short = false) {
    const analysis::Varying varying(reader);
    std::optional<int64_t> rows_ahead;
    for (const Op* op : reader->body().ops) {
      if (!op->is(Kind::Load) || !is_memory_access(op) || inside(array_of(op), rows->body()) ||
          varying.stride(offset_of(op)) != 1)
        continue;
      const auto computed_outside = [&](const Linear::Term& term) {
        return term.atom->is(Kind::None) || term.atom->parent != op->parent;
      };
      Op* stride = stride_along(*this, offset_of(op), rows->body().args[0]);
      if (stride && !is_constant(stride, 0) &&
          std::ranges::all_of(linear_form(offset_of(op)).terms, computed_outside)) {
        if (!rows_ahead) {
          rows_ahead = choose(b, reader, "prefetch_rows", is_short ? kScatteredAhead : 1, {0, 1, 2, 4, 8, 16},
                              "memory would be idle between rows", Rounding::Same);
        }
        if (*rows_ahead == 0) return;
        const int64_t count = std::ssize(passes);
        for (int64_t pass = 0; pass < count; ++pass) {
          Op* share = pass == 0 ? b.index(0) : b.floor_div(b.mul(map(reader->operands[0]), pass), count);
          streams_[passes[pass]].push_back({op, b.add(b.mul(stride, *rows_ahead), share), count, is_short});
        }
      }
    }
  }

  const Target& target_;
  std::unordered_map<const Op*, std::vector<Stream>> streams_;  // By the loop that fetches them.
};

}  // namespace

Function prefetch_rows(const Function& function, const Target& target) { return RowPrefetcher(function, target).run(); }

}  // namespace tilery::transform
