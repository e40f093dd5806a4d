// Element types as DLPack spells them.
#pragma once

#include <optional>

#include "support/dtype.h"

namespace tilery::dlpack {

struct DataType {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
  bool operator==(const DataType&) const = default;
};

constexpr DataType data_type(DType dtype) {
  constexpr std::string_view kFamilies = "iuf..cb";  // By code.
  const size_t code = dtype == DType::BF16 ? 4 : kFamilies.find(info(dtype).family);
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(bits_of(dtype)), 1};
}

constexpr std::optional<DType> dtype_of(DataType type) {
  for (size_t i = 0; i < std::size(kDTypes); ++i) {  // int64 comes before Index.
    if (data_type(static_cast<DType>(i)) == type) return static_cast<DType>(i);
  }
  return std::nullopt;
}

}  // namespace tilery::dlpack
