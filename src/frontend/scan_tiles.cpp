#include "frontend/scan_tiles.h"

#include <array>

#include "ir/fold.h"

namespace tilery::frontend::scanning {
namespace {

// A team's tile: short runs of it are walked, then runs of their totals, and so on.
class Tile {
 public:
  Tile(ir::Builder& builder, const Walker& walker, Kind combiner)
      : b(builder), walker_(walker), combiner_(combiner), carry_(walker.allocate_local(1)) {
    for (int64_t length = kTile; const int64_t run : kRuns) {
      levels_.push_back(walker.allocate_local(length + length / run));
      length /= run;
    }
  }

  // Takes `count` records, which follow those of the last scan if it `continues`.
  void scan(const Values& arrays, Op* count, const Rows::At& index, Op* continues) const {
    count = fill(arrays, count, index);
    const Ops start = {b.index(0)};
    for (size_t level = 0; level < kRuns.size(); ++level) {
      const Values& own = levels_[level];
      Op* runs = b.ceil_div(count, kRuns[level]);
      share_out(runs, [&](Op* run) {
        b.when(level == 0 ? b.both(continues, b.eq(run, start[0])) : b.boolean(false), [&] {
          walker_.store(own, start, walker_.combine(walker_.load(carry_, start), walker_.load(own, start)));
        });
        Op* first = b.mul(run, kRuns[level]);
        const Ops total = walker_.walk(own, own, b.min(b.index(kRuns[level]), b.sub(count, first)),
                                       [&](Op* k) { return Ops{b.add(b.add(first, run), k)}; });
        level + 1 < kRuns.size() ? walker_.store(levels_[level + 1], place(level + 1, run), total)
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

  void share_out(Op* runs, const std::function<void(Op*)>& walk_run) const {
    walk_run(b.begin(Kind::For, {}, {runs}, {.flags = ir::kForTeam, .count = 1, .mode = ir::Mode::Parallel})
                 ->body()
                 .args[0]);
    b.end();
  }

  // Returns the number of records in the tile. Where rows are long, identities fill it up, so that all its loops have
  // constant extents and unroll.
  Op* fill(const Values& arrays, Op* count, const Rows::At& index) const {
    const bool can_pad = combiner_ != Kind::None;
    Op* is_long = by_target(b, b.boolean(false), b.le(b.index(2 * kTile), walker_.rows.length));
    Op* filled = can_pad ? b.select(is_long, b.index(kTile), count) : count;
    in_parallel(b, {filled}, Lanes::Pay, [&](const Ops& i) {
      Ops record = walker_.load(arrays, index(can_pad ? b.min(i[0], b.add(count, -1)) : i[0]));
      if (can_pad)
        record[0] = b.select(b.lt(i[0], count), record[0], b.constant(ir::identity(combiner_, record[0]->dtype())));
      walker_.store(levels_[0], place(0, i[0]), record);
    });
    return filled;
  }

  // A gap after each run puts their starts in different banks.
  Ops place(size_t level, Op* i) const { return {b.add(i, b.floor_div(i, kRuns[level]))}; }

  ir::Builder& b;
  const Walker& walker_;
  Kind combiner_;
  Values carry_;
  std::vector<Values> levels_;
};

// Rows are cut into spans of whole tiles, and a team takes each span.
class Spans {
 public:
  Spans(ir::Builder& builder, const Walker& walker, const Values& arrays, Kind combiner)
      : b(builder), walker_(walker), rows_(walker.rows), arrays_(arrays), combiner_(combiner) {
    Op* most = b.max(b.floor_div(b.index(kSpans), b.max(rows_.count, b.index(1))), b.index(1));
    length_ = b.mul(b.max(b.ceil_div(b.ceil_div(rows_.length, kTile), most), b.index(1)), kTile);
    count_ = b.ceil_div(rows_.length, length_);
    totals_ = walker.allocate(count_);
  }

  // Of all but the last of each row.
  void find_totals() const {
    rows_.each({b.add(count_, -1)}, Lanes::DoNotPay, [&](const Rows::At& at, const Ops& span) {
      walker_.store(totals_, at(span[0]),
                    combiner_ == Kind::None ? total_by_tiles(at, span[0]) : Ops{reduced(at, span[0])});
    });
  }

  void store_running_totals(const Values& results) const {
    rows_.each({count_}, Lanes::DoNotPay, [&](const Rows::At& at, const Ops& part) {
      Op* span = part[0];
      const Tile tile(b, walker_, combiner_);
      Op* follows = b.lt(b.index(0), span);
      b.when(follows, [&] { tile.scan(totals_, b.min(span, b.index(kSpans)), at, b.boolean(false)); });
      scan_span(tile, at, span, follows, [&](Op* count, const Rows::At& index) {
        in_parallel(b, {count}, Lanes::Pay,
                    [&](const Ops& i) { walker_.store(results, index(i[0]), tile.running_total(i[0])); });
      });
    });
  }

 private:
  Op* reduced(const Rows::At& at, Op* span) const {
    Op* total = b.var_holding(b.constant(ir::identity(combiner_, totals_[0].dtype)));
    // From the end, so that the scan starts on tiles that are still in the cache.
    in_order(b, b.floor_div(length_, kTile), [&](Op* n) {
      Op* first = b.sub(b.mul(b.add(span, 1), length_), b.mul(b.add(n, 1), kTile));
      b.loop(b.index(kTile), ir::Mode::Parallel,
             [&](Op* i) { b.update(combiner_, total, walker_.load(arrays_, at(b.add(first, i)))[0]); });
    });
    return b.load(total);
  }

  Ops total_by_tiles(const Rows::At& at, Op* span) const {
    const Tile tile(b, walker_, combiner_);
    scan_span(tile, at, span, b.boolean(false), [](Op*, const Rows::At&) {});
    return tile.total();
  }

  // After each tile's scan, `use` is given its length and its elements' indices.
  void scan_span(const Tile& tile, const Rows::At& at, Op* span, Op* follows,
                 const std::function<void(Op*, const Rows::At&)>& use) const {
    Op* start = b.mul(span, length_);
    in_order(b, b.ceil_div(b.min(length_, b.sub(rows_.length, start)), kTile), [&](Op* n) {
      Op* first = b.add(start, b.mul(n, kTile));
      Op* count = b.min(b.index(kTile), b.sub(rows_.length, first));
      const Rows::At index = [&](Op* i) { return at(b.add(first, i)); };
      tile.scan(arrays_, count, index, b.either(follows, b.lt(b.index(0), n)));
      use(count, index);
    });
  }

  ir::Builder& b;
  const Walker& walker_;
  const Rows& rows_;
  const Values& arrays_;
  Kind combiner_;
  Op* length_;
  Op* count_;
  Values totals_;
};

}  // namespace

void scan_by_tiles(ir::Builder& b, const Walker& walker, const Values& arrays, const Values& totals, Kind combiner) {
  const Spans spans(b, walker, arrays, combiner);
  spans.find_totals();
  spans.store_running_totals(totals);
}

}  // namespace tilery::frontend::scanning
