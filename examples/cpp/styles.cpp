// The three styles in C++. The first argument, if there is one, names a target.
#include <tilery/tilery.h>

#include <iostream>

using Matrix = ty::Tensor<const float, 2>;
using Result = ty::Tensor<float, 2>;

Result softmax(const Matrix& x) {
  const ty::Over rows{.axis = -1, .keepdims = true};
  const ty::Value e = exp(x - max(x, rows));
  return e / sum(e, rows);
}

Result product(const Matrix& x, const Matrix& y) {
  const ty::Value out = ty::empty<float>({x.shape(0), y.shape(1)});
  ty::tile(x.shape(0), y.shape(1), [&](const ty::Tile& i, const ty::Tile& j) {
    const ty::Value sums = ty::zeros<float>({i.size(), j.size()});
    ty::tile(x.shape(1), [&](const ty::Tile& k) { sums += matmul(x[{i, k}], y[{k, j}]); });
    out[{i, j}] = sums;
  });
  return out;
}

ty::Scalar<float> total_volume(const ty::Tensor<const float, 3>& matrices) {
  ty::Variable total(ty::astype<float>(0));
  ty::grid(matrices.shape(0), [&](const ty::Value& p) { total += det(matrices[p]); });
  return ty::Value(total);
}

int main(int count, char** words) try {
  const ty::Options options{.target = count > 1 ? words[1] : ""};
  const float numbers[] = {1, 2, 3, 4, 0, 0, 5, 5};
  const ty::View<const float, 2> x(numbers, {4, 2});
  const ty::View<const float, 2> transposed(numbers, {2, 4}, {1, 2});

  std::cout << ty::Kernel(softmax, options)(x)(3, 0) << '\n';
  std::cout << ty::Kernel(product, options)(transposed, x)(0, 1) << '\n';
  std::cout << ty::Kernel(total_volume, options)({numbers, {2, 2, 2}}) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
