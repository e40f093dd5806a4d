/* The C interface between a compiled kernel, its caller and the runtime. Compiled code reaches the runtime only
 * through TyRuntime, so it needs no symbol of Tilery's and no LLVM. */
#ifndef TILERY_ABI_H
#define TILERY_ABI_H

#include "tilery/types.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { TY_MAX_DETAILS = 20, TY_STOPPED = -1 };

/* An argument. `data` is the address of element zero, on whichever device runs the kernel. */
typedef struct TyArgument {
  void* data;
  const int64_t* shape;
  const int64_t* strides; /* In bytes. */
  int64_t scalar;         /* A number's bytes, in its own type, from the lowest byte up. */
} TyArgument;

/* A returned value: a view of an argument or of an output, or a number. */
typedef struct TyResult {
  int64_t offset; /* Bytes from the base's element zero; for a number, its bytes as in TyArgument.scalar. */
  int64_t shape[TY_MAX_RANK];
  int64_t strides[TY_MAX_RANK]; /* In bytes. */
} TyResult;

/* The first check that failed, and the integers that its message shows. */
typedef struct TyFailure {
  int64_t check; /* One more than the check's number; zero while none has failed. */
  int64_t details[TY_MAX_DETAILS];
} TyFailure;

typedef struct TyCall TyCall;

/* Runs iterations [begin, end) of a threaded loop and returns a TyStatus. */
typedef int32_t (*TyTask)(TyCall* call, const void* captures, int64_t begin, int64_t end);

/* Functions that return int32_t return a TyStatus. Those that return memory give null when there is none. */
typedef struct TyRuntime {
  /* Scratch memory on the call's device, aligned to 64 bytes. Tasks may call both; each releases only its own.
   * What a failed call leaves unreleased is released for it. */
  void* (*allocate)(TyCall* call, int64_t bytes);
  void (*release)(TyCall* call, void* memory);
  /* Memory that outlives the call, aligned to 64 bytes; the caller keeps it as output number `output`. */
  void* (*allocate_output)(TyCall* call, int64_t output, int64_t bytes);

  /* Covers [0, count) with tasks of at least `grain` iterations; on the calling thread alone if count <= grain. */
  int32_t (*run_tasks)(TyCall* call, TyTask task, const void* captures, int64_t count, int64_t grain);
  /* Records a failed check, unless one is recorded already. Tasks may call it. */
  void (*fail)(TyCall* call, int64_t check, const int64_t* details, int64_t count);

  /* Queues device kernel number `kernel` on `groups` groups (none, if that is not positive). Each parameter is
   * eight bytes: a device address, or a number as in TyArgument.scalar. */
  int32_t (*launch)(TyCall* call, int64_t kernel, int64_t groups, const int64_t* parameters);
  /* Waits for the queued kernels and copies device memory to the host; reports a check that failed in them. */
  int32_t (*read)(TyCall* call, void* to, const void* from, int64_t bytes);

  /* A tilery::Overlap between two array arguments, or within one if first == second. */
  int64_t (*overlap)(TyCall* call, int64_t first, int64_t second);
  /* tilery::simplify_space on `packed`. */
  void (*simplify_space)(int64_t* packed, int64_t rank, int64_t arrays);

  /* Hands the caller `count` words of the call's device, in which the kernel has put what it prints. Not for tasks. */
  int32_t (*report)(TyCall* call, const int64_t* words, int64_t count);

  /* Sorts unsigned keys of 4 or 8 bytes in the host's memory. Only places [first, last) are sure to hold their final
   * keys; nothing before them is greater, and nothing after them is smaller. Tasks may call it. */
  int32_t (*sort)(TyCall* call, void* keys, int64_t key_bytes, int64_t count, int64_t first, int64_t last);
  /* The same, but stable, and leaves in each key's place the position that it came from. */
  int32_t (*argsort)(TyCall* call, uint64_t* keys, int64_t count, int64_t first, int64_t last);
} TyRuntime;

struct TyCall {
  const TyRuntime* runtime;
  const TyArgument* arguments;
  TyResult* results;
  const volatile int* stop; /* Long loops return TY_STOPPED once this is not zero. */
  TyFailure failure;
};

/* A kernel's entry point; returns a TyStatus. */
typedef int32_t (*TyEntry)(TyCall* call);

#ifdef __cplusplus
}
#endif

#endif
