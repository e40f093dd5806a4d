// How passes say what they decided, for Kernel.explain. Nothing is formatted unless the context has a listener.
#pragma once

#include <fmt/core.h>

#include "ir/builder.h"

namespace tilery::ir {

// In the order in which a report lists them under a line.
enum class Verdict : uint8_t {
  Fused,
  Temporary,
  Tiled,
  Rearranged,  // Any other change to loops: interchanged, unrolled, merged or split.
  Parallel,
  Sequential,
  Vectorised,
  Scalar,
  Proven,
  Guarded,  // Proven by a test per launch.
  Checked,
};

inline constexpr std::string_view kVerdictNames[] = {
    "fused",      "temporary",      "tiled",  "rearranged",        "parallel", "sequential",
    "vectorised", "not vectorised", "proven", "proven per launch", "checked",
};

struct Remark {
  const Source* source;
  Verdict verdict;
  std::string subject;  // Such as "loop i" or "a[i - 1]".
  std::string text;
};

struct Remarks {
  std::vector<Remark> list;
};

// What a user would call a loop, an array or an access.
std::string subject_of(const Context& context, const Op* op);

// An index or condition as Python, with "..." for what is too deep or has no name.
std::string expression_of(const Context& context, const Op* op);

// The text that a source spans; its first line, if it has several.
std::string quoted(const Source& source);

// Arguments that take work to compute belong under this.
inline bool listening(const Builder& b) { return b.context().remarks != nullptr; }

// `about` is of the old or the new function, and gives the line and the subject.
//   remark(b, Verdict::Rearranged, loop, "unrolled {} times", count);
template <class... Args>
void remark(const Context& context, Verdict verdict, const Op* about, fmt::format_string<Args...> text,
            Args&&... args) {
  if (!context.remarks) return;
  context.remarks->list.push_back(
      {about->source, verdict, subject_of(context, about), fmt::format(text, std::forward<Args>(args)...)});
}

template <class... Args>
void remark(const Builder& b, Verdict verdict, const Op* about, fmt::format_string<Args...> text, Args&&... args) {
  remark<Args...>(b.context(), verdict, about, text, std::forward<Args>(args)...);
}

// For a pass that tries something and may throw it away.
class Tentative {
 public:
  explicit Tentative(const Context& context)
      : remarks_(context.remarks), before_(remarks_ ? remarks_->list.size() : 0) {}

  // Takes back what was said since.
  void retract() const {
    if (remarks_) remarks_->list.resize(before_);
  }

 private:
  Remarks* remarks_;
  size_t before_;
};

}  // namespace tilery::ir
