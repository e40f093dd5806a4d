// Elements become unsigned keys in the same order. Short rows then go through a network in registers. Longer ones go to
// the runtime's vectorised quicksort on a CPU, and on a device are merged in passes, a few results to a thread.
#include "frontend/sorting.h"

#include <algorithm>
#include <cmath>

#include "frontend/arrays.h"
#include "frontend/dtypes.h"
#include "frontend/rows.h"
#include "frontend/views.h"

namespace tilery::frontend {
namespace {

constexpr int64_t kLongestNetwork = 32;
constexpr int64_t kRunPerThread = 8;

// What is sorted: a key, perhaps with its position in the low bits or as a second field.
using Record = Ops;

class Records {
 public:
  Records(Emitter& e, const Value& value, const Rows& rows, bool indices)
      : e_(e),
        b(e.b),
        value_(value),
        indices_(indices),
        key_(bytes_of(value.dtype) > 4 ? DType::U64 : DType::U32),
        packed_(indices && key_ == DType::U32 && counter_for(rows.length) == DType::I32),
        types{indices ? DType::U64 : key_} {
    if (indices && !packed_) types.push_back(counter_for(rows.length));
  }

  DType result_type() const { return indices_ ? DType::I64 : value_.dtype; }

  Record read(const Ops& index, Op* position) const {
    Op* key = b.cast(key_of(e_.load(value_, index)), types[0]);
    if (packed_) return {b.either(b.apply(Kind::Shl, {key, b.integer(key->type, 32)}), b.cast(position, DType::U64))};
    return indices_ ? Record{key, b.cast(position, types[1])} : Record{key};
  }

  // Comes after every real record.
  Record padding() const {
    Record record = {b.integer(ir::value_type(types[0]), -1)};
    if (types.size() > 1)
      record.push_back(b.integer(ir::value_type(types[1]), types[1] == DType::I32 ? INT32_MAX : INT64_MAX));
    return record;
  }

  Op* result(const Record& record) const {
    if (packed_) return b.cast(record[0], DType::U32);
    return indices_ ? record.back() : element_of(record[0]);
  }

  Op* precedes(const Record& x, const Record& y) const {
    Op* less = b.lt(x[0], y[0]);
    return x.size() == 1 ? less : b.either(less, b.both(b.eq(x[0], y[0]), b.lt(x[1], y[1])));
  }

  Record choose(Op* condition, Record x, const Record& y) const {
    for (size_t k = 0; k < x.size(); ++k) x[k] = b.select(condition, x[k], y[k]);
    return x;
  }

  // Batcher's odd-even merges.
  void run_network(std::vector<Record>& row) const {
    const size_t n = row.size();
    for (size_t run = 1; run < n; run *= 2) {
      for (size_t gap = run; gap > 0; gap /= 2) {
        for (size_t i = gap % run; i + gap < n; ++i) {
          const bool leads = (i - gap % run) % (2 * gap) < gap;
          if (leads && i / (2 * run) == (i + gap) / (2 * run)) put_in_order(row[i], row[i + gap]);
        }
      }
    }
  }

 private:
  void put_in_order(Record& x, Record& y) const {
    const Record first = x;
    if (x.size() == 1) {
      x = {b.min(first[0], y[0])};
      y = {b.max(first[0], y[0])};
      return;
    }
    Op* crossed = precedes(y, x);
    x = choose(crossed, y, first);
    y = choose(crossed, first, y);
  }

  Op* number(int64_t value) const { return b.integer(ir::value_type(key_), value); }
  Op* top_bit() const { return number(key_ == DType::U64 ? INT64_MIN : INT32_MIN); }
  // All ones if the top bit is set, and otherwise only that bit.
  Op* flips_for(Op* bits) const { return b.select(b.le(top_bit(), bits), number(-1), top_bit()); }

  Op* key_of(Op* element) const {
    if (!is_float(value_.dtype)) {
      Op* bits = b.cast(element, key_);
      return is_signed(value_.dtype) ? b.apply(Kind::Xor, {bits, top_bit()}) : bits;
    }
    // The two zeros tie.
    Op* bits = b.bitcast(
        indices_ ? b.select(b.eq(element, b.real(element->type, 0)), b.real(element->type, 0), element) : element,
        key_);
    return b.select(b.ne(element, element),
                    b.apply(Kind::Xor, {b.bitcast(b.real(element->type, NAN), key_), top_bit()}),
                    b.apply(Kind::Xor, {bits, flips_for(bits)}));
  }

  Op* element_of(Op* key) const {
    const DType dtype = compute_type(value_.dtype);
    if (is_float(dtype)) return b.bitcast(b.apply(Kind::Xor, {key, flips_for(b.invert(key))}), dtype);
    return b.cast(is_signed(dtype) ? b.apply(Kind::Xor, {key, top_bit()}) : key, dtype);
  }

  Emitter& e_;
  ir::Builder& b;
  const Value& value_;
  bool indices_;
  DType key_;
  bool packed_;

 public:
  std::vector<DType> types;
};

void sort_in_registers(Emitter& e, const Rows& rows, const Records& records, const Value& out, int64_t length) {
  ir::Builder& b = e.b;
  rows.each({}, Lanes::Pay, [&](const Rows::At& at, const Ops&) {
    std::vector<Record> row;
    for (int64_t k = 0; k < length; ++k) row.push_back(records.read(at(b.index(k)), b.index(k)));
    records.run_network(row);
    for (int64_t k = 0; k < length; ++k) e.store(out, at(b.index(k)), records.result(row[k]));
  });
}

void sort_by_runtime(Emitter& e, const Rows& rows, const Records& records, const Value& out, Op* first, Op* last) {
  ir::Builder& b = e.b;
  // The runtime finds the positions of keys that leave no room for them.
  const bool finds_positions = records.types.size() > 1;
  rows.each({}, Lanes::DoNotPay, [&](const Rows::At& at, const Ops&) {
    Op* keys = b.alloc(records.types[0], {rows.length});
    b.loop(rows.length, ir::Mode::Parallel, [&](Op* k) { b.store(keys, records.read(at(k), k)[0], {k}); });
    b.make(Kind::Sort, {}, {keys, rows.length, first, last}, {.count = finds_positions ? 1 : 0});
    b.loop(rows.length, ir::Mode::Parallel, [&](Op* k) { e.store(out, at(k), records.result({b.load(keys, {k})})); });
  });
}

// Rows are padded to whole runs. Each pass reads one half of the buffers and writes the other.
class Merger {
 public:
  Merger(Emitter& e, const Rows& rows, const Records& records)
      : e_(e),
        b(e.b),
        rows_(rows),
        records_(records),
        runs_(b.ceil_div(rows.length, kRunPerThread)),
        padded_(b.mul(runs_, kRunPerThread)) {
    // A merge looks one record past its end.
    Op* size = b.add(b.mul(b.mul(rows.count, padded_), 2), 1);
    for (const DType dtype : records.types) buffers_.push_back(b.alloc(dtype, {size}));
  }

  void run(const Value& out) const {
    sort_runs();
    Op* passes = bit_length(b, b.add(runs_, -1));
    in_order(b, passes, [&](Op* pass) {
      in_parallel(b, {rows_.count, runs_}, Lanes::Pay, [&](const Ops& part) { merge_run(pass, part[0], part[1]); });
    });
    rows_.each({rows_.length}, Lanes::Pay, [&](const Rows::At& at, const Ops& k) {
      const Ops index = at(k[0]);
      e_.store(out, index, records_.result(load(b.add(row_start(passes, rows_.number(index)), k[0]))));
    });
  }

 private:
  Op* row_start(Op* pass, Op* row) const { return b.mul(b.add(b.mul(b.mod(pass, 2), rows_.count), row), padded_); }

  Record load(Op* place) const {
    Record record;
    for (Op* buffer : buffers_) record.push_back(b.load(buffer, {place}));
    return record;
  }

  void store(Op* place, const Record& record) const {
    for (size_t k = 0; k < record.size(); ++k) b.store(buffers_[k], record[k], {place});
  }

  void sort_runs() const {
    rows_.each({runs_}, Lanes::Pay, [&](const Rows::At& at, const Ops& part) {
      Op* first = b.mul(part[0], kRunPerThread);
      std::vector<Record> run;
      for (int64_t k = 0; k < kRunPerThread; ++k) {
        Op* position = b.min(b.add(first, k), b.add(rows_.length, -1));
        run.push_back(records_.choose(b.lt(b.add(first, k), rows_.length), records_.read(at(position), position),
                                      records_.padding()));
      }
      records_.run_network(run);
      Op* start = b.add(row_start(b.index(0), rows_.number(at(first))), first);
      for (int64_t k = 0; k < kRunPerThread; ++k) store(b.add(start, k), run[k]);
    });
  }

  // A search finds how many of the results before this run come from the left of the two sequences.
  void merge_run(Op* pass, Op* row, Op* run) const {
    Op* width = b.apply(Kind::Shl, {b.index(kRunPerThread), pass});
    Op* first = b.mul(run, kRunPerThread);
    Op* before = b.both(first, b.add(b.mul(width, 2), -1));
    Op* pair = b.sub(first, before);
    Op* left_length = b.min(width, b.sub(padded_, pair));
    Op* right_length = b.min(width, b.sub(b.sub(padded_, pair), left_length));
    Op* left = b.add(row_start(pass, row), pair);
    Op* right = b.add(left, left_length);
    Op* fewest = b.max(b.sub(before, right_length), b.index(0));
    Op* choices = b.assume(b.sub(b.min(before, left_length), fewest), {0, rows_.length->range.high});
    Op* taken = b.add(
        fewest, count_leading(b, choices, b.add(pass, 3), [&](Op* k) {
          Op* i = b.add(fewest, k);
          return b.invert(records_.precedes(load(b.add(right, b.sub(b.add(before, -1), i))), load(b.add(left, i))));
        }));
    Op* i = b.add(left, taken);
    Op* j = b.add(right, b.sub(before, taken));
    std::vector<Record> merged;
    for (int64_t k = 0; k < kRunPerThread; ++k) {
      const Record x = load(i);
      const Record y = load(j);
      Op* from_right = b.both(b.lt(j, b.add(right, right_length)), b.either(b.le(right, i), records_.precedes(y, x)));
      merged.push_back(records_.choose(from_right, y, x));
      i = b.select(from_right, i, b.add(i, 1));
      j = b.select(from_right, b.add(j, 1), j);
    }
    Op* start = b.add(row_start(b.add(pass, 1), row), first);
    for (int64_t k = 0; k < kRunPerThread; ++k) store(b.add(start, k), merged[k]);
  }

  Emitter& e_;
  ir::Builder& b;
  const Rows& rows_;
  const Records& records_;
  Op* runs_;
  Op* padded_;
  Ops buffers_;
};

Value sort_rows(Emitter& e, const Value& value, int axis, bool indices, Op* first, Op* last) {
  ir::Builder& b = e.b;
  require_real(e, value, "sorting");
  const Rows rows(e, value, axis);
  const Records records(e, value, rows, indices);
  const Value out = rows.allocate(records.result_type(), rows.length);
  if (const auto length = ir::constant_of(rows.length); length && *length <= kLongestNetwork) {
    sort_in_registers(e, rows, records, out, *length);
    return out;
  }
  b.when(
      by_target(b, b.boolean(true), b.boolean(false)),
      [&] { sort_by_runtime(e, rows, records, out, first ? first : b.index(0), last ? last : rows.length); },
      [&] { Merger(e, rows, records).run(out); });
  return out;
}

}  // namespace

Value sort_between(Emitter& e, const Value& value, int axis, Op* first, Op* last) {
  return sort_rows(e, value, axis, false, first, last);
}

Value argsort(Emitter& e, const Value& value, int axis) { return sort_rows(e, value, axis, true, nullptr, nullptr); }

Value sort(Emitter& e, const Value& value, int axis, bool stable) {
  if (!stable || !is_float(value.dtype)) return sort_between(e, value, axis, nullptr, nullptr);
  const Value order = argsort(e, value, axis);
  axis = normalise_axis(e, axis, value.rank());
  return e.generate(value.dtype, value.shape(), [&](Ops index) {
    index[axis] = e.b.cast(e.load(order, index), DType::Index);
    return e.load(value, index);
  });
}

Value partition(Emitter& e, const Value& value, const Value& kth, int axis, bool indices) {
  ir::Builder& b = e.b;
  if (!is_integer(kth.dtype)) e.refuse("Partition index must be integer", ErrorKind::TypeError);
  Op* length = value.axes[normalise_axis(e, axis, value.rank())].extent;
  const auto wrapped = [&](const Ops& index) {
    Op* k = b.cast(e.load(kth, index), DType::Index);
    return b.cast(b.select(b.lt(k, b.index(0)), b.add(k, length), k), DType::I64);
  };
  const auto extreme = [&](Kind combiner) {
    const ir::Type type = ir::value_type(DType::I64);
    return b.cast(
        kth.rank() == 0 ? wrapped({}) : e.over(Kind::Reduce, type, kth.shape(), {.combiner = combiner}, wrapped),
        DType::Index);
  };
  Op* first = extreme(Kind::Min);
  Op* last = extreme(Kind::Max);
  Op* in_range = b.both(b.le(b.index(0), first), b.lt(last, length));
  e.check(b.either(in_range, b.eq(b.product(value.shape()), b.index(0))), ErrorKind::ValueError,
          Message("kth is out of bounds for an axis of length ") << length);
  return sort_rows(e, value, axis, indices, first, b.add(last, 1));
}

}  // namespace tilery::frontend
