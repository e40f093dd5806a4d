#include "support/instructions.h"

// glibc's header is written for C and GCC.
#define _Bool bool  // NOLINT(bugprone-reserved-identifier, readability-identifier-naming)
#include <sys/platform/x86.h>
#undef _Bool

namespace tilery {

// Asks the C library, which leaves out what the kernel or GLIBC_TUNABLES has turned off.
int host_level() {
  const bool has_v3 = CPU_FEATURE_ACTIVE(AVX2) && CPU_FEATURE_ACTIVE(FMA) && CPU_FEATURE_ACTIVE(BMI2) &&
                      CPU_FEATURE_ACTIVE(F16C) && CPU_FEATURE_ACTIVE(LZCNT) && CPU_FEATURE_ACTIVE(MOVBE);
  const bool has_v4 = CPU_FEATURE_ACTIVE(AVX512F) && CPU_FEATURE_ACTIVE(AVX512BW) && CPU_FEATURE_ACTIVE(AVX512CD) &&
                      CPU_FEATURE_ACTIVE(AVX512DQ) && CPU_FEATURE_ACTIVE(AVX512VL);
  return !has_v3 ? 1 : has_v4 ? 4 : 3;
}

int level_of(std::string_view architecture) {
  if (architecture == "native") return host_level();
  return architecture == "x86-64" ? 1 : architecture.back() - '0';
}

}  // namespace tilery
