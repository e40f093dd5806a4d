#include "transform/lane_rows.h"

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "transform/lane_shuffles.h"

namespace tilery::transform {

using namespace ir;

namespace {

Op* load_lanes(Builder& b, Op* array, Op* offset, int lanes, Op* mask = nullptr) {
  if (lanes == 1) return b.load(array, {offset});
  return b.make(Kind::LoadLanes, value_type(array->dtype(), lanes),
                mask ? Ops{array, offset, mask} : Ops{array, offset});
}

void store_lanes(Builder& b, Op* array, Op* value, Op* offset) {
  b.make(value->type.lanes == 1 ? Kind::Store : Kind::StoreLanes, {}, {array, value, offset});
}

// Puts vectors on the stack, from where a lane's part is one load.
Op* spilled(Builder& b, const Ops& vectors) {
  const int64_t lanes = vectors[0]->type.lanes;
  Op* memory = b.alloc(vectors[0]->dtype(), {b.index(lanes * std::ssize(vectors))}, {.space = Space::Private});
  for (int64_t k = 0; k < std::ssize(vectors); ++k) store_lanes(b, memory, vectors[k], b.index(k * lanes));
  return memory;
}

Op* spilled_offsets(Builder& b, Op* offsets) {
  const bool narrow = offsets->range.low >= INT32_MIN && offsets->range.high <= INT32_MAX;
  return spilled(b, {b.cast(offsets, narrow ? DType::I32 : DType::I64)});
}

Op* offset_at(Builder& b, Op* memory, Op* lane) { return b.cast(b.load(memory, {lane}), DType::Index); }

Op* lane_numbers(Builder& b, int lanes) {
  return b.cast(b.make(Kind::Iota, value_type(DType::Index, lanes), {}), DType::I32);
}

}  // namespace

Ops gather_rows(Builder& b, Op* array, Op* offsets, int count, Op* mask) {
  const int lanes = offsets->type.lanes;
  const auto width = static_cast<int>(std::bit_ceil(static_cast<unsigned>(count)));
  if (mask) {
    // Idle lanes read the row of a live one.
    Op* numbers = lane_numbers(b, lanes);
    Op* live = fold_lanes(b, Kind::Max, b.select(mask, numbers, b.integer(numbers->type, 0)), 1);
    offsets = b.select(mask, offsets, b.make(Kind::Lane, value_type(DType::Index), {offsets, live}));
  }
  Op* places = spilled_offsets(b, offsets);
  Op* in_row = count < width ? b.lt(lane_numbers(b, width), b.integer(value_type(DType::I32), count)) : nullptr;
  Op* rows = b.alloc(array->dtype(), {b.index(int64_t{lanes} * width)}, {.space = Space::Private});
  // Whole vectors are stored, since a load cannot take its bytes at once from several narrower stores.
  b.loop(b.index(width), Mode::Serial, [&](Op* block) {
    Ops parts;
    for (int k = 0; k < lanes / width; ++k)
      parts.push_back(load_lanes(b, array, offset_at(b, places, b.add(b.mul(block, lanes / width), k)), width, in_row));
    while (parts.size() > 1) {
      const std::vector<int> both = lanes_from(2 * parts[0]->type.lanes, std::identity());
      for (size_t k = 0; k < parts.size() / 2; ++k) parts[k] = b.shuffle({parts[2 * k], parts[2 * k + 1]}, both);
      parts.resize(parts.size() / 2);
    }
    store_lanes(b, rows, parts[0], b.mul(block, lanes));
  });
  Ops blocks;
  for (int64_t block = 0; block < width; ++block) blocks.push_back(load_lanes(b, rows, b.index(block * lanes), lanes));
  Ops fields;
  for (int field = 0; field < count; ++field) fields.push_back(pick_field(b, blocks, field));
  return fields;
}

void LaneUpdates::add(const Op* update, Op* array, Op* base, int64_t shift, Op* value) {
  const auto continues = [&](const Row& row) {
    return row.array == array && row.base == base && row.shift + std::ssize(row.values) == shift &&
           row.update->attrs == update->attrs;
  };
  const bool in_rows = update->flag(kOneThread) && !array->flag(kByteStrides) && value->dtype() == array->dtype();
  const auto row = in_rows ? std::ranges::find_if(rows_, continues) : rows_.end();
  row != rows_.end() ? row->values.push_back(value) : rows_.push_back({update, array, base, shift, {value}});
}

void LaneUpdates::flush(Builder& b, int lanes, Op* mask) {
  struct Piece {
    const Row* row;
    int first;
    int width;
    Op* values;  // On the stack, or one scalar for all lanes.
  };
  std::vector<Piece> pieces;
  std::unordered_map<const Op*, Op*> bases;
  for (const Row& row : rows_) {
    if (row.base->type.lanes > 1 && !bases.contains(row.base)) bases[row.base] = spilled_offsets(b, row.base);
    // Powers of two rather than masks, since a load cannot take its bytes from a masked store that is still pending.
    for (int first = 0; first < std::ssize(row.values); first += pieces.back().width) {
      const int width = std::min(lanes, static_cast<int>(std::bit_floor(row.values.size() - first)));
      Ops fields(row.values.begin() + first, row.values.begin() + first + width);
      const bool uniform = width == 1 && fields[0]->type.lanes == 1;
      for (Op*& field : fields) field = b.splat(field, uniform ? 1 : lanes);
      pieces.push_back({&row, first, width, uniform ? fields[0] : spilled(b, interleave(b, fields))});
    }
  }
  Op* live = mask ? spilled(b, {mask}) : nullptr;
  b.loop(b.index(lanes), Mode::Serial, [&](Op* lane) {
    b.when(live ? b.load(live, {lane}) : b.boolean(true), [&] {
      for (const auto& [row, first, width, values] : pieces) {
        Op* base = row->base->type.lanes > 1 ? offset_at(b, bases.at(row->base), lane) : row->base;
        Op* offset = b.add(base, row->shift + first);
        Op* value = values->is(Kind::Alloc) ? load_lanes(b, values, b.mul(lane, width), width) : values;
        const Attributes& how = row->update->attrs;
        if (width == 1) {
          b.update(how.combiner, row->array, value, {offset}, how.flags);
        } else {
          store_lanes(b, row->array, b.apply(how.combiner, {load_lanes(b, row->array, offset, width), value}), offset);
        }
      }
    });
  });
  rows_.clear();
}

}  // namespace tilery::transform
