/* tilery export examples/softmax.py:softmax 'float32[1024,1024]' --out lib
 * cc examples/c/softmax.c -Ilib -Llib -lty_softmax -Wl,-rpath,lib */
#include <stdio.h>

#include "ty_softmax.h"

int main(void) {
  const float numbers[] = {1, 1, 1, 1, 0, 0, 9, 9};
  const TyArray x = ty_dense(numbers, sizeof(float), 2, (int64_t[]){2, 4});
  TyArray y;
  const int status = ty_softmax(&x, &y);
  if (status != TY_OK) {
    fprintf(stderr, "%s\n", ty_softmax_error());
    return status;
  }
  printf("%g\n", *(float*)y.data);
  ty_softmax_free(&y);
  return 0;
}
