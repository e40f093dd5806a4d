#include <algorithm>
#include <unordered_map>

#include "analysis/varying.h"
#include "transform/lane_choice.h"
#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

int64_t cost_of(const Op* loop) {
  int64_t cost = 0;
  for (const Op* op : loop->body().ops) cost += info(op->kind).cost;
  return cost;
}

class RowPrefetcher : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  struct Stream {
    const Op* load;
    Op* row_stride;
  };

  Op* rewrite(Op* old) override {
    if (is_parallel_loop(old)) plan(old);
    const auto streams = streams_.find(old);
    if (streams == streams_.end()) return copy(old);
    b.loop(map(old->operands[0]), old->attrs.mode, [&](Op* i) {
      for (const auto& [load, row_stride] : streams->second) {
        start_block(*load->parent, {i});
        b.make(Kind::Prefetch, {}, {map(array_of(load)), b.add(map(offset_of(load)), row_stride)});
      }
      inline_block(old->body(), {i});
    });
    return nullptr;
  }

  void plan(const Op* rows) {
    const Ops loops = row_loops(old_function, rows);
    if (loops.size() < 2 || wants_lanes(rows, kSmallExtent)) return;
    const Op* busiest = *std::ranges::max_element(loops.begin() + 1, loops.end(), {}, cost_of);
    const analysis::Varying varying(loops[0]);
    for (const Op* op : loops[0]->body().ops) {
      if (!op->is(Kind::Load) || !is_memory_access(op) || inside(array_of(op), rows->body()) ||
          varying.stride(offset_of(op)) != 1)
        continue;
      const auto computed_outside = [&](const Linear::Term& term) {
        return term.atom->is(Kind::None) || term.atom->parent != op->parent;
      };
      Op* stride = stride_along(*this, offset_of(op), rows->body().args[0]);
      if (stride && !is_constant(stride, 0) &&
          std::ranges::all_of(linear_form(offset_of(op)).terms, computed_outside)) {
        streams_[busiest].push_back({op, stride});
      }
    }
  }

  std::unordered_map<const Op*, std::vector<Stream>> streams_;  // By the loop that fetches them.
};

}  // namespace

Function prefetch_rows(const Function& function, const Target& /*target*/) { return RowPrefetcher(function).run(); }

}  // namespace tilery::transform
