#include "support/dtype.h"

#include <algorithm>

#include "support/error.h"

namespace tilery {

DType dtype_named(std::string_view name) {
  const auto* found = std::ranges::find(kDTypes, name, &DTypeInfo::name);
  expect(found != std::end(kDTypes), "a dtype is unknown");
  return static_cast<DType>(found - std::begin(kDTypes));
}

}  // namespace tilery
