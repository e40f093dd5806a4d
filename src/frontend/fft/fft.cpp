#include "frontend/fft/fft.h"

#include <fmt/core.h>

#include <algorithm>

#include "frontend/arrays.h"
#include "frontend/dtypes.h"
#include "frontend/fft/butterfly.h"
#include "frontend/fft/stockham.h"
#include "frontend/rows.h"
#include "frontend/ufuncs.h"
#include "frontend/views.h"
#include "ir/complex.h"

namespace tilery::frontend {
namespace {

using namespace fourier;
using ir::conjugate;

constexpr int64_t kLongestTransform = int64_t{1} << 30;
constexpr int64_t kFewestColumns = 4;  // That are worth the lanes.

// A forward transform of any length. One that Stockham cannot take is a convolution with a chirp, as Bluestein showed.
class Transform {
 public:
  Transform(Emitter& e, Op* length, DType dtype)
      : b(e.b),
        length_(length),
        direct_(Stockham::plan(e, length, dtype)),
        plan_(direct_ ? *direct_ : Stockham::plan_at_least(e, b.add(b.mul(length, 2), -1), dtype)) {
    if (direct_) {
      length_ = plan_.length();
    } else {
      prepare_chirp(dtype);
    }
  }

  Op* length() const { return length_; }

  Sequences operator()(Width width, const Sequences& input) const {
    const Work work = plan_.new_work(width);
    for_each(b, length_, width.columns,
             [&](Op* k, Op* column) { work.store(b, times_chirp(input(k, column), k), k, column); });
    Op* start = direct_ ? plan_.run(work) : convolve(work);
    return [this, work, start](Op* k, Op* column) {
      Op* z = work.load(b, start, k, column);
      return direct_ ? z : times_chirp(conjugate(b, z), k);
    };
  }

 private:
  Op* times_chirp(Op* z, Op* k) const { return direct_ ? z : b.mul(z, b.load(chirp_, {k})); }

  void prepare_chirp(DType dtype) {
    const ir::Builder::Outside outside(b, std::max(1, length_->parent->depth));
    Op* size = plan_.length();
    Op* one = b.index(1);
    chirp_ = b.alloc(dtype, {length_});
    for_each(b, length_, one, [&](Op* k, Op*) {
      Op* period = b.mul(length_, 2);
      b.store(chirp_, b.cast(root_of_unity(b, b.mod(b.mul(k, k), period), period), dtype), {k});
    });
    filter_ = plan_.new_work({one, 1});
    const ir::Type real = ir::value_type(part_type(dtype));
    Op* scale = b.apply(Kind::Div, {b.real(real, 1), b.cast(size, real.dtype)});
    for_each(b, size, one, [&](Op* k, Op* column) {
      Op* distance = b.min(k, b.sub(size, k));
      Op* z = times_real(b, conjugate(b, b.load(chirp_, {b.min(distance, b.add(length_, -1))})), scale);
      filter_.store(b, b.select(b.lt(distance, length_), z, b.integer(z->type, 0)), k, column);
    });
    filter_start_ = plan_.run(filter_);
  }

  // Leaves the conjugate of the convolution. The way back is a forward transform too, so one copy of the code serves.
  Op* convolve(const Work& work) const {
    Op* columns = work.width.columns;
    for_each(b, b.sub(plan_.length(), length_), columns, [&](Op* k, Op* column) {
      work.store(b, b.integer(ir::value_type(chirp_->dtype()), 0), b.add(length_, k), column);
    });
    Op* result = b.var_holding(b.index(0));
    in_order(b, b.index(2), [&](Op* round) {
      Op* start = plan_.run(work);
      b.store(result, start);
      b.when(b.eq(round, b.index(0)), [&] {
        for_each(b, plan_.length(), columns, [&](Op* k, Op* column) {
          Op* product = b.mul(work.load(b, start, k, column), filter_.load(b, filter_start_, k, b.index(0)));
          work.store(b, conjugate(b, product), k, column);
        });
      });
    });
    return b.load(result);
  }

  ir::Builder& b;
  Op* length_;
  std::optional<Stockham> direct_;
  Stockham plan_;
  Op* chirp_ = nullptr;
  Work filter_{};  // The transform of the chirp's conjugate.
  Op* filter_start_ = nullptr;
};

// The sequences along one axis of an array and of its transform, a few at a time.
struct Batch {
  Width width;
  Sequences read;                                       // As complex numbers.
  std::function<void(Op* z, Op* k, Op* column)> write;  // Normalises, and converts to the result's type.
};

// Sequences that run across the grain of memory go side by side, and others one by one.
void for_each_batch(Emitter& e, const Value& source, const Value& result, int axis, Op* scale,
                    const std::function<void(const Batch&)>& body) {
  ir::Builder& b = e.b;
  const std::vector<int64_t>& spacing = result.storage->spacing;
  const auto closest = static_cast<int>(std::ranges::min_element(spacing) - spacing.begin());
  const bool across = closest != axis && result.axes[closest].extent->range.high >= kFewestColumns;
  const int64_t most = across ? 64 / bytes_of(scale->dtype()) : 1;
  Ops extents = result.shape();
  extents[closest] = b.ceil_div(extents[closest], most);
  extents[axis] = b.index(1);
  b.loops(extents, ir::Mode::Parallel, [&](Ops first) {
    first[closest] = b.mul(first[closest], most);
    Op* left = b.sub(result.axes[closest].extent, first[closest]);
    const auto place = [&](Op* k, Op* column) {
      Ops index = first;
      index[closest] = b.add(index[closest], column);
      index[axis] = k;
      return index;
    };
    body({{across ? b.assume(b.max(b.min(left, b.index(most)), b.index(1)), {1, most}) : b.index(1), most},
          [&](Op* k, Op* column) { return b.cast(e.load(source, place(k, column)), complex_of(scale->dtype())); },
          [&](Op* z, Op* k, Op* column) {
            e.store(result, place(k, column), is_complex(z->dtype()) ? times_real(b, z, scale) : b.mul(z, scale));
          }});
  });
}

// An even number of reals are transformed as half as many complex numbers, z[k] = x[2 k] + i x[2 k + 1]. The same
// formula gives the transform X of x from that of z, Z, and the conjugate of Z from that of X, both doubled.
Op* unmix(ir::Builder& b, Op* z, Op* mirrored, Op* root) {
  mirrored = conjugate(b, mirrored);
  return b.add(b.add(z, mirrored), times_minus_i(b, b.mul(root, b.sub(z, mirrored))));
}

void forward_in_pairs(ir::Builder& b, const Transform& transform, Op* roots, const Batch& batch) {
  Op* half = transform.length();
  const Sequences spectrum = transform(batch.width, [&](Op* k, Op* column) {
    return make_complex(b, real_part(b, batch.read(b.mul(k, 2), column)),
                        real_part(b, batch.read(b.add(b.mul(k, 2), 1), column)));
  });
  for_each(b, b.index(1), batch.width.columns, [&](Op* zero, Op* column) {
    Op* z = spectrum(zero, column);
    batch.write(b.cast(b.add(real_part(b, z), imaginary_part(b, z)), z->dtype()), zero, column);
    batch.write(b.cast(b.sub(real_part(b, z), imaginary_part(b, z)), z->dtype()), half, column);
  });
  for_each(b, b.add(half, -1), batch.width.columns, [&](Op* before, Op* column) {
    Op* k = b.add(before, 1);
    Op* twice = unmix(b, spectrum(k, column), spectrum(b.sub(half, k), column), b.load(roots, {k}));
    batch.write(times_real(b, twice, b.real(real_part(b, twice)->type, 0.5)), k, column);
  });
}

void backward_in_pairs(ir::Builder& b, const Transform& transform, Op* roots, const Batch& batch) {
  Op* half = transform.length();
  const Sequences pairs = transform(batch.width, [&](Op* k, Op* column) {
    // The first and last terms are real, whatever they are given as.
    const auto term = [&](Op* position) {
      Op* z = conjugate(b, batch.read(position, column));
      return b.select(b.eq(k, b.index(0)), b.cast(real_part(b, z), z->dtype()), z);
    };
    return unmix(b, term(k), term(b.sub(half, k)), b.load(roots, {k}));
  });
  for_each(b, half, batch.width.columns, [&](Op* k, Op* column) {
    Op* z = conjugate(b, pairs(k, column));
    batch.write(real_part(b, z), b.mul(k, 2), column);
    batch.write(imaginary_part(b, z), b.add(b.mul(k, 2), 1), column);
  });
}

// A backward transform is the conjugate of the forward one of the conjugate.
void transform_whole(ir::Builder& b, const Transform& transform, std::string_view name, const Batch& batch) {
  Op* n = transform.length();
  const auto oriented = [&](Op* z) { return name.starts_with('i') ? conjugate(b, z) : z; };
  const Sequences output = transform(batch.width, [&](Op* k, Op* column) {
    if (name != "irfft") return oriented(batch.read(k, column));
    Op* mirror = b.sub(n, k);
    Op* z = batch.read(b.min(k, mirror), column);
    Op* is_real = b.either(b.eq(k, b.index(0)), b.eq(k, mirror));
    return b.select(is_real, b.cast(real_part(b, z), z->dtype()), b.select(b.lt(k, mirror), conjugate(b, z), z));
  });
  for_each(b, name == "rfft" ? b.add(b.floor_div(n, 2), 1) : n, batch.width.columns, [&](Op* k, Op* column) {
    Op* z = oriented(output(k, column));
    if (name == "rfft") z = b.select(b.eq(k, b.index(0)), b.cast(real_part(b, z), z->dtype()), z);
    batch.write(z, k, column);
  });
}

Op* checked_length(Emitter& e, Op* n) {
  ir::Builder& b = e.b;
  Op* positive = b.lt(b.index(0), n);
  Op* in_range = b.le(n, b.index(kLongestTransform));
  if (e.known(b.both(positive, in_range))) return b.assume(n, {1, kLongestTransform});
  e.check(positive, ErrorKind::ValueError, Message("Invalid number of FFT data points (") << n << ") specified.");
  e.check(in_range, ErrorKind::ValueError,
          Message("a Fourier transform in a kernel has at most 2**30 points, not ") << n);
  return b.max(b.min(n, b.index(kLongestTransform)), b.index(1));
}

// An array with at least `length` elements along an axis; those that are new are zero.
Value padded(Emitter& e, const Value& value, int axis, Op* length) {
  ir::Builder& b = e.b;
  if (e.known(b.le(length, value.axes[axis].extent))) return value;
  Ops shape = value.shape();
  shape[axis] = b.max(shape[axis], length);
  const Value longer = empty(e, shape, value.dtype, spacing_of({value}));
  fill(e, longer, python_number(b.index(0)));
  Value front = longer;
  front.axes[axis].extent = value.axes[axis].extent;
  fill(e, front, value);
  return longer;
}

Op* scale_for(Emitter& e, std::string_view norm, bool inverse, Op* n, DType real) {
  ir::Builder& b = e.b;
  if (norm != "backward" && norm != "ortho" && norm != "forward") {
    e.refuse(fmt::format(R"(Invalid norm value {}; should be "backward", "ortho" or "forward".)", norm),
             ErrorKind::ValueError);
  }
  Op* divisor = b.cast(norm == "ortho" || inverse == (norm == "backward") ? n : b.index(1), DType::F64);
  if (norm == "ortho") divisor = b.apply(Kind::Sqrt, {divisor});
  return b.cast(b.apply(Kind::Div, {b.real(divisor->type, 1), divisor}), real);
}

}  // namespace

Value fourier_transform(Emitter& e, std::string_view name, const Value& value, const std::optional<Value>& length,
                        int axis, std::string_view norm) {
  ir::Builder& b = e.b;
  if (name == "rfft" && is_complex(value.dtype))
    e.refuse("rfft takes real numbers; use fft, or take .real", ErrorKind::TypeError);
  axis = normalise_axis(e, axis, value.rank());
  Op* extent = value.axes[axis].extent;
  Op* n = checked_length(e, length            ? as_index(e, *length, "n")
                            : name == "irfft" ? b.mul(b.add(extent, -1), 2)
                                              : extent);
  Op* half = b.floor_div(n, 2);
  const DType real = is_float(value.dtype) ? part_type(value.dtype) : DType::F64;
  const DType dtype = complex_of(real);
  Op* scale = scale_for(e, norm, name.starts_with('i'), n, part_type(dtype));
  const Value source = padded(e, value, axis, name == "irfft" ? b.add(half, 1) : n);

  Ops shape = value.shape();
  // Unlike n, the extent itself is plainly equal to those of the arrays that the result will meet.
  shape[axis] = name == "rfft" ? b.add(half, 1) : length || name == "irfft" ? n : extent;
  const Value result = empty(e, shape, name == "irfft" ? real : dtype, spacing_of({value}));
  if (name.ends_with("rfft") && e.known(b.eq(b.mod(b.cast(n, DType::U64), 2), b.constant({DType::U64, 0})))) {
    const Transform transform(e, b.assume(half, {1, kLongestTransform}), dtype);
    Op* roots = roots_of_unity(b, n, transform.length(), dtype);
    for_each_batch(e, source, result, axis, scale, [&](const Batch& batch) {
      (name == "rfft" ? forward_in_pairs : backward_in_pairs)(b, transform, roots, batch);
    });
  } else {
    const Transform transform(e, n, dtype);
    for_each_batch(e, source, result, axis, scale,
                   [&](const Batch& batch) { transform_whole(b, transform, name, batch); });
  }
  return result;
}

Value frequencies(Emitter& e, const Value& length, const Value& spacing, bool one_sided) {
  ir::Builder& b = e.b;
  Op* n = as_shape(e, {length})[0];
  const Value one = python_number(b.real(ir::value_type(DType::F64), 1));
  const Value step = apply_operator(e, "divide", {one, apply_operator(e, "multiply", {length, spacing})});
  const Value counts = e.generate(DType::I64, {one_sided ? b.add(b.floor_div(n, 2), 1) : n}, [&](const Ops& k) {
    return b.cast(one_sided ? k[0] : b.select(b.lt(b.mul(k[0], 2), n), k[0], b.sub(k[0], n)), DType::I64);
  });
  return ufunc(e, "multiply", {counts, step});
}

}  // namespace tilery::frontend
