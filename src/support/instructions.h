// The x86-64 microarchitecture levels, where 1 stands for everything below AVX2.
#pragma once

#include <string_view>

namespace tilery {

int host_level();
// Of "native", "x86-64" or "x86-64-vN".
int level_of(std::string_view architecture);

}  // namespace tilery
