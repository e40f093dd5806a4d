#include "frontend/scan_tiles.h"

#include <array>

#include "ir/fold.h"

namespace tilery::frontend::scanning {
namespace {

// A team's tile: short runs of it are walked, then runs of their totals, and so on.
class Tile {
 public:
  Tile(ir::Builder& builder, const Walker& walker) : b(builder), walker_(walker), carry_(walker.allocate_local(1)) {
    for (int64_t length = kTile; const int64_t run : kRuns) {
      levels_.push_back(walker.allocate_local(length + length / run));
      length /= run;
    }
  }

  // Takes `count` records, which follow those of the last scan if it `continues`.
  void scan(const Values& arrays, Op* count, const Rows::At& index, Op* continues) const {
    in_parallel(b, {count}, Lanes::Pay,
                [&](const Ops& i) { walker_.store(levels_[0], place(0, i[0]), walker_.load(arrays, index(i[0]))); });
    const Ops start = {b.index(0)};
    for (size_t level = 0; level < kRuns.size(); ++level) {
      const Values& own = levels_[level];
      Op* runs = b.ceil_div(count, kRuns[level]);
      in_parallel(b, {runs}, Lanes::DoNotPay, [&](const Ops& run) {
        b.when(level == 0 ? b.both(continues, b.eq(run[0], start[0])) : b.boolean(false), [&] {
          walker_.store(own, start, walker_.combine(walker_.load(carry_, start), walker_.load(own, start)));
        });
        Op* first = b.mul(run[0], kRuns[level]);
        const Ops total = walker_.walk(own, own, b.min(b.index(kRuns[level]), b.sub(count, first)),
                                       [&](Op* k) { return Ops{b.add(b.add(first, run[0]), k)}; });
        level + 1 < kRuns.size() ? walker_.store(levels_[level + 1], place(level + 1, run[0]), total)
                                 : walker_.store(carry_, start, total);
      });
      count = runs;
    }
  }

  Ops total() const { return walker_.load(carry_, {b.index(0)}); }

  Ops running_total(Op* i, size_t level = 0) const {
    Ops own = walker_.load(levels_[level], place(level, i));
    if (level + 1 == kRuns.size()) return own;
    const Ops variables = variables_holding(b, own);
    Op* run = b.floor_div(i, kRuns[level]);
    b.when(b.lt(b.index(0), run),
           [&] { assign(b, variables, walker_.combine(running_total(b.add(run, -1), level + 1), own)); });
    return values_of(b, variables);
  }

 private:
  static constexpr std::array<int64_t, 3> kRuns = {8, 16, 16};

  // A gap after each run puts their starts in different banks.
  Ops place(size_t level, Op* i) const { return {b.add(i, b.floor_div(i, kRuns[level]))}; }

  ir::Builder& b;
  const Walker& walker_;
  Values carry_;
  std::vector<Values> levels_;
};

}  // namespace

void scan_by_tiles(ir::Builder& b, const Walker& walker, const Values& arrays, const Values& totals, Kind combiner) {
  const Rows& rows = walker.rows;
  Op* most_spans = b.max(b.floor_div(b.index(kSpans), b.max(rows.count, b.index(1))), b.index(1));
  Op* span_length = b.mul(b.max(b.ceil_div(b.ceil_div(rows.length, kTile), most_spans), b.index(1)), kTile);
  Op* spans = b.ceil_div(rows.length, span_length);
  const Values span_totals = walker.allocate(spans);
  if (combiner != Kind::None) {
    rows.each({b.add(spans, -1)}, Lanes::DoNotPay, [&](const Rows::At& at, const Ops& span) {
      Op* total = b.var_holding(b.constant(ir::identity(combiner, span_totals[0].dtype)));
      b.loop(span_length, ir::Mode::Parallel, [&](Op* i) {
        b.update(combiner, total, walker.load(arrays, at(b.add(b.mul(span[0], span_length), i)))[0]);
      });
      walker.store(span_totals, at(span[0]), {b.load(total)});
    });
  }
  for (const bool is_last : {false, true}) {
    if (!is_last && combiner != Kind::None) continue;
    rows.each({is_last ? spans : b.add(spans, -1)}, Lanes::DoNotPay, [&](const Rows::At& at, Ops span) {
      if (is_last) span[0] = b.sub(b.add(spans, -1), span[0]);  // What was read last is still in the cache.
      const Tile tile(b, walker);
      Op* follows = is_last ? b.lt(b.index(0), span[0]) : b.boolean(false);
      b.when(follows, [&] { tile.scan(span_totals, b.min(span[0], b.index(kSpans)), at, b.boolean(false)); });
      Op* start = b.mul(span[0], span_length);
      in_order(b, b.ceil_div(b.min(span_length, b.sub(rows.length, start)), kTile), [&](Op* n) {
        Op* first = b.add(start, b.mul(n, kTile));
        Op* count = b.min(b.index(kTile), b.sub(rows.length, first));
        const Rows::At index = [&](Op* i) { return at(b.add(first, i)); };
        tile.scan(arrays, count, index, b.either(follows, b.lt(b.index(0), n)));
        if (!is_last) return;
        in_parallel(b, {count}, Lanes::Pay,
                    [&](const Ops& i) { walker.store(totals, index(i[0]), tile.running_total(i[0])); });
      });
      if (!is_last) walker.store(span_totals, at(span[0]), tile.total());
    });
  }
}

}  // namespace tilery::frontend::scanning
