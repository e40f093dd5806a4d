// What scans and reductions by a user's function share: how rows are cut, and the walk along one piece.
#pragma once

#include <fmt/core.h>

#include "frontend/arrays.h"
#include "frontend/assignment.h"
#include "frontend/dtypes.h"
#include "frontend/rows.h"
#include "frontend/scans.h"

namespace tilery::frontend::scanning {

inline constexpr int64_t kDeviceBlockBits = 4;
inline constexpr int64_t kRowsThatFillADevice = 1 << 15;
inline constexpr int64_t kShortestBlockedOnDevice = 128;
inline constexpr int64_t kTile = 2048;
inline constexpr int64_t kSpans = 1024;  // Runs of tiles, for one team each.

// A CPU's blocks have 2**bits elements. It uses them for fewer than `rows` rows of at least `length` elements.
struct CpuBlocks {
  int64_t bits, rows, length;
};

inline Ops variables_holding(ir::Builder& b, Ops record) {
  for (Op*& field : record) field = b.var_holding(field);
  return record;
}

inline Ops values_of(ir::Builder& b, Ops variables) {
  for (Op*& variable : variables) variable = b.load(variable);
  return variables;
}

inline void assign(ir::Builder& b, const Ops& variables, const Ops& record) {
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
  // If it `continues`, it starts from the total just before those.
  Ops walk(const Values& arrays, const Values& totals, Op* count, const Rows::At& index,
           Op* continues = nullptr) const {
    const Ops first = load(arrays, index(b.index(0)));
    const Ops variables = variables_holding(b, first);
    if (continues) b.when(continues, [&] { assign(b, variables, combine(load(totals, index(b.index(-1))), first)); });
    store(totals, index(b.index(0)), values_of(b, variables));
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

}  // namespace tilery::frontend::scanning
