// Element types.
#pragma once

#include <cstdint>
#include <string_view>

namespace tilery {

// Index is a signed 64-bit integer that is known not to overflow: sizes, subscripts and Python's int.
enum class DType : uint8_t { Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, Index, C64, C128 };

struct DTypeInfo {
  std::string_view spelling;  // In the IR's text.
  std::string_view name;      // NumPy's.
  int bytes;
  char family;  // NumPy's kind: b, i, u, f or c.
};

inline constexpr DTypeInfo kDTypes[] = {
    {"bool", "bool", 1, 'b'},        {"i8", "int8", 1, 'i'},       {"i16", "int16", 2, 'i'},
    {"i32", "int32", 4, 'i'},        {"i64", "int64", 8, 'i'},     {"u8", "uint8", 1, 'u'},
    {"u16", "uint16", 2, 'u'},       {"u32", "uint32", 4, 'u'},    {"u64", "uint64", 8, 'u'},
    {"f16", "float16", 2, 'f'},      {"bf16", "bfloat16", 2, 'f'}, {"f32", "float32", 4, 'f'},
    {"f64", "float64", 8, 'f'},      {"index", "int", 8, 'i'},     {"c64", "complex64", 8, 'c'},
    {"c128", "complex128", 16, 'c'},
};

constexpr const DTypeInfo& info(DType dtype) { return kDTypes[static_cast<int>(dtype)]; }
DType dtype_named(std::string_view name);  // By NumPy's name.
constexpr int bytes_of(DType dtype) { return info(dtype).bytes; }
constexpr int bits_of(DType dtype) { return 8 * bytes_of(dtype); }
constexpr bool is_complex(DType dtype) { return info(dtype).family == 'c'; }
// Real or complex: its arithmetic rounds, and it has NaN.
constexpr bool is_float(DType dtype) { return info(dtype).family == 'f' || is_complex(dtype); }
constexpr bool is_signed(DType dtype) { return info(dtype).family == 'i'; }
constexpr bool is_unsigned(DType dtype) { return info(dtype).family == 'u'; }
constexpr bool is_integer(DType dtype) { return is_signed(dtype) || is_unsigned(dtype); }
constexpr bool is_half(DType dtype) { return dtype == DType::F16 || dtype == DType::BF16; }

// 16-bit floats are only loaded, stored and converted; arithmetic on them happens in float32.
constexpr DType compute_type(DType dtype) { return is_half(dtype) ? DType::F32 : dtype; }

// The type of a complex number's two parts; any other type is its own.
constexpr DType part_type(DType dtype) {
  return dtype == DType::C64 ? DType::F32 : dtype == DType::C128 ? DType::F64 : dtype;
}
// The narrowest complex type that holds a float.
constexpr DType complex_of(DType real) { return part_type(real) == DType::F64 ? DType::C128 : DType::C64; }

constexpr DType unsigned_of_size(int bytes) {
  return bytes == 1 ? DType::U8 : bytes == 2 ? DType::U16 : bytes == 4 ? DType::U32 : DType::U64;
}

}  // namespace tilery
