#include "frontend/fft/butterfly.h"

#include <cmath>
#include <numbers>

#include "ir/complex.h"

namespace tilery::frontend::fourier {
namespace {

Op* times(ir::Builder& b, Op* z, long double factor) {
  return times_real(b, z, b.real(ir::value_type(part_type(z->dtype())), static_cast<double>(factor)));
}

Op* turned_by_eighths(ir::Builder& b, Op* z, size_t eighths) {
  if (eighths % 2 == 1) z = times(b, b.add(z, times_minus_i(b, z)), std::numbers::sqrt2 / 2);
  return eighths < 2 ? z : times_minus_i(b, z);
}

// Terms u and n - u share their cosine and sine.
Ops odd_butterfly(ir::Builder& b, const Ops& x) {
  const size_t n = x.size();
  Ops y(n, x[0]);
  for (size_t u = 1; 2 * u < n; ++u) y[0] = b.add(y[0], b.add(x[u], x[n - u]));
  for (size_t t = 1; 2 * t < n; ++t) {
    Op* even = x[0];
    Op* odd = nullptr;
    for (size_t u = 1; 2 * u < n; ++u) {
      const long double angle = 2 * std::numbers::pi_v<long double> * (u * t % n) / n;
      even = b.add(even, times(b, b.add(x[u], x[n - u]), std::cos(angle)));
      Op* term = times(b, b.sub(x[u], x[n - u]), std::sin(angle));
      odd = odd ? b.add(odd, term) : term;
    }
    y[t] = b.add(even, times_minus_i(b, odd));
    y[n - t] = b.sub(even, times_minus_i(b, odd));
  }
  return y;
}

}  // namespace

Op* times_real(ir::Builder& b, Op* z, Op* factor) {
  return make_complex(b, b.mul(real_part(b, z), factor), b.mul(imaginary_part(b, z), factor));
}

Op* times_minus_i(ir::Builder& b, Op* z) {
  return make_complex(b, imaginary_part(b, z), b.apply(Kind::Neg, {real_part(b, z)}));
}

// Whole quarter turns come off exactly, which leaves a small angle with a small error.
Op* root_of_unity(ir::Builder& b, Op* k, Op* n) {
  const auto number = [&](double value) { return b.real(ir::value_type(DType::F64), value); };
  Op* turn = b.cast(n, DType::F64);
  Op* scaled = b.mul(b.cast(k, DType::F64), number(4));
  Op* quarters = b.apply(Kind::Rint, {b.apply(Kind::Div, {scaled, turn})});
  Op* angle = b.mul(b.apply(Kind::Div, {b.sub(b.mul(quarters, turn), scaled), turn}), number(std::numbers::pi / 2));
  Op* root = make_complex(b, b.apply(Kind::Cos, {angle}), b.apply(Kind::Sin, {angle}));
  const auto has_bit = [&](double bit) {
    Op* pairs = b.mul(quarters, number(0.5 / bit));
    return b.le(number(0.5), b.sub(pairs, b.apply(Kind::Floor, {pairs})));
  };
  root = b.select(has_bit(1), times_minus_i(b, root), root);
  return b.select(has_bit(2), b.apply(Kind::Neg, {root}), root);
}

Ops butterfly(ir::Builder& b, const Ops& x) {
  const size_t n = x.size();
  if (n % 2 == 1) return odd_butterfly(b, x);
  Ops evens;
  Ops odds;
  for (size_t u = 0; u < n; ++u) (u % 2 == 0 ? evens : odds).push_back(x[u]);
  evens = butterfly(b, evens);
  odds = butterfly(b, odds);
  Ops y(n);
  for (size_t t = 0; t < n / 2; ++t) {
    Op* turned = turned_by_eighths(b, odds[t], 8 * t / n);
    y[t] = b.add(evens[t], turned);
    y[t + n / 2] = b.sub(evens[t], turned);
  }
  return y;
}

}  // namespace tilery::frontend::fourier
