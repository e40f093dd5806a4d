// Rows that are many enough to keep the machine busy are each walked from end to end. Otherwise a row is cut into
// blocks, and the blocks' totals are treated the same way, in place, level above level. A device does that within
// tiles of shared memory, if neighbours in a row are neighbours in memory.
#include "frontend/scans.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "frontend/arrays.h"
#include "frontend/assignment.h"
#include "frontend/dtypes.h"
#include "frontend/reshaping.h"
#include "frontend/rows.h"
#include "frontend/ufuncs.h"
#include "frontend/views.h"
#include "ir/fold.h"

namespace tilery::frontend {
namespace {

constexpr int64_t kDeviceBlockBits = 4;
constexpr int64_t kRowsThatFillADevice = 1 << 15;
constexpr int64_t kShortestBlockedOnDevice = 128;
constexpr int64_t kLongestUnrolled = 16;
constexpr int64_t kTile = 2048;
constexpr int64_t kSpans = 1024;  // Runs of tiles, for one team each.

// A CPU's blocks have 2**bits elements. It uses them for fewer than `rows` rows of at least `length` elements.
struct CpuBlocks {
  int64_t bits, rows, length;
};

Ops variables_holding(ir::Builder& b, Ops record) {
  for (Op*& field : record) field = b.var_holding(field);
  return record;
}

Ops values_of(ir::Builder& b, Ops variables) {
  for (Op*& variable : variables) variable = b.load(variable);
  return variables;
}

void assign(ir::Builder& b, const Ops& variables, const Ops& record) {
  for (size_t field = 0; field < record.size(); ++field) b.store(variables[field], record[field]);
}

class Walker {
 public:
  Walker(Emitter& e, const Values& arrays, int axis, const Combine& combine, bool regroups, CpuBlocks cpu)
      : rows(e, arrays[0], axis), bits(by_target(e.b, cpu.bits, kDeviceBlockBits)), e_(e), b(e.b), combine_(combine) {
    for (const Value& array : arrays) {
      dtypes_.push_back(array.dtype);
      regroups = regroups && (b.context().reorder || !is_float(array.dtype));
    }
    const auto few_and_long = [&](int64_t count, int64_t length) {
      return b.both(b.lt(rows.count, b.index(count)), b.le(b.index(length), rows.length));
    };
    blocked =
        by_target(b, few_and_long(cpu.rows, cpu.length), few_and_long(kRowsThatFillADevice, kShortestBlockedOnDevice));
    tiled = by_target(b, b.boolean(false),
                      b.either(b.le(b.index(kTile / 2), rows.length), few_and_long(kSpans, kShortestBlockedOnDevice)));
    if (!regroups || e.parallel_loop()) tiled = blocked = b.boolean(false);
    if (rows.side_by_side || e.in_tile_loop()) tiled = b.boolean(false);
    block = power(b.index(1));
    first_block = b.select(blocked, block, rows.length);
    first_blocks = b.select(blocked, b.ceil_div(rows.length, block), b.index(1));
  }

  // Totals of 16-bit floats stay in float32.
  Values allocate(Op* length) const {
    Values arrays;
    for (const DType dtype : dtypes_) arrays.push_back(rows.allocate(compute_type(dtype), length));
    return arrays;
  }

  Values allocate_local(int64_t length) const {
    Values arrays;
    for (const DType dtype : dtypes_) arrays.push_back(empty(e_, {b.index(length)}, compute_type(dtype)));
    return arrays;
  }

  Ops load(const Values& arrays, const Ops& index) const {
    Ops record;
    for (const Value& array : arrays) record.push_back(e_.load(array, index));
    return record;
  }

  void store(const Values& arrays, const Ops& index, const Ops& record) const {
    for (size_t k = 0; k < arrays.size(); ++k) e_.store(arrays[k], index, record[k]);
  }

  Ops combine(const Ops& left, const Ops& right) const {
    const Values results = combine_(scalars(left), scalars(right));
    if (results.size() != dtypes_.size()) {
      e_.refuse(fmt::format("the combining function must return {} value(s), one for each array, not {}",
                            dtypes_.size(), results.size()),
                ErrorKind::ValueError);
    }
    Ops record;
    for (size_t k = 0; k < results.size(); ++k) {
      if (results[k].rank() > 0) e_.refuse("the combining function must return numbers, not arrays");
      check_fits(e_, results[k], dtypes_[k]);
      record.push_back(widen(b, e_.load(results[k]), dtypes_[k]));
    }
    return record;
  }

  // Combines the records at `index(0)` to `index(count - 1)`, and stores each running total in `totals`, if any.
  Ops walk(const Values& arrays, const Values& totals, Op* count, const Rows::At& index) const {
    const Ops first = load(arrays, index(b.index(0)));
    store(totals, index(b.index(0)), first);
    const Ops variables = variables_holding(b, first);
    in_order(b, b.add(count, -1), [&](Op* k) {
      const Ops before = values_of(b, variables);
      const Ops after = combine(before, load(arrays, index(b.add(k, 1))));
      assign(b, variables, after);
      store(totals, index(b.add(k, 1)), after);
    });
    return values_of(b, variables);
  }

  // The length of a block that begins at `first`, in a row of `length`.
  Op* block_from(Op* first, Op* length) const { return b.min(block, b.sub(length, first)); }
  // The length of a block, to this power.
  Op* power(Op* level) const { return b.apply(Kind::Shl, {b.index(1), b.mul(level, bits)}); }

  Rows rows;
  Op* bits;
  Op* blocked = nullptr;
  Op* tiled = nullptr;
  Op* block = nullptr;
  Op* first_block = nullptr;  // On the lowest level, where a row that is not blocked is one block.
  Op* first_blocks = nullptr;

 private:
  Values scalars(const Ops& record) const {
    Values values;
    for (size_t k = 0; k < record.size(); ++k) values.push_back(numpy_scalar(record[k], dtypes_[k]));
    return values;
  }

  Emitter& e_;
  ir::Builder& b;
  const Combine& combine_;
  std::vector<DType> dtypes_;
};

// Each block of the lowest level holds its own running totals. Level l is made of every block**l-th element.
void carry_between_blocks(ir::Builder& b, const Walker& walker, const Values& totals) {
  const Rows& rows = walker.rows;
  const auto place = [&](Op* number, Op* step) { return b.add(b.mul(b.add(number, 1), step), -1); };
  const auto add_carries = [&](Op* step, Lanes lanes) {
    Op* length = b.floor_div(rows.length, step);
    // The last element of a block belongs to the level above, and is done.
    const Ops parts = {b.max(b.add(b.ceil_div(length, walker.block), -1), b.index(0)), b.add(walker.block, -1)};
    rows.each(parts, lanes, [&](const Rows::At& at, const Ops& part) {
      Op* first = b.mul(b.add(part[0], 1), walker.block);
      Op* number = b.add(first, part[1]);
      b.when(b.lt(number, length), [&] {
        const Ops carry = walker.load(totals, at(place(b.add(first, -1), step)));
        const Ops index = at(place(number, step));
        walker.store(totals, index, walker.combine(carry, walker.load(totals, index)));
      });
    });
  };
  Op* levels = b.floor_div(b.add(bit_length(b, rows.length), -2), walker.bits);
  in_order(b, levels, [&](Op* level) {
    Op* step = walker.power(b.add(level, 1));
    Op* length = b.floor_div(rows.length, step);
    rows.each({b.ceil_div(length, walker.block)}, Lanes::DoNotPay, [&](const Rows::At& at, const Ops& part) {
      Op* first = b.mul(part[0], walker.block);
      walker.walk(totals, totals, walker.block_from(first, length),
                  [&](Op* k) { return at(place(b.add(first, k), step)); });
    });
  });
  in_order(b, levels, [&](Op* level) { add_carries(walker.power(b.sub(levels, level)), Lanes::DoNotPay); });
  add_carries(b.index(1), Lanes::Pay);
}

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
    const Ops own = walker_.load(levels_[level], place(level, i));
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

// Two launches at any length: one finds each span's total, and in the next a span starts from those before it. A
// `combiner`, if there is one, does what the walker's function does, and takes its terms in any order.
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

Values scan_rows(Emitter& e, Values arrays, int axis, bool reverse, const Combine& combine, bool associative,
                 Kind combiner = Kind::None) {
  ir::Builder& b = e.b;
  const Walker walker(e, arrays, axis, combine, associative, {.bits = 14, .rows = 8, .length = 1 << 18});
  const Rows& rows = walker.rows;
  Values results = walker.allocate(rows.length);
  Values totals = results;
  for (size_t k = 0; reverse && k < arrays.size(); ++k) {
    arrays[k] = flip(e, arrays[k], axis);
    totals[k] = flip(e, totals[k], axis);
  }
  const bool unrolled = ir::constant_of(rows.length).value_or(kLongestUnrolled + 1) <= kLongestUnrolled;
  const auto by_rows_or_blocks = [&] {
    const Lanes lanes = rows.side_by_side || unrolled ? Lanes::Pay : Lanes::DoNotPay;
    rows.each({walker.first_blocks}, lanes, [&](const Rows::At& at, const Ops& part) {
      Op* first = b.mul(part[0], walker.first_block);
      walker.walk(arrays, totals, b.min(walker.first_block, b.sub(rows.length, first)),
                  [&](Op* k) { return at(b.add(first, k)); });
    });
    b.when(walker.blocked, [&] { carry_between_blocks(b, walker, totals); });
  };
  b.when(is_positive(e, rows.length),
         [&] { b.when(walker.tiled, [&] { scan_by_tiles(b, walker, arrays, totals, combiner); }, by_rows_or_blocks); });
  for (size_t k = 0; k < arrays.size(); ++k) results[k].dtype = arrays[k].dtype;
  return results;
}

void broadcast_records(Emitter& e, Values& arrays) {
  if (arrays.empty()) e.refuse("give an array, or a tuple of one or more", ErrorKind::ValueError);
  for (Value& array : arrays) array = as_array(e, array);
  broadcast(e, arrays);
}

// The type that a ufunc's method works in: sums and products of narrow integers are widened.
DType working_type(Emitter& e, std::string_view function, DType own, std::optional<DType> dtype) {
  if (dtype) return *dtype;
  if ((function == "add" || function == "multiply") && !is_float(own))
    return is_unsigned(own) ? DType::U64 : DType::I64;
  const Value one = numpy_scalar(e.b.integer(ir::value_type(compute_type(own)), 1), own);
  return ufunc(e, function, {one, one}).dtype;
}

Value converted(Emitter& e, const Value& value, DType dtype) {
  return value.dtype == dtype ? value : astype(e, value, dtype);
}

std::vector<int> reduced_axes(const Emitter& e, int rank, const Over& over) {
  std::vector<int> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  axes = over.axes.value_or(axes);
  for (int& axis : axes) axis = normalise_axis(e, axis, rank);
  std::ranges::sort(axes);
  if (std::ranges::adjacent_find(axes) != axes.end()) e.refuse("duplicate value in 'axis'", ErrorKind::ValueError);
  return axes;
}

}  // namespace

Values scan(Emitter& e, Values arrays, int axis, bool reverse, const Combine& combine) {
  broadcast_records(e, arrays);
  return scan_rows(e, arrays, axis, reverse, combine, true);
}

Values fold(Emitter& e, Values arrays, const Over& over, const Combine& combine) {
  ir::Builder& b = e.b;
  broadcast_records(e, arrays);
  const int rank = arrays[0].rank();
  for (Value& array : arrays) array = reduced_axes_last(e, array, over);
  // A CPU's lanes run across the blocks, which hides the latency of each one's chain.
  const Walker walker(e, arrays, -1, combine, true, {.bits = 7, .rows = 32, .length = 1 << 12});
  const Rows& rows = walker.rows;
  Op* has_elements = is_positive(e, rows.length);
  e.check(has_elements, ErrorKind::ValueError, Message("an empty axis cannot be reduced by a function of your own"));
  const Values totals = walker.allocate(walker.first_blocks);
  b.when(has_elements, [&] {
    rows.each({walker.first_blocks}, Lanes::Pay, [&](const Rows::At& at, const Ops& part) {
      Op* first = b.mul(part[0], walker.first_block);
      const Ops total = walker.walk(arrays, {}, b.min(walker.first_block, b.sub(rows.length, first)),
                                    [&](Op* k) { return at(b.add(first, k)); });
      walker.store(totals, at(part[0]), total);
    });
  });
  b.when(walker.blocked, [&] {
    in_order(b, b.ceil_div(bit_length(b, b.add(walker.first_blocks, -1)), walker.bits), [&](Op* level) {
      Op* step = walker.power(level);
      Op* length = b.ceil_div(walker.first_blocks, step);
      rows.each({b.ceil_div(length, walker.block)}, Lanes::DoNotPay, [&](const Rows::At& at, const Ops& part) {
        Op* first = b.mul(part[0], walker.block);
        const Rows::At index = [&](Op* k) { return at(b.mul(b.add(first, k), step)); };
        const Ops total = walker.walk(totals, {}, walker.block_from(first, length), index);
        walker.store(totals, index(b.index(0)), total);
      });
    });
  });
  Values results;
  for (size_t k = 0; k < arrays.size(); ++k) {
    const Value total = take(e, totals[k], rows.axis, b.index(0));
    const Value result = map_elements(e, {total}, arrays[k].dtype, [](const Ops& x) { return x[0]; });
    results.push_back(with_reduced_axes(e, result, rank, over));
  }
  return results;
}

Value running(Emitter& e, std::string_view function, const Value& value, int axis, std::optional<DType> dtype) {
  constexpr std::string_view kAssociative[] = {
      "add",         "multiply",   "minimum",     "maximum",     "fmin",       "fmax",        "logaddexp",
      "bitwise_and", "bitwise_or", "bitwise_xor", "logical_and", "logical_or", "logical_xor", "hypot",
  };
  if (value.rank() == 0) e.refuse("cannot accumulate on a scalar", ErrorKind::TypeError);
  const Value terms = converted(e, value, working_type(e, function, value.dtype, dtype));
  const Combine combine = [&](const Values& left, const Values& right) {
    return Values{ufunc(e, function, {left[0], right[0]})};
  };
  const bool is_associative = std::ranges::count(kAssociative, function) > 0;
  const std::optional<Accumulation> how =
      is_associative && !is_complex(terms.dtype) ? accumulation(e, function, terms, terms) : std::nullopt;
  return scan_rows(e, {terms}, axis, false, combine, is_associative, how ? how->combiner : Kind::None)[0];
}

Value reduce_at(Emitter& e, std::string_view function, const Value& value, const Value& starts, int axis,
                std::optional<DType> dtype) {
  ir::Builder& b = e.b;
  axis = normalise_axis(e, axis, value.rank());
  if (starts.rank() != 1 || is_float(starts.dtype))
    e.refuse("the indices of reduceat must be integers with one axis", ErrorKind::TypeError);
  const Value terms = converted(e, value, working_type(e, function, value.dtype, dtype));
  const std::string_view on_bits = function == "logical_and"   ? "bitwise_and"
                                   : function == "logical_or"  ? "bitwise_or"
                                   : function == "logical_xor" ? "bitwise_xor"
                                                               : function;
  const std::optional<Accumulation> how = accumulation(e, on_bits, terms, terms);
  if (!how || how->negated)
    e.refuse(fmt::format("np.{}.reduceat is not supported in a kernel; loop over the segments", function));
  Op* length = terms.axes[axis].extent;
  Op* last = b.add(starts.axes[0].extent, -1);
  const auto start = [&](Op* segment) {
    Op* given = b.cast(e.load(starts, {segment}), DType::Index);
    Message message("index ");
    message << given << " out-of-bounds in " << function << ".reduceat [0, " << length << ")";
    Ops operands = {given, length};
    operands.insert(operands.end(), message.details.begin(), message.details.end());
    return b.make(Kind::Subscript, given->type, operands, {.error = ErrorKind::IndexError, .text = message.text});
  };
  Ops shape = terms.shape();
  shape[axis] = starts.axes[0].extent;
  return e.generate(terms.dtype, shape, [&](const Ops& index) {
    Op* first = start(index[axis]);
    Op* stop = b.select(b.eq(index[axis], last), length, start(b.min(b.add(index[axis], 1), last)));
    const ir::Type type = ir::value_type(compute_type(terms.dtype));
    return e.over(Kind::Reduce, type, {b.max(b.sub(stop, first), b.index(1))}, {.combiner = how->combiner},
                  [&](const Ops& k) {
                    Ops at = index;
                    at[axis] = b.add(first, k[0]);
                    return e.load(terms, at);
                  });
  });
}

Value reduced_axes_last(Emitter& e, const Value& value, const Over& over) {
  const std::vector<int> reduced = reduced_axes(e, value.rank(), over);
  std::vector<int> order;
  Ops shape;
  Op* length = e.b.index(1);
  for (int axis = 0; axis < value.rank(); ++axis) {
    Op* extent = value.axes[axis].extent;
    if (std::ranges::count(reduced, axis) > 0) {
      length = e.b.mul(length, extent);
    } else {
      order.push_back(axis);
      shape.push_back(extent);
    }
  }
  order.insert(order.end(), reduced.begin(), reduced.end());
  shape.push_back(length);
  const Value moved = transpose(e, as_array(e, value), order);
  return reduced.size() == 1 ? moved : reshape_to(e, moved, shape);
}

Value with_reduced_axes(Emitter& e, Value result, int rank, const Over& over) {
  const std::vector<int> reduced = reduced_axes(e, rank, over);
  for (auto axis = reduced.rbegin(); over.keepdims && axis != reduced.rend(); ++axis)
    result = expand_dims(e, result, *axis - rank);
  return result;
}

}  // namespace tilery::frontend
