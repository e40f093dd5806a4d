/* The types that callers of a kernel use from C. Exported headers repeat them, so they only ever gain statuses. */
#ifndef TILERY_TYPES_H
#define TILERY_TYPES_H

#include <stdbool.h>
#include <stdint.h>

enum { TY_MAX_RANK = 16 };

typedef enum TyStatus {
  TY_OK = 0,
  TY_MISMATCH = 1,     /* The code was not compiled for arguments like these. Nothing was touched. */
  TY_CHECK_FAILED = 2, /* An index was out of range, or the kernel raised another error. */
  TY_OUT_OF_MEMORY = 3,
  TY_DEVICE_ERROR = 4,
  TY_UNSUPPORTED = 5 /* This machine lacks the instructions or the GPU that the code is for. */
} TyStatus;

/* An array whose element type and rank the function that takes it knows. */
typedef struct TyArray {
  void* data; /* Element zero, on the device that runs the kernel. */
  int64_t shape[TY_MAX_RANK];
  int64_t strides[TY_MAX_RANK]; /* In bytes. */
  void* owner;                  /* Keeps a result's memory until it is freed. Ignored in an argument. */
} TyArray;

/* An array in C's order. */
static inline TyArray ty_dense(const void* data, int64_t item_bytes, int rank, const int64_t* shape) {
  TyArray array = {(void*)data, {0}, {0}, 0}; /* NOLINT: C has no nullptr. */
  for (int axis = rank - 1; axis >= 0; --axis) {
    array.shape[axis] = shape[axis];
    array.strides[axis] = item_bytes;
    item_bytes *= shape[axis];
  }
  return array;
}

#endif
