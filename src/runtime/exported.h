// The inside of a library that Kernel.export wrote. A manifest is linked together with this reader, so its format is
// free to change.
#pragma once

#include <string>

#include "runtime/plain_call.h"

namespace tilery::runtime {

struct Manifest {
  std::string architecture;
  Prototype prototype;
  Interface interface;
};

std::string text_of(const Manifest& manifest);

}  // namespace tilery::runtime

// The generated C declares these too: see python/tilery/_export.py.
extern "C" {

struct TyVariant {
  TyEntry entry;
  const char* manifest;
  const char* cubin;
  const char* cubin_end;
};

// `variants` ends with a null entry, and is the same in every call. Returns a TyStatus.
int tilery_run(const TyVariant* variants, const void* const* arguments, void* const* results, int device, void* stream);
const char* tilery_error();
void tilery_free(TyArray* result);
}
