// For bench/interfaces.py: calls a kernel of the C++ front end.
#include <tilery/tilery.h>

using Vector = ty::Tensor<const float, 1>;

extern "C" int add_repeatedly(const float* x, const float* y, int64_t length, ty::Device device, int count) {
  static const ty::Kernel add([](const Vector& left, const Vector& right) -> Vector { return left + right; });
  for (; count > 0; --count) add({x, {length}, device}, {y, {length}, device});
  return 0;
}
