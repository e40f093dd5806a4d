#include <algorithm>
#include <unordered_map>

#include "ir/choices.h"
#include "ir/remarks.h"
#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

constexpr int64_t kShortestSide = 32;
constexpr int64_t kRowsAhead = 4;
constexpr size_t kMostStaged = 4;

class TransposeStager : public Rewriter {
 public:
  TransposeStager(const Function& function, const Target& target) : Rewriter(function), target_(target) {}

 private:
  Op* rewrite(Op* old) override {
    if (const auto staged = staged_.find(old); staged != staged_.end())
      return b.load(staged->second.buffer, {staged->second.place});
    if (!is_parallel_loop(old) || old->flag(kScheduled) || !reached_by_host(old)) return copy(old);
    const Nest nest(old);
    const bool straight =
        std::ranges::all_of(nest.body().ops, [](const Op* op) { return op->regions.empty() && !op->has(kFails); });
    if (straight && accumulators_of(old).empty() && std::ranges::all_of(nest.extents(), &Op::invariant)) {
      for (size_t axis = nest.loops.size() - 1; axis-- > 0;) {
        if (stage_along(nest, axis)) return nullptr;
      }
    }
    return copy(old);
  }

  // Tiles the innermost loop with loop number `axis`, if some load runs along that one instead.
  bool stage_along(const Nest& nest, size_t axis) {
    Ops loads;
    for (Op* op : nest.body().ops) {
      if (!op->is(Kind::Load) || !is_memory_access(op) || loads.size() == kMostStaged) continue;
      const Op* down = stride_along(*this, offset_of(op), nest.loops[axis]->body().args[0]);
      const Op* across = stride_along(*this, offset_of(op), nest.body().args[0]);
      const auto overwrites = [&](const Op* other) {
        return other->has(kWrites) && may_alias(array_of(other), array_of(op));
      };
      // The parts of complex numbers are two apart.
      if (down && across && (is_constant(down, 1) || is_constant(down, 2)) && !across->is(Kind::Const) &&
          !any_op(nest.body(), overwrites))
        loads.push_back(op);
    }
    Ops extents = map(nest.extents());
    Op* rows = extents[axis];
    Op* columns = extents.back();
    if (loads.empty() || !holds(b, b.both(b.le(b.index(kShortestSide), rows), b.le(b.index(kShortestSide), columns))))
      return false;
    // A CPU's prefetcher needs about a kilobyte in a row to get going.
    side_ = target_.is_device() ? side_on_device(nest, rows, columns) : side_on_cpu(nest, loads, rows, columns);
    remark(b, Verdict::Tiled, nest.loops[0], "in tiles of {0} x {0}, transposed through a local array", side_);
    extents[axis] = b.ceil_div(rows, side_);
    extents.back() = b.ceil_div(columns, side_);
    b.loops(extents, Mode::Parallel, [&](const Ops& tile) {
      Op* first_row = b.mul(tile[axis], side_);
      Op* first_column = b.mul(tile.back(), side_);
      Op* own_rows = b.min(b.index(side_), b.sub(rows, first_row));
      Op* own_columns = b.min(b.index(side_), b.sub(columns, first_column));
      if (target_.is_device()) {
        first_row = b.min(first_row, b.add(rows, -side_));
        first_column = b.min(first_column, b.add(columns, -side_));
      }
      const Element at = [&](Op* row, Op* column) {
        Ops indices = tile;
        indices[axis] = b.add(first_row, row);
        indices.back() = b.add(first_column, column);
        return indices;
      };
      run_tile(nest, loads, at, own_rows, own_columns);
    });
    return true;
  }

  int64_t side_on_device(const Nest& nest, Op* rows, Op* columns) {
    if (!holds(b, b.le(b.index(2 * kShortestSide), b.min(rows, columns)))) return kShortestSide;
    return choose(b, nest.loops[0], "transpose_side", 2 * kShortestSide, {kShortestSide},
                  "each thread has many loads in flight");
  }

  // The prefetcher needs a kilobyte in a row to get going. Large arrays have enough tiles to afford two.
  int64_t side_on_cpu(const Nest& nest, const Ops& loads, Op* rows, Op* columns) {
    const int64_t bytes = std::max(4, bytes_of(loads[0]->dtype()));
    int64_t side = 1024 / bytes;
    if (holds(b, b.le(b.product(map(nest.extents())), b.index(target_.l2_bytes / bytes)))) {
      return choose(b, nest.loops[0], "transpose_side", side / 4, {side / 8, side / 2, side},
                    "the arrays are in the cache, and small tiles leave some for every thread");
    }
    Op* shorter = b.min(rows, columns);
    if (4 * side * 1024 * std::ssize(loads) <= target_.l2_bytes && holds(b, b.le(b.index(8 * side), shorter)))
      side *= 2;
    return choose(b, nest.loops[0], "transpose_side", side, {side / 4, side / 2, 2 * side},
                  "long rows suit the prefetcher, and a tile fits a core's cache");
  }

  using Element = std::function<Ops(Op* row, Op* column)>;  // The nest's indices for a place in the tile.

  // Of the tile, so many `rows` and `columns` are its own: the first ones on a CPU, and the last on a device.
  void run_tile(const Nest& nest, const Ops& loads, const Element& at, Op* rows, Op* columns) {
    // The padding keeps a column's elements in different banks on a device, and in different cache sets on a CPU.
    const int64_t pitch = side_ + (target_.is_device() ? 1 : kSmallExtent);
    const auto buffers_of = [&](int64_t size) {
      Ops buffers;
      for (const Op* load : loads) buffers.push_back(b.alloc(load->dtype(), {b.index(size)}));
      return buffers;
    };
    const Ops tiles = buffers_of(side_ * pitch);
    const auto load_all = [&](Op* row, Op* column) {
      const Ops indices = at(row, target_.is_device() ? column : b.min(column, b.add(columns, -1)));
      nest.enter(*this, indices);
      start_block(nest.body(), {indices.back()});
      for (Op* op : nest.body().ops) {
        if (op->is(Kind::Load)) emit(op);
      }
    };
    const auto stage = [&](Op* row, Op* column, const Ops& buffers, Op* place) {
      load_all(row, column);
      for (size_t i = 0; i < loads.size(); ++i) b.store(buffers[i], map(loads[i]), {place});
    };
    const auto place = [&](Op* row, Op* column) { return b.add(b.mul(row, pitch), column); };
    const auto consume = [&](Op* row, Op* column) {
      for (size_t i = 0; i < loads.size(); ++i) staged_[loads[i]] = {tiles[i], place(row, column)};
      nest.run(*this, at(row, column));
      staged_.clear();
    };
    if (target_.is_device()) {
      // A ragged tile was moved back over its neighbour, so loads need no branch, and all of a thread's are in flight
      // together. Those that run along the rows wait in its registers.
      const Ops others = early_loads(nest, loads);
      Ops held;
      for (const Op* load : others) held.push_back(b.alloc(load->dtype(), {b.index(side_ * side_)}));
      const auto each = [&](const std::function<void(Op*, Op*, Op*)>& visit) {
        b.loop(b.index(side_ * side_), Mode::Parallel,
               [&](Op* n) { visit(n, b.floor_div(n, side_), b.mod(n, side_)); });
      };
      each([&](Op* n, Op* outer, Op* inner) {
        stage(inner, outer, tiles, place(inner, outer));
        load_all(outer, inner);
        for (size_t i = 0; i < others.size(); ++i) b.store(held[i], map(others[i]), {n});
      });
      return each([&](Op* n, Op* row, Op* column) {
        for (size_t i = 0; i < others.size(); ++i) staged_[others[i]] = {held[i], n};
        const auto owns = [&](Op* i, Op* count) { return b.le(b.assume(b.sub(b.index(side_), count), {0, side_}), i); };
        b.when(b.both(owns(row, rows), owns(column, columns)), [&] { consume(row, column); });
      });
    }
    // A vector's worth of columns is stored as the fields of a record, which the vectoriser transposes in registers.
    const int64_t fields = std::min<int64_t>(kSmallExtent, target_.vector_bytes / bytes_of(loads[0]->dtype()));
    const Ops records = buffers_of(side_ * fields);
    b.loop(b.ceil_div(columns, fields), Mode::Serial, [&](Op* group) {
      Op* first = b.mul(group, fields);
      b.loop(rows, Mode::Parallel, [&](Op* row) {
        for (int64_t field = 0; field < fields; ++field) {
          prefetch(nest, loads, at(row, b.add(first, field + fields)));
          stage(row, b.add(first, field), records, b.add(b.mul(row, fields), field));
        }
      });
      b.loop(rows, Mode::Serial, [&](Op* row) {
        b.loop(b.index(fields), Mode::Parallel, [&](Op* field) {
          for (size_t i = 0; i < loads.size(); ++i) {
            b.store(tiles[i], b.load(records[i], {b.add(b.mul(row, fields), field)}),
                    {place(row, b.add(first, field))});
          }
        });
      });
    });
    Ops others;
    std::ranges::copy_if(nest.body().ops, std::back_inserter(others), [&](Op* op) {
      return op->is(Kind::Load) && is_memory_access(op) && std::ranges::count(loads, op) == 0 &&
             std::ranges::all_of(nest.loops, [&](const Op* loop) {
               const Op* stride = stride_along(*this, offset_of(op), loop->body().args[0]);
               return stride && !is_constant(stride, 0);
             });
    });
    b.loop(rows, Mode::Serial, [&](Op* row) {
      b.loop(columns, Mode::Parallel, [&](Op* column) {
        prefetch(nest, others, at(b.add(row, kRowsAhead), column));
        consume(row, column);
      });
    });
  }

  // The first few that are not staged, move along the rows and precede every write.
  static Ops early_loads(const Nest& nest, const Ops& staged) {
    Ops loads;
    for (Op* op : nest.body().ops) {
      if (op->has(kWrites) || loads.size() + staged.size() == kMostStaged) break;
      if (op->is(Kind::Load) && is_memory_access(op) && std::ranges::count(staged, op) == 0 &&
          depends_on(op, nest.body().args[0]))
        loads.push_back(op);
    }
    return loads;
  }

  // The indices may be out of range, so only offsets that need no load are copied.
  void prefetch(const Nest& nest, const Ops& loads, const Ops& indices) {
    for (size_t level = 0; level < indices.size(); ++level) start_block(nest.loops[level]->body(), {indices[level]});
    for (const Op* load : loads) {
      if (is_counted(offset_of(load)))
        b.make(Kind::Prefetch, {}, {map(array_of(load)), map(offset_of(load))}, {.count = 1});
    }
  }

  const Target& target_;
  struct Staged {
    Op* buffer;
    Op* place;
  };
  std::unordered_map<const Op*, Staged> staged_;  // By load.
  int64_t side_ = 0;
};

}  // namespace

Function stage_transposes(const Function& function, const Target& target) {
  return TransposeStager(function, target).run();
}

}  // namespace tilery::transform
