#include <algorithm>
#include <memory>
#include <unordered_map>

#include "ir/choices.h"
#include "ir/remarks.h"
#include "transform/device_kernel.h"
#include "transform/lane_choice.h"
#include "transform/loops.h"
#include "transform/partial_results.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

// No choice here depends on the number of threads, so neither does the order of a sum.
constexpr int kLanes = 16;
constexpr int64_t kStraightPiece = 16384;
constexpr int64_t kPieceReadTwice = 4096;  // It stays in the first cache.
constexpr int64_t kRowsInASweep = 4;
constexpr int64_t kLongestSweep = 1024;
constexpr int64_t kElementsAhead = 4096;
constexpr int64_t kFewIterations = 8;
constexpr int64_t kLongIteration = 1 << 20;

class ReductionSplitter : public Rewriter {
 public:
  ReductionSplitter(const Function& function, const Target& target) : Rewriter(function), target_(target) {}

 private:
  Op* rewrite(Op* old) override {
    if (const std::optional<Op*> value = reducing_ ? reducing_->rewrite(old) : std::nullopt) return *value;
    if (const auto pending = combine_later_.find(old); pending != combine_later_.end()) {
      pending->second();
      return nullptr;
    }
    if (!on_host_ || !(is_parallel_loop(old) || old->is(Kind::Launch))) return copy(old);
    if (is_parallel_loop(old) && has_few_long_iterations(old)) {
      remark(b, Verdict::Sequential, old, "it has few iterations, so the loops in it get the threads");
      return copy(old, {.mode = Mode::Serial});
    }
    on_host_ = false;
    if (old->is(Kind::Launch) || !(split_whole(old) || split_columns(old))) copy(old);
    on_host_ = true;
    return nullptr;
  }

  bool has_few_long_iterations(Op* loop) {
    const Nest nest(loop);
    if (mapping_of(loop) != 0 || !can_vectorise(loop) || wants_lanes(nest.innermost(), kLanes)) return false;
    Op* iterations = b.product(map(nest.extents()));
    return holds(b, b.both(b.lt(iterations, b.index(kFewIterations)),
                           b.lt(b.index(kLongIteration), work_of(*this, nest.body(), 0))));
  }

  void reduce(PartialResults& partials, const Op* loop, Op* offset, Op* length, Op* fresh,
              const std::function<void()>& run) {
    reducing_ = &partials;
    partials.reduce(loop, offset, length, fresh, run);
    reducing_ = nullptr;
  }

  int64_t straight_piece(const Nest& nest, size_t sweeps) {
    const int64_t usual = sweeps > 1 ? kPieceReadTwice : kStraightPiece;
    if (!target_.is_device()) return usual;
    // Long pieces of a short array would leave most multiprocessors idle.
    constexpr int64_t kShortPiece = 2048;
    return holds(b, b.le(b.product(map(nest.extents())), b.index(512 * kShortPiece))) ? kShortPiece : usual;
  }

  // A loop that reduces into variables of the host's.
  bool split_whole(Op* loop) {
    if (accumulators_of(loop).empty()) return false;
    const Nest nest(loop);
    const auto partials = std::make_shared<PartialResults>(*this, old_function, loop);
    const int64_t straight = straight_piece(nest, partials->loops().size());
    const int64_t length = loop->flag(kOnGroups)                                             ? 1
                           : !any_op(nest.body(), is_loop)                                   ? straight
                           : !wants_lanes(nest.innermost(), kLanes) && !loop->flag(kOnLanes) ? 1
                           : target_.is_device()                                             ? 256
                                                                                             : 64;
    const int threads = loop->attrs.flags & (kOnThreads | kOnGroups);
    if (Op* most = most_iterations(*this, nest); threads == 0 && most && holds(b, b.le(most, b.index(length))))
      return false;
    remark(b, Verdict::Rearranged, loop, "pieces of {} are reduced apart, then combined in a fixed order", length);
    const Pieces pieces(*this, nest, length);
    partials->allocate(pieces.count());
    // The pieces take over the threads that a schedule gave the loop, and its lanes stay with each piece.
    Attributes within = loop->flag(kScheduled) ? nest.innermost()->attrs : Attributes{.mode = Mode::Parallel};
    within.flags &= ~threads;
    const Attributes across{.flags = threads | (within.flags & kScheduled), .mode = Mode::Parallel};
    Op* piece = b.begin(Kind::For, {}, {pieces.count()}, across)->body().args[0];
    for (Op* reduction : partials->loops()) {
      reduce(*partials, reduction, piece, pieces.length_of(piece), b.boolean(true),
             [&] { Pieces(*this, Nest(reduction), length).run(piece, within); });
    }
    b.end();
    for (const Op* reduction : partials->loops()) {
      combine_later_[reduction] = [this, partials, reduction, count = pieces.count()] {
        partials->combine(reduction, count, b.index(1), b.index(0));
      };
    }
    combine_later_.at(loop)();
    return true;
  }

  // The long reductions that a body starts with. What lies between them may be repeated, less its stores to memory.
  static Ops leading_reductions(const Block& body) {
    Ops reductions;
    for (Op* op : body.ops) {
      if (is_light(op) || op->is(Kind::Var)) continue;
      if (op->is(Kind::Store)) {
        const auto reads_it = [&](const Op* load) {
          return load->has(kReads) && may_alias(array_of(load), array_of(op));
        };
        if (is_memory_access(op) ? any_op(body, reads_it) : !inside(array_of(op), body)) break;
        continue;
      }
      if (!is_parallel_loop(op) || !op->operands[0]->invariant() || accumulators_of(op).empty() ||
          any_op(op->body(), writes_memory))
        break;
      reductions.push_back(op);
    }
    return reductions;
  }

  struct Banded {
    PartialResults partials;
    Op* height;
    bool by_teams;  // A band is a piece of one result's own row, and a team of a device's threads takes it.
  };

  // A nest with lanes across its results, each of which is a long reduction: bands of rows are reduced apart, which
  // gives more parallelism and reads memory in order. On a device, so are pieces of rows that outgrow its registers.
  bool split_columns(Op* loop) {
    const Nest nest(loop);
    const Ops reductions = leading_reductions(nest.body());
    if (reductions.empty() || loop->flag(kScheduled) || !accumulators_of(loop).empty() ||
        !std::ranges::all_of(nest.extents(), &Op::invariant))
      return false;
    const bool by_teams = !wants_lanes(nest.innermost(), kLanes);
    if (by_teams && !target_.is_device()) return false;
    Op* results = b.product(map(nest.extents()));
    std::vector<Banded> passes;
    for (size_t next = 0; next < reductions.size(); next += passes.back().partials.loops().size()) {
      PartialResults partials(*this, old_function, reductions[next]);
      Op* height = by_teams              ? piece_of_row(partials, results)
                   : target_.is_device() ? device_band(nest, partials, results)
                                         : cpu_band(nest, reductions[next], results);
      if (!height) break;
      const Op* last = partials.loops().back();
      if (std::ranges::count(reductions, last) == 0) break;
      passes.push_back({std::move(partials), height, by_teams});
      if (by_teams) break;
    }
    totals_.clear();
    for (Banded& pass : passes) run_bands(nest, pass, results, &pass == &passes.back());
    return !passes.empty();
  }

  void run_bands(const Nest& nest, Banded& pass, Op* results, bool is_last) {
    const Ops& reductions = pass.partials.loops();
    remark(b, Verdict::Tiled, reductions[0], "bands are reduced apart, then combined in a fixed order");
    Op* rows = map(reductions[0]->operands[0]);
    Op* bands = b.ceil_div(rows, pass.height);
    // An odd number of cache lines keeps one result's entries in different sets.
    Op* pitch = target_.is_device() ? results : b.add(b.mul(b.ceil_div(results, 2 * kLanes), 2 * kLanes), kLanes);
    pass.partials.allocate(b.mul(bands, pitch));
    // A device's threads take turns at the rows, so that together they read memory in order.
    const bool interleaved = target_.is_device() && !pass.by_teams;
    const auto height_of = [&](Op* band) {
      if (is_constant(pass.height, 1)) return pass.height;
      return interleaved ? b.ceil_div(b.sub(rows, band), b.max(bands, b.index(1)))
                         : b.min(pass.height, b.sub(rows, b.mul(band, pass.height)));
    };
    const Step step = [&](const Op* reduction, const Ops& indices, Op* band, Op* fresh,
                          const std::function<void()>& run) {
      copy_result(nest, indices, {reductions[0]}, false, [&](const Op*, Op* result) {
        reduce(pass.partials, reduction, b.add(b.mul(band, pitch), result), terms_in(reduction, height_of(band)), fresh,
               run);
      });
    };
    const auto run_band = [&](const Ops& indices, Op* band) {
      const auto row = [&](Op* n) {
        return interleaved ? b.add(band, b.mul(n, bands)) : b.add(b.mul(band, pass.height), n);
      };
      copy_result(nest, indices, {reductions[0]}, false, [&](const Op*, Op* result) {
        Op* entry = b.add(b.mul(band, pitch), result);
        if (pass.by_teams || reductions.size() == 1 || Nest(reductions[0]).loops.size() > 1) {
          reduce_in_turn(pass.partials, entry, row, height_of(band));
        } else {
          reducing_ = &pass.partials;
          pass.partials.reduce_at_once(entry, row, height_of(band));
          reducing_ = nullptr;
        }
      });
    };
    if (pass.by_teams) {
      b.loops(map(nest.extents()), Mode::Array,
              [&](const Ops& indices) { b.loop(bands, Mode::Array, [&](Op* band) { run_band(indices, band); }); });
    } else if (target_.is_device()) {
      b.loop(bands, Mode::Array, [&](Op* band) {
        b.loops(map(nest.extents()), Mode::Array, [&](const Ops& indices) { run_band(indices, band); });
      });
    } else {
      sweep_bands(nest, pass, bands, step);
    }
    std::unordered_map<const Op*, Op*> totals;
    for (const Op* reduction : is_last ? Ops{} : reductions) {
      for (const Accumulator& sum : accumulators_of(reduction)) totals[sum.var] = b.alloc(sum.var->dtype(), {results});
    }
    b.loops(map(nest.extents()), Mode::Array, [&](const Ops& indices) {
      copy_result(nest, indices, reductions, is_last, [&](const Op* reduction, Op* result) {
        pass.partials.combine(reduction, bands, pitch, result);
        for (const Accumulator& sum : is_last ? std::vector<Accumulator>{} : accumulators_of(reduction))
          b.store(totals.at(sum.var), b.load(map(sum.var)), {result});
      });
    });
    for (const Op* reduction : reductions) totals_[reduction] = totals;
  }

  Op* terms_in(const Op* reduction, Op* rows) {
    const Ops& body = reduction->body().ops;
    const auto inner = std::ranges::find_if(body, is_parallel_loop);
    // Exact for a dependent reduction, whose loops are a nest with extents from outside.
    if (inner == body.end()) return rows;
    for (Op* extent : Nest(*inner).extents())
      rows = inside(extent, reduction->body()) ? rows : b.mul(rows, map(extent));
    return rows;
  }

  void reduce_in_turn(PartialResults& partials, Op* entry, const std::function<Op*(Op*)>& row, Op* length) {
    for (const Op* reduction : partials.loops()) {
      reduce(partials, reduction, entry, terms_in(reduction, length), b.boolean(true),
             [&] { b.loop(length, Mode::Array, [&](Op* n) { inline_block(reduction->body(), {row(n)}); }); });
    }
  }

  // Adds the rows that `run` copies to one result's entry for a band.
  using Step = std::function<void(const Op* reduction, const Ops& indices, Op* band, Op* fresh,
                                  const std::function<void()>& run)>;

  // A CPU sweeps along a few rows at a time, each with a load of its own for the prefetcher to follow.
  void sweep_bands(const Nest& nest, const Banded& pass, Op* bands, const Step& step) {
    const Ops& reductions = pass.partials.loops();
    Ops extents = map(nest.extents());
    Op* columns = extents.back();
    extents.back() = b.ceil_div(columns, kLongestSweep);
    extents.push_back(bands);
    b.loops(extents, Mode::Parallel, [&](Ops indices) {
      Op* band = indices.back();
      indices.pop_back();
      Op* left = b.mul(indices.back(), kLongestSweep);
      Op* first = b.mul(band, pass.height);
      Op* height = b.min(pass.height, b.sub(map(reductions[0]->operands[0]), first));
      const auto visit = [&](const Op* reduction, Op* row) {
        Op* ahead =
            b.add(row, b.floor_div(b.index(kElementsAhead), b.min(b.max(columns, b.index(1)), b.index(kLongestSweep))));
        // Each of two passes fetches half of the next band, or memory would be idle during the second.
        if (reductions.size() > 1)
          ahead = b.add(pass.height, b.floor_div(reduction == reductions[0] ? row : b.add(row, pass.height), 2));
        prefetch(nest, reductions[0], b.add(first, ahead));
        inline_block(reduction->body(), {b.add(first, row)});
      };
      for (const Op* reduction : reductions) {
        const int64_t together = any_op(reduction->body(), is_loop) ? 1 : kRowsInASweep;
        b.loop(b.ceil_div(height, together), Mode::Serial, [&](Op* sweep) {
          b.loop(b.min(b.index(kLongestSweep), b.sub(columns, left)), Mode::Parallel, [&](Op* column) {
            indices.back() = b.add(left, column);
            step(reduction, indices, band, b.eq(sweep, b.index(0)), [&] {
              b.loop(b.index(together), Mode::Unrolled, [&](Op* i) {
                Op* row = b.add(b.mul(sweep, together), i);
                b.when(b.lt(row, height), [&] { visit(reduction, row); });
              });
            });
          });
        });
      }
    });
  }

  // Copies an iteration of a nest with something else in place of some reductions, and the totals of earlier ones in
  // theirs. Unless it is to `finish`, the copy stores nothing and stops after them.
  void copy_result(const Nest& nest, const Ops& indices, const Ops& reductions, bool finish,
                   const std::function<void(const Op* reduction, Op* result)>& instead) {
    Op* result = b.index(0);
    for (size_t axis = 0; axis < indices.size(); ++axis)
      result = b.add(b.mul(result, map(nest.extents()[axis])), indices[axis]);
    nest.enter(*this, indices);
    start_block(nest.body(), {indices.back()});
    for (Op* op : nest.body().ops) {
      const Origin origin(b, op);
      if (std::ranges::count(reductions, op) > 0) {
        instead(op, result);
      } else if (const auto totals = totals_.find(op); totals != totals_.end()) {
        for (const Accumulator& sum : accumulators_of(op))
          b.store(map(sum.var), b.load(totals->second.at(sum.var), {result}));
      } else if (!op->has(kPure) && (finish || !op->has(kWrites) || !is_memory_access(op))) {
        emit(op);
      }
      if (!finish && op == reductions.back()) break;
    }
  }

  void prefetch(const Nest& nest, const Op* reduction, Op* row) {
    for (const Op* op : reduction->body().ops) {
      const auto is_loaded = [&](const Linear::Term& term) {
        return term.atom->parent == op->parent && !is_counted(term.atom);
      };
      if (!streams_rows(op, nest, reduction) || std::ranges::any_of(linear_form(offset_of(op)).terms, is_loaded))
        continue;
      start_block(reduction->body(), {row});
      b.make(Kind::Prefetch, {}, {map(array_of(op)), map(offset_of(op))}, {.count = 1});
    }
  }

  // Whether an access reads a new element in each iteration of the nest and of the reduction, a whole row apart.
  bool streams_rows(const Op* access, const Nest& nest, const Op* reduction) {
    const auto moves = [&](const Op* loop) { return depends_on(offset_of(access), loop->body().args[0]); };
    if (!is_memory_access(access) || !std::ranges::all_of(nest.loops, moves)) return false;
    Op* stride = stride_along(*this, offset_of(access), reduction->body().args[0]);
    return stride && holds(b, b.le(map(nest.innermost()->operands[0]), b.apply(Kind::Abs, {stride})));
  }

  // The next three give a band's height, or null if there is nothing to gain. The partial results are either a small
  // share of the input, or few.

  Op* if_several(Op* height, const Op* reduction) {
    return holds(b, b.lt(b.mul(height, 2), map(reduction->operands[0]))) ? height : nullptr;
  }

  Op* cpu_band(const Nest& nest, const Op* reduction, Op* results) {
    constexpr int64_t kShortest = 32;
    constexpr int64_t kFewest = 16;
    if (!any_op(reduction->body(), [&](const Op* op) { return streams_rows(op, nest, reduction); })) return nullptr;
    const int64_t elements = choose(b, reduction, "band_elements", target_.l2_bytes / 16,
                                    {target_.l2_bytes / 64, target_.l2_bytes / 32, target_.l2_bytes / 8},
                                    "a band and the next fit a core's cache");
    Op* fitting = b.floor_div(b.index(elements), b.min(b.max(results, b.index(1)), b.index(kLongestSweep)));
    Op* share = b.floor_div(map(reduction->operands[0]), kFewest);
    Op* height = b.max(b.min(fitting, share), b.index(kShortest));
    return if_several(b.mul(b.floor_div(height, kRowsInASweep), kRowsInASweep), reduction);
  }

  // As if_several, for bands of at least so many terms. Single rows of a nest leave its inner loops to be split again.
  Op* band_of(const Op* reduction, int64_t terms, Op* least_height) {
    Op* height = b.max(b.ceil_div(b.index(terms), b.max(terms_in(reduction, b.index(1)), b.index(1))), least_height);
    if (!any_op(reduction->body(), is_loop) || !holds(b, b.eq(height, b.index(1))))
      return if_several(height, reduction);
    return holds(b, b.lt(b.index(1), map(reduction->operands[0]))) ? b.index(1) : nullptr;
  }

  Op* device_band(const Nest& nest, const PartialResults& partials, Op* results) {
    constexpr int64_t kShortest = 128;
    constexpr int64_t kOneLaunch = 1 << 20;  // Elements that teams read across the grain in the time of another.
    constexpr int64_t kTeam = 10;            // On average. The warps of a much larger one read parts of cache lines.
    const Op* reduction = partials.loops()[0];
    const bool is_alone = partials.loops().size() == 1;
    Op* rows = map(reduction->operands[0]);
    if (!holds(b, b.lt(results, b.index(threads_that_fill(target_))))) {
      // One band still saves the second sweep.
      return !is_alone && holds(b, b.lt(b.index(kShortest / 2), rows)) ? b.max(rows, b.index(1)) : nullptr;
    }
    const bool has_teams = can_interleave_teams(nest);
    if (holds(b, b.both(b.either(b.boolean(has_teams), b.le(results, b.index(few_for_threads(target_)))),
                        b.le(b.mul(results, terms_in(reduction, rows)), b.index(kOneLaunch)))))
      return nullptr;
    // A team's threads load single elements, and narrow ones would not fill the bus.
    const bool by_teams = has_teams && is_alone && !any_op(reduction->body(), [](const Op* op) {
                            return is_memory_access(op) && bytes_of(array_of(op)->dtype()) < bytes_of(DType::F32);
                          });
    const int64_t entries = by_teams ? threads_that_fill(target_) / kTeam
                                     : choose(b, reduction, "partial_results", int64_t{4096} * target_.cores,
                                              doublings(1 << 17, 1 << 22), "all of their threads then run at once");
    Op* bands = b.max(b.floor_div(b.index(entries), b.max(results, b.index(1))), b.index(1));
    return band_of(reduction, by_teams ? 2 * kShortest : is_alone ? kShortest / 2 : kShortest, b.ceil_div(rows, bands));
  }

  // Pieces pay where a row is read twice and outgrows the registers, or where rows are too few to fill the device.
  Op* piece_of_row(const PartialResults& partials, Op* results) {
    const Op* reduction = partials.loops()[0];
    const bool is_alone = partials.loops().size() == 1;
    const auto is_irregular = [](const Op* op) {
      return is_loop(op) && (!is_parallel_loop(op) || !op->operands[0]->invariant());
    };
    if (any_op(reduction->body(), is_alone ? +is_irregular : is_loop)) return nullptr;
    Op* is_long =
        b.lt(b.index(kRowElementsPerThread * target_.max_group), terms_in(reduction, map(reduction->operands[0])));
    const bool is_nest = any_op(reduction->body(), is_loop);
    Op* are_few = b.lt(results, b.index(int64_t{is_nest ? 2 : 4} * target_.cores));
    if (!holds(b, is_alone ? b.both(is_long, are_few) : is_long)) return nullptr;
    const int64_t terms = choose(b, reduction, "band_elements", is_alone ? 4096 : 1024, doublings(1024, 8192),
                                 "a piece that is read twice stays in the first cache, and needs no barrier");
    if (!is_nest) return b.index(terms);
    // A nest's steps are not unrolled, so its bands are no more than fill the device a few times.
    Op* bands = b.ceil_div(b.index(int64_t{8} * target_.cores), b.max(results, b.index(1)));
    return band_of(reduction, terms, b.ceil_div(map(reduction->operands[0]), b.max(bands, b.index(1))));
  }

  const Target& target_;
  bool on_host_ = true;
  PartialResults* reducing_ = nullptr;
  std::unordered_map<const Op*, std::function<void()>> combine_later_;        // By loop.
  std::unordered_map<const Op*, std::unordered_map<const Op*, Op*>> totals_;  // By loop and accumulator.
};

}  // namespace

Function split_reductions(const Function& function, const Target& target) {
  return ReductionSplitter(function, target).run();
}

}  // namespace tilery::transform
