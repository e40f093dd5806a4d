#pragma once

#include <cstdint>
#include <functional>

namespace tilery {

// Runs work that may recurse along a chain of so many operations, on a stack with room for that.
void with_stack_for(int64_t operations, const std::function<void()>& work);

}  // namespace tilery
