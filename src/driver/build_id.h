#pragma once

#include <string>

namespace tilery::driver {

// The linker's hash of the library or program that holds this compiler.
const std::string& build_id();

}  // namespace tilery::driver
