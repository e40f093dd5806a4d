// All that differs between the languages of the C family.
#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

namespace tilery::codegen {

// In a pattern, $0 to $9 stand for the operands and $* for all of them. $t is their type, $u the unsigned type that
// their arithmetic wraps in, and $f the suffix of maths functions on them.
struct Spelling {
  std::string_view key;  // An operation, then perhaps a dot and a type, or a family of types as NumPy names it.
  std::string_view pattern;
  std::string_view definition;  // What the source must hold once, if this is used.
};

struct Dialect {
  std::string_view prelude;  // Defines i8 to i64, u8 to u64 and f32.
  std::string_view global;   // Qualifies pointers to main memory.
  std::string_view shared;
  std::string_view restrict;
  std::string_view float32_suffix;
  bool addresses_are_buffers;  // An address is passed as a buffer and an offset.
  std::span<const Spelling> spellings;
  const Dialect* base;  // Has the spellings that this one lacks.

  // The spelling of the first key that has one, or null.
  const Spelling* find(std::initializer_list<std::string> keys) const;
};

extern const Dialect kCuda;
extern const Dialect kCudaSm80;  // And later.
extern const Dialect kOpenCl;

}  // namespace tilery::codegen
