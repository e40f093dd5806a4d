// A packed panel holds, for each step, each column's terms side by side.
#include "transform/cpu_product/operands.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "transform/lane_access.h"

namespace tilery::transform::cpu_product {

using namespace ir;

namespace {

constexpr int kSignBit = 0x80;
constexpr int64_t kTermsAhead = 8;

// Transposes a square of vectors, whose elements are groups of lanes. Every round is the same perfect shuffle, so the
// rounds are a loop, which compiles in a fraction of the time.
Ops transposed(Builder& b, Ops vectors, int group) {
  const size_t side = vectors.size();
  const int lanes = vectors[0]->type.lanes;
  Ops held;
  for (Op* vector : vectors) held.push_back(b.var_holding(vector));
  const auto read = [&] { std::ranges::transform(held, vectors.begin(), [&](Op* var) { return b.load(var); }); };
  b.loop(b.index(std::countr_zero(side)), Mode::Serial, [&](Op*) {
    read();
    for (size_t n = 0; n < side; ++n) {
      std::vector<int> order(lanes);
      for (int lane = 0; lane < lanes; ++lane) {
        const int element = lane / group;
        order[lane] = element % 2 * lanes + static_cast<int>(n % 2) * lanes / 2 + element / 2 * group + lane % group;
      }
      b.store(held[n], b.shuffle({vectors[n / 2], vectors[(n + side) / 2]}, order));
    }
  });
  read();
  return vectors;
}

}  // namespace

Operands::Operands(Builder& builder, const Product& product, const Tiling& tiling, const Target& target,
                   Ops batch_index, Interval rows, Interval columns)
    : b(builder),
      product_(product),
      tiling_(tiling),
      unit_(tiling.unit),
      target_(target),
      batch_(std::move(batch_index)),
      rows_(rows),
      columns_(columns) {
  if (tiling.right == Packing::None) {
    right_in_place_ = product.plain(Side::Right, batch_);
  } else {
    panels_ = b.alloc(unit_.right, {capacity(b, tiling.slab), capacity(b, tiling.block_columns)});
  }
  if (tiling.left == Packing::Copied) strips_ = b.alloc(unit_.left, {b.index(tiling.rows * pitch())});
  if (tiling.left == Packing::Banded) strips_ = b.alloc(unit_.left, {capacity(b, tiling.slab), b.index(band())});
  if (tiling.flips_left) corrections_ = b.alloc(unit_.sum, {capacity(b, tiling.block_columns)});
}

// Rows that are copied along the depth must not share cache sets.
int64_t Operands::pitch() const { return tiling_.slab->range.high + kCacheLine / bytes_of(unit_.left); }

// Whole strips and whole cache lines.
int64_t Operands::band() const { return std::lcm<int64_t>(tiling_.rows, kCacheLine / bytes_of(unit_.left)); }

Op* Operands::factor(Side side, Op* outer, Op* k) const {
  Op* value = product_.factor(side, batch_, outer, b.add(terms_.first, k));
  value = b.cast(value, side == Side::Left ? unit_.left : unit_.right);
  return side == Side::Left && tiling_.flips_left ? b.apply(Kind::Xor, {value, b.integer(value->type, kSignBit)})
                                                  : value;
}

Op* Operands::place_in_panels(Op* panel, Op* step) const {
  return b.mul(b.add(b.mul(panel, tiling_.slab), b.mul(step, unit_.depth)), tiling_.panel());
}

Op* first_lanes(Builder& b, Op* count, int lanes) {
  const DType dtype = lanes > 32 ? DType::I8 : lanes > 16 ? DType::I16 : DType::I32;
  return b.lt(b.cast(b.make(Kind::Iota, value_type(DType::Index, lanes), {}), dtype),
              b.cast(b.max(b.min(count, b.index(lanes)), b.index(0)), dtype));
}

// How many rows or columns ahead to fetch while copying `count`: the next such group, or more if they are short.
Op* Operands::lookahead(int64_t count) const {
  constexpr int64_t kBytesInFlight = 4096;
  return b.max(b.floor_div(b.index(kBytesInFlight / bytes_of(unit_.left)), tiling_.slab), b.index(count));
}

// Copies the slab's part of `count` rows or columns, and fills their last steps with zeros.
void Operands::copy_along_depth(Side side, Op* first, int64_t count, Op* array) const {
  Op* last = b.add(side == Side::Left ? product_.rows : product_.columns, -1);
  Op* ahead = lookahead(count);
  b.loop(b.index(count), Mode::Serial, [&](Op* n) {
    Op* outer = b.min(b.add(first, n), last);
    Op* start = b.mul(n, pitch());
    in_lanes(b, terms_.count, [&](Op* k) {
      Op* value = factor(side, outer, k);
      product_.nest.fetch_ahead(side, ahead, b.index(0));
      b.store(array, value, {b.add(start, k)});
    });
    Op* end = b.add(start, terms_.count);
    if (tiling_.on_matrices)
      return store_vector(b, array, b.integer(value_type(array->dtype(), unit_.depth * kMatrixSide), 0), end, 0);
    for (int64_t extra = 0; extra + 1 < unit_.depth; ++extra)
      b.store(array, b.integer(value_type(array->dtype()), 0), {b.add(end, extra)});
  });
}

void Operands::start_slab(Interval terms) {
  terms_ = terms;
  if (tiling_.right == Packing::Copied) copy_panels();
  if (tiling_.right == Packing::Transposed) transpose_panels();
  if (tiling_.on_matrices) pad_panels();
  if (tiling_.flips_left) sum_columns();
}

Op* Operands::steps() const {
  return tiling_.on_matrices ? b.mul(b.ceil_div(filled_steps(), kMatrixSide), kMatrixSide) : filled_steps();
}

void Operands::pad_panels() const {
  Op* zeros = b.integer(value_type(unit_.right, static_cast<int>(tiling_.panel()) * unit_.depth), 0);
  b.loops(
      Ops{b.ceil_div(columns_.count, tiling_.panel()), b.sub(steps(), filled_steps())}, Mode::Serial,
      [&](const Ops& at) { store_vector(b, panels_, zeros, place_in_panels(at[0], b.add(filled_steps(), at[1]))); });
}

Ops Operands::left_matrix(int64_t row, Op* step) const {
  return {strips_, b.add(left_offsets_[row], b.mul(step, unit_.depth)), b.index(pitch())};
}

Ops Operands::right_matrix(Op* panel, int64_t vector, Op* step) const {
  return {panels_, b.add(place_in_panels(panel, step), vector * unit_.lanes * unit_.depth),
          b.index(tiling_.panel() * unit_.depth)};
}

void Operands::copy_panels() const {
  const int width = unit_.lanes * unit_.depth;
  Op* panels = b.ceil_div(columns_.count, tiling_.panel());
  b.loop(filled_steps(), Mode::Serial, [&](Op* step) {
    // Stale padding could be subnormal, which is slow.
    for (int64_t v = 0; v < tiling_.vectors && !tiling_.whole_panels; ++v) {
      store_vector(b, panels_, b.integer(value_type(unit_.right, width), 0),
                   b.add(place_in_panels(b.add(panels, -1), step), v * width));
    }
    b.loop(panels, Mode::Serial, [&](Op* panel) {
      Op* first = b.mul(panel, tiling_.panel());
      Op* count =
          tiling_.whole_panels ? b.index(tiling_.panel()) : remaining(b, columns_.count, first, tiling_.panel());
      copy_step(Side::Right, {b.add(columns_.first, first), count}, step, panels_, place_in_panels(panel, step));
    });
  });
}

// Copies one step of neighbouring rows or columns, with zeros past the slab's end.
void Operands::copy_step(Side side, Interval outer, Op* step, Op* array, Op* place) const {
  in_lanes(b, outer.count, [&](Op* n) {
    Ops values;
    for (int term = 0; term < unit_.depth; ++term) {
      Op* k = b.add(b.mul(step, unit_.depth), term);
      Op* exists = term == 0 ? b.boolean(true) : b.lt(k, terms_.count);
      Op* value = factor(side, b.add(outer.first, n), b.select(exists, k, b.add(terms_.count, -1)));
      product_.nest.fetch_ahead(side, b.index(0), b.index(kTermsAhead));
      values.push_back(b.select(exists, value, b.integer(value->type, 0)));
    }
    for (int term = 0; term < unit_.depth; ++term)
      b.store(array, values[term], {b.add(b.add(place, b.mul(n, unit_.depth)), term)});
  });
}

// What cannot be loaded as vectors where it is, is first computed into a local array.
void Operands::transpose_panels() const {
  const int width = unit_.lanes * unit_.depth;
  const auto plain = product_.plain(Side::Right, batch_);
  const bool direct = plain && plain->array->dtype() == unit_.right && is_constant(plain->depth_stride, 1) &&
                      target_.smallest_masked_bytes > 0 && target_.smallest_masked_bytes <= bytes_of(unit_.right);
  Op* staged = direct ? nullptr : b.alloc(unit_.right, {b.index(unit_.lanes * pitch())});
  const int64_t rounding = tiling_.narrow_tiles ? 1 : tiling_.vectors;
  b.loop(b.mul(b.ceil_div(columns_.count, unit_.lanes * rounding), rounding), Mode::Serial, [&](Op* vector) {
    Op* first = b.add(columns_.first, b.mul(vector, unit_.lanes));
    if (staged) copy_along_depth(Side::Right, first, unit_.lanes, staged);
    b.loop(b.ceil_div(terms_.count, width), Mode::Serial, [&](Op* square) {
      Op* k = b.mul(square, width);
      const auto load = [&](int n) {
        if (staged) return load_vector(b, staged, b.add(k, n * pitch()), width);
        Op* column = b.add(first, n);
        if (!tiling_.whole_panels) column = b.min(column, b.add(product_.columns, -1));
        Op* offset = b.add(b.add(plain->offset, b.mul(column, plain->outer_stride)), b.add(terms_.first, k));
        return b.make(Kind::LoadLanes, value_type(unit_.right, width),
                      {plain->array, offset, first_lanes(b, b.sub(terms_.count, k), width)});
      };
      Ops columns(unit_.lanes);
      for (int n = 0; n < unit_.lanes; ++n) columns[n] = load(n);
      Op* place = b.add(place_in_panels(b.floor_div(vector, tiling_.vectors), b.mul(square, unit_.lanes)),
                        b.mul(b.mod(vector, tiling_.vectors), width));
      for (Op* step : transposed(b, columns, unit_.depth)) {
        store_vector(b, panels_, step, place);
        place = b.add(place, tiling_.panel() * unit_.depth);
      }
    });
  });
}

// Flipping a byte's sign bit adds what that bit alone is worth in the new type.
void Operands::sum_columns() const {
  Op* zero = b.integer(value_type(unit_.sum, unit_.lanes), 0);
  Op* added = b.integer(value_type(unit_.left, unit_.lanes * unit_.depth), kSignBit);
  b.loop(b.ceil_div(columns_.count, unit_.lanes), Mode::Serial, [&](Op* vector) {
    Op* sum = b.var_holding(zero);
    b.loop(steps(), Mode::Serial, [&](Op* step) {
      Op* column = right(b.floor_div(vector, tiling_.vectors), b.mod(vector, tiling_.vectors), step);
      b.store(sum, multiply_add(b.load(sum), added, column));
    });
    store_vector(b, corrections_, b.sub(zero, b.load(sum)), b.mul(vector, unit_.lanes));
  });
}

void Operands::start_strip(Op* strip) {
  Op* first = b.add(rows_.first, b.mul(strip, tiling_.rows));
  left_array_ = strips_;
  left_offsets_.clear();
  if (tiling_.left == Packing::None) {
    const ContractionNest::Plain plain = *product_.plain(Side::Left, batch_);
    left_array_ = plain.array;
    left_stride_ = plain.depth_stride;
    Op* start = b.add(plain.offset, b.mul(terms_.first, left_stride_));
    for (int64_t row = 0; row < tiling_.rows; ++row) {
      Op* i = b.add(first, row);
      if (row > 0 && !tiling_.whole_strips) i = b.min(i, b.add(product_.rows, -1));
      left_offsets_.push_back(b.add(start, b.mul(i, plain.outer_stride)));
    }
  } else if (tiling_.left == Packing::Copied) {
    copy_along_depth(Side::Left, first, tiling_.rows, strips_);
    left_stride_ = b.index(1);
    for (int64_t row = 0; row < tiling_.rows; ++row) left_offsets_.push_back(b.index(row * pitch()));
  } else {
    Op* within = b.mul(b.mod(strip, band() / tiling_.rows), tiling_.rows);
    Op* left_over = b.sub(rows_.count, b.mul(strip, tiling_.rows));
    b.when(b.eq(within, b.index(0)), [&] {
      b.loop(steps(), Mode::Serial, [&](Op* step) {
        copy_step(Side::Left, {first, b.min(left_over, b.index(band()))}, step, strips_,
                  b.mul(step, unit_.depth * band()));
      });
    });
    left_stride_ = b.index(band());
    for (int64_t row = 0; row < tiling_.rows; ++row)
      left_offsets_.push_back(b.mul(b.add(within, b.min(b.index(row), b.add(left_over, -1))), unit_.depth));
  }
}

Op* Operands::left(int64_t row, Op* step) const {
  Op* offset = b.add(left_offsets_[row], b.mul(b.mul(step, unit_.depth), left_stride_));
  if (unit_.depth == 1) return b.splat(b.cast(b.load(left_array_, {offset}), unit_.left), unit_.lanes);
  std::vector<int> repeated(static_cast<size_t>(unit_.lanes) * unit_.depth);
  for (int lane = 0; lane < std::ssize(repeated); ++lane) repeated[lane] = lane % unit_.depth;
  return b.cast(b.shuffle({load_vector(b, left_array_, offset, unit_.depth, 0)}, repeated), unit_.left);
}

Op* Operands::right(Op* panel, Op* vector, Op* step, Op* columns) const {
  const int width = unit_.lanes * unit_.depth;
  if (panels_) return load_vector(b, panels_, b.add(place_in_panels(panel, step), b.mul(vector, width)), width);
  const ContractionNest::Plain& plain = *right_in_place_;
  Op* column = b.add(columns_.first, b.add(b.mul(panel, tiling_.panel()), b.mul(vector, width)));
  Op* start = b.add(b.add(plain.offset, column), b.mul(terms_.first, plain.depth_stride));
  Ops operands{plain.array, b.add(start, b.mul(step, plain.depth_stride))};
  if (columns) operands.push_back(first_lanes(b, columns, width));
  return b.make(Kind::LoadLanes, value_type(unit_.right, width), operands);
}

void Operands::fetch_ahead(Op* panel, Op* step) const {
  constexpr int64_t kRowsPerPanel = 2;
  if (!tiling_.fetches_ahead) return;
  Op* pitch = product_.layout(Side::Left)->outer_stride;
  Op* first = b.add(b.min(b.mul(panel, kRowsPerPanel), b.index(tiling_.rows - kRowsPerPanel)), tiling_.rows);
  for (int64_t n = 0; n < kRowsPerPanel; ++n) {
    Op* start = b.add(left_offsets_[0], b.mul(b.add(first, n), pitch));
    b.make(Kind::Prefetch, {}, {left_array_, b.add(start, b.mul(b.mul(step, unit_.depth), left_stride_))});
  }
}

Op* Operands::start_of_sums(Op* panel, Op* vector) const {
  if (!corrections_) return product_.nest.empty_sum(value_type(unit_.sum, unit_.lanes));
  return load_vector(b, corrections_, b.add(b.mul(panel, tiling_.panel()), b.mul(vector, unit_.lanes)), unit_.lanes);
}

Op* Operands::multiply_add(Op* sums, Op* left, Op* right) const {
  if (unit_.depth == 1) return b.apply(product_.nest.combiner(), {sums, product_.nest.term(left, right)});
  if (unit_.right == DType::U8) std::swap(left, right);
  return b.make(Kind::Dot, sums->type, {sums, left, right});
}

}  // namespace tilery::transform::cpu_product
