// For bench/interfaces.py: calls an exported kernel as a C program would.
#include "ty_add.h"

extern "C" int add_repeatedly(const float* x, const float* y, int64_t length, [[maybe_unused]] int device, int count) {
  for (; count > 0; --count) {
    const TyArray left = ty_dense(x, sizeof(float), 1, &length);
    const TyArray right = ty_dense(y, sizeof(float), 1, &length);
    TyArray sum;
#ifdef ON_GPU
    const int status = ty_add(&left, &right, &sum, device, nullptr);
#else
    const int status = ty_add(&left, &right, &sum);
#endif
    if (status != TY_OK) return status;
    ty_add_free(&sum);
  }
  return TY_OK;
}
