// Errors that a user can cause, kept apart from faults of the compiler.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace tilery {

// Each is raised in Python as the exception of the same name.
enum class ErrorKind : uint8_t {
  CompileError,
  RaceError,
  IndexError,
  ValueError,
  TypeError,
  OverflowError,
  ZeroDivisionError,
  AssertionError,
  LinAlgError,
  MemoryError,
  RuntimeError,
  UnboundLocalError,
};

inline constexpr std::string_view kErrorNames[] = {
    "CompileError",      "RaceError",      "IndexError",  "ValueError",  "TypeError",    "OverflowError",
    "ZeroDivisionError", "AssertionError", "LinAlgError", "MemoryError", "RuntimeError", "UnboundLocalError",
};

// A span of one line of the user's source. Columns count characters from zero.
struct Source {
  std::string file;
  int line = 0;
  int column = 0;
  int end_column = 0;
  std::string text;  // The whole line, if it is known.
};

// The file and line number, then the line with carets under the span.
std::string excerpt(const Source& source);

class UserError : public std::runtime_error {
 public:
  // `message` gives the cause and a remedy; the excerpt of `source`, if there is one, follows it.
  UserError(ErrorKind kind, const std::string& message, const Source* source = nullptr);
  ErrorKind kind() const { return kind_; }
  bool has_source() const { return has_source_; }

 private:
  ErrorKind kind_;
  bool has_source_;
};

class InternalError : public std::logic_error {
 public:
  explicit InternalError(const std::string& what) : std::logic_error("internal error in Tilery: " + what) {}
};

inline void expect(bool holds, const char* what) {
  if (!holds) throw InternalError(what);
}

}  // namespace tilery
