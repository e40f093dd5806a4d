#include "support/error.h"

#include <fmt/core.h>

#include <algorithm>

namespace tilery {

std::string excerpt(const Source& source) {
  if (source.text.empty()) return fmt::format("  File \"{}\", line {}", source.file, source.line);
  std::string text = source.text;
  std::ranges::replace(text, '\t', ' ');
  text.erase(text.find_last_not_of(" \r\n") + 1);
  const int indent = std::min(source.column, static_cast<int>(std::min(text.find_first_not_of(' '), text.size())));
  return fmt::format("  File \"{}\", line {}\n    {}\n    {}{}", source.file, source.line, text.substr(indent),
                     std::string(source.column - indent, ' '),
                     std::string(std::max(1, source.end_column - source.column), '^'));
}

UserError::UserError(ErrorKind kind, const std::string& message, const Source* source)
    : std::runtime_error(source ? message + "\n" + excerpt(*source) : message),
      kind_(kind),
      has_source_(source != nullptr) {}

}  // namespace tilery
