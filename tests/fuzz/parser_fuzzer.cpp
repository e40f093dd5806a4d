// For libFuzzer: any text is refused with a message, or is valid IR whose printed form reads back the same.
#include <cstdlib>

#include "ir/text.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {  // NOLINT(readability-identifier-naming)
  std::string printed;
  try {
    printed = tilery::ir::print(tilery::ir::parse({data, size}));
  } catch (const tilery::UserError&) {
    return 0;
  }
  if (tilery::ir::print(tilery::ir::parse(printed)) != printed) std::abort();
  return 0;
}
