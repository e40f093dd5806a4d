#include "frontend/masks.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "frontend/arrays.h"
#include "frontend/dtypes.h"
#include "frontend/rows.h"
#include "frontend/scans.h"
#include "frontend/views.h"

namespace tilery::frontend {
namespace {

constexpr int64_t kWordBits = 32;
constexpr int64_t kFewBits = 4;
constexpr size_t kMasksRemembered = 8;

// Compares tensors of one block by what they compute.
class Likeness {
 public:
  explicit Likeness(const ir::Block& block) : block_(block) {}

  bool same_tensor(const Op* first, const Op* second) {
    if (first->parent != &block_ || second->parent != &block_ || !first->is(Kind::Tensor) ||
        !second->is(Kind::Tensor) || first->type != second->type || first->operands != second->operands ||
        written_since(first, first) || written_since(second, second)) {
      return false;
    }
    return same(first->body().yields[0], second->body().yields[0]);
  }

 private:
  bool same(const Op* first, const Op* second) {
    if (first == second) return true;
    const auto known = known_.find({first, second});
    return known != known_.end() ? known->second : (known_[{first, second}] = compare(first, second));
  }

  bool compare(const Op* first, const Op* second) {
    const ir::Block& one = *first->parent;
    const ir::Block& other = *second->parent;
    if (first->kind != second->kind || first->type != second->type || first->attrs != second->attrs ||
        !first->regions.empty() || one.outer != &block_ || other.outer != &block_) {
      return false;
    }
    if (first->is(Kind::None))
      return std::ranges::find(one.args, first) - one.args.begin() ==
             std::ranges::find(other.args, second) - other.args.begin();
    const auto alike = [&](const Op* x, const Op* y) { return same(x, y); };
    if (!first->is(Kind::Load)) return std::ranges::equal(first->operands, second->operands, alike);
    const Op* array = array_of(first);
    return std::ranges::equal(subscripts_of(first), subscripts_of(second), alike) &&
           (array == array_of(second) ? !written_since(array, one.owner) && !written_since(array, other.owner)
                                      : same_tensor(array, array_of(second)));
  }

  bool written_since(const Op* array, const Op* statement) const {
    const auto writes = [&](const Op* op) { return op->has(ir::kWrites) && may_alias(array_of(op), array); };
    for (const Op* op : std::views::reverse(block_.ops)) {
      if (op == statement) break;
      if (writes(op) ||
          std::ranges::any_of(op->regions, [&](const ir::Block* region) { return any_op(*region, writes); }))
        return true;
    }
    return false;
  }

  const ir::Block& block_;
  std::map<std::pair<const Op*, const Op*>, bool> known_;
};

Op* count_bits(ir::Builder& b, Op* word) {
  return b.assume(b.cast(b.apply(Kind::CountBits, {word}), DType::Index), {0, kWordBits});
}

// Calls `visit` with the rank and the number of each set bit: a few in turn, and more all at once.
void each_set_bit(ir::Builder& b, Op* word, const std::function<void(Op*, Op*)>& visit) {
  Op* count = count_bits(b, word);
  const auto in_turn = [&] {
    Op* left = b.var_holding(word);
    in_order(b, count, [&](Op* rank) {
      Op* bits = b.load(left);
      Op* rest = b.both(bits, b.add(bits, -1));
      b.store(left, rest);
      visit(rank, b.apply(Kind::CountBits, {b.add(b.sub(bits, rest), -1)}));
    });
  };
  const auto at_once = [&] {
    b.loop(b.index(kWordBits), ir::Mode::Parallel, [&](Op* rank) {
      Op* narrow = b.cast(rank, DType::U32);
      b.when(b.lt(narrow, b.cast(count, DType::U32)), [&] { visit(rank, b.apply(Kind::NthBit, {word, narrow})); });
    });
  };
  b.when(by_target(b, b.le(count, b.index(kFewBits)), b.boolean(true)), in_turn, at_once);
}

Op* as_bits(ir::Builder& b, Op* count, const std::function<Op*(Op*)>& flag) {
  Op* bits = b.var_holding(b.integer(ir::value_type(DType::U32), 0));
  b.loop(count, ir::Mode::Parallel, [&](Op* k) {
    b.update(Kind::Or, bits, b.apply(Kind::Shl, {b.cast(flag(k), DType::U32), b.cast(k, DType::U32)}));
  });
  return b.load(bits);
}

// The flags as bits, in C's order, in words 1 to `words` of the result.
Value pack(Emitter& e, const Value& flags, Op* size, Op* words) {
  ir::Builder& b = e.b;
  const Value packed = empty(e, {b.add(words, 1)}, DType::U32);
  const auto pack_word = [&](const Value& from, Op* word, Op* count) {
    return as_bits(b, count, [&](Op* k) { return e.load(from, {b.add(b.mul(word, kWordBits), k)}); });
  };
  if (flags.rank() == 1) {
    Op* whole = b.floor_div(size, kWordBits);
    in_parallel(b, {whole}, Lanes::DoNotPay, [&](const Ops& word) {
      e.store(packed, {b.add(word[0], 1)}, pack_word(flags, word[0], b.index(kWordBits)));
    });
    b.when(b.lt(whole, words), [&] { e.store(packed, {words}, pack_word(flags, whole, b.mod(size, kWordBits))); });
    return packed;
  }
  const Value bytes = empty(e, {b.mul(words, kWordBits)}, DType::U8);
  e.each(flags.shape(), ir::Mode::Array,
         [&](const Ops& index) { e.store(bytes, {flat_position(b, index, flags.shape())}, e.load(flags, index)); });
  in_parallel(b, {words}, Lanes::DoNotPay, [&](const Ops& word) {
    Op* bits = pack_word(bytes, word[0], b.index(kWordBits));
    // The last word's spare bytes were never written.
    Op* spare = b.max(b.sub(b.mul(b.add(word[0], 1), kWordBits), size), b.index(0));
    e.store(packed, {b.add(word[0], 1)},
            b.both(bits, b.apply(Kind::Shr, {b.integer(bits->type, -1), b.cast(spare, DType::U32)})));
  });
  return packed;
}

// Running totals of the words' bits say where each word's positions go.
Value list_positions(Emitter& e, const Value& flags, Op* size, const std::function<Op*(Op*)>& bounded) {
  ir::Builder& b = e.b;
  const DType counter = counter_for(size);
  Op* words = b.ceil_div(size, kWordBits);
  const Value packed = pack(e, flags, size, words);
  const Value counts = e.generate(counter, packed.shape(), [&](const Ops& word) {
    Op* count = b.cast(count_bits(b, e.load(packed, word)), counter);
    return b.select(b.eq(word[0], b.index(0)), b.integer(count->type, 0), count);
  });
  const Value starts = running(e, "add", counts, 0, counter);
  const Value list = empty(e, {bounded(e.load(starts, {words}))}, counter);
  // A device's threads take a byte each, which keeps their stores close together.
  Op* parts = by_target(b, 1, 4);
  Op* width = b.floor_div(b.index(kWordBits), parts);
  in_parallel(b, {b.mul(words, parts)}, Lanes::DoNotPay, [&](const Ops& part) {
    Op* word = b.floor_div(part[0], parts);
    Op* bits = e.load(packed, {b.add(word, 1)});
    const auto below = [&](Op* bit) {
      return b.both(bits, b.cast(b.add(b.apply(Kind::Shl, {b.index(1), bit}), -1), DType::U32));
    };
    Op* first = b.mul(b.mod(part[0], parts), width);
    Op* start = b.add(b.cast(e.load(starts, {word}), DType::Index), count_bits(b, below(first)));
    each_set_bit(b, b.sub(below(b.add(first, width)), below(first)), [&](Op* rank, Op* bit) {
      e.store(list, {b.add(start, rank)}, b.add(b.cast(b.mul(word, kWordBits), counter), b.cast(bit, counter)));
    });
  });
  return list;
}

Mask new_mask(Emitter& e, const Value& flags) {
  ir::Builder& b = e.b;
  const Ops shape = flags.shape();
  Op* size = element_count(e, shape);
  // A product of sizes has too wide a range to tell.
  if (e.known(b.le(size, b.index(INT32_MAX)))) size = b.assume(size, {0, INT32_MAX});
  // The size tells later passes how much memory a selection can need.
  const auto bounded = [&](Op* count) {
    return b.assume(b.min(b.cast(count, DType::Index), size), {0, std::max<int64_t>(size->range.high, 0)});
  };
  const DType counter = counter_for(size);
  Mask mask{.flags = flags.storage->array};
  mask.counted = bounded(e.over(Kind::Reduce, ir::value_type(counter), shape, {.combiner = Kind::Add},
                                [&](const Ops& index) { return b.cast(e.load(flags, index), counter); }));
  const Value list = list_positions(e, flags, size, bounded);
  mask.list = list.storage->array;
  mask.count = list.axes[0].extent;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    mask.coordinates.push_back(e.generate(DType::I64, {mask.count}, [&](const Ops& j) {
      Op* position = b.assume(b.cast(e.load(list, j), DType::Index), {0, std::max<int64_t>(size->range.high, 0)});
      for (size_t inner = shape.size() - 1; inner > axis; --inner) position = b.floor_div(position, shape[inner]);
      // Spelt so that the divisions cancel in the offset of an array with the mask's shape.
      if (axis > 0) position = b.sub(position, b.mul(b.floor_div(position, shape[axis]), shape[axis]));
      return b.cast(position, DType::I64);
    }));
  }
  return mask;
}

}  // namespace

const Mask& mask_of(Emitter& e, const Value& flags) {
  const Value held = e.generate(DType::Bool, flags.shape(), [&](const Ops& index) { return e.load(flags, index); });
  for (const auto& mask : std::views::reverse(e.masks) | std::views::take(kMasksRemembered)) {
    if (Likeness(e.b.block()).same_tensor(mask->flags, held.storage->array)) return *mask;
  }
  return *e.masks.emplace_back(std::make_shared<Mask>(new_mask(e, held)));
}

Values nonzero(Emitter& e, const Value& value) {
  if (value.rank() == 0)
    e.refuse("nonzero needs an array with at least one axis; use np.atleast_1d", ErrorKind::ValueError);
  Values coordinates = mask_of(e, astype(e, value, DType::Bool)).coordinates;
  for (Value& coordinate : coordinates) coordinate = astype(e, coordinate, DType::I64);
  return coordinates;
}

Value repeat_by_counts(Emitter& e, const Value& value, const Value& counts, int axis) {
  ir::Builder& b = e.b;
  axis = normalise_axis(e, axis, value.rank());
  if (is_float(counts.dtype)) e.refuse("the counts of np.repeat must be integers", ErrorKind::TypeError);
  Op* length = value.axes[axis].extent;
  const Value times = broadcast_to(e, astype(e, counts, DType::I64), {length});
  const auto term = [&](const Ops& k) { return e.load(times, k); };
  const auto extreme = [&](Kind combiner) {
    return e.over(Kind::Reduce, ir::value_type(DType::I64), {length}, {.combiner = combiner}, term);
  };
  Op* least = extreme(Kind::Min);
  Op* most = extreme(Kind::Max);
  Op* total = b.max(b.cast(extreme(Kind::Add), DType::Index), b.index(0));
  e.check(b.le(b.integer(least->type, 0), least), ErrorKind::ValueError,
          Message("repeats may not contain negative values."));
  e.check(b.lt(b.mul(b.cast(most, DType::F64), b.cast(length, DType::F64)), b.real(ir::value_type(DType::F64), 0x1p63)),
          ErrorKind::MemoryError, Message("this array is too large to allocate"));
  // A mark where each source's run ends: their running total is the source of every result, however uneven the runs.
  const DType counter = counter_for(length);
  const Value ends = running(e, "add", times, 0, DType::I64);
  const Value marks = full(e, {b.add(total, 1)}, python_number(b.index(0)), counter);
  e.each({length}, ir::Mode::Serial, [&](const Ops& k) {
    Op* end = b.min(b.max(b.cast(e.load(ends, k), DType::Index), b.index(0)), total);
    b.update(Kind::Add, marks.storage->array, b.integer(ir::value_type(counter), 1), {end});
  });
  e.will_write(marks);
  const Value sources = running(e, "add", marks, 0, counter);
  Ops shape = value.shape();
  shape[axis] = total;
  return e.generate(value.dtype, shape, [&](Ops index) {
    index[axis] = b.min(b.cast(e.load(sources, {index[axis]}), DType::Index), b.add(length, -1));
    return e.load(value, index);
  });
}

}  // namespace tilery::frontend
