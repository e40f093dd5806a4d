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

constexpr int64_t kLongRow = 4096;  // Loops known to be shorter are the tails of tiles.

// The passes that take most of a row's time: those with maths functions, if any has.
Ops busy_passes(const Ops& passes) {
  Ops busy;
  std::ranges::copy_if(passes, std::back_inserter(busy), [](const Op* pass) {
    return any_op(pass->body(), [](const Op* op) { return op->has(kCallsLibrary); });
  });
  return busy.empty() ? passes : busy;
}

class RowPrefetcher : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  struct Stream {
    const Op* load;
    Op* ahead;       // From what the load reads to the start of this pass's share of the next row.
    int64_t passes;  // That share the fetching.
  };

  Op* rewrite(Op* old) override {
    if (old->is(Kind::For)) plan(old);
    const auto streams = streams_.find(old);
    if (streams == streams_.end()) return copy(old);
    b.loop(map(old->operands[0]), old->attrs.mode, [&](Op* i) {
      for (const auto& [load, ahead, passes] : streams->second) {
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
    if (loops.size() > 1) return fetch(rows, loops[0], busy_passes(loops));
    // The hardware's prefetcher starts afresh in each row of a triangle.
    for (Op* op : rows->body().ops) {
      const auto straight = [](const Op* inner) { return inner->regions.empty(); };
      if (is_parallel_loop(op) && depends_on(op->operands[0], rows->body().args[0]) &&
          op->operands[0]->range.high > kLongRow && std::ranges::all_of(op->body().ops, straight)) {
        fetch(rows, op, {op});
      }
    }
  }

  // Has each pass fetch an equal share of what `reader` will read in the next row.
  void fetch(const Op* rows, const Op* reader, const Ops& passes) {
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
          rows_ahead =
              choose(b, reader, "prefetch_rows", 1, {0, 2}, "memory would be idle between rows", Rounding::Same);
        }
        if (*rows_ahead == 0) return;
        const int64_t count = std::ssize(passes);
        for (int64_t pass = 0; pass < count; ++pass) {
          Op* share = pass == 0 ? b.index(0) : b.floor_div(b.mul(map(reader->operands[0]), pass), count);
          streams_[passes[pass]].push_back({op, b.add(b.mul(stride, *rows_ahead), share), count});
        }
      }
    }
  }

  std::unordered_map<const Op*, std::vector<Stream>> streams_;  // By the loop that fetches them.
};

}  // namespace

Function prefetch_rows(const Function& function, const Target& /*target*/) { return RowPrefetcher(function).run(); }

}  // namespace tilery::transform
