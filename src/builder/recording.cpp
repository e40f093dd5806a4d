#include "builder/recording.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "support/dlpack_types.h"

namespace ty::detail {
namespace {

thread_local Recording* recording = nullptr;
std::atomic<uint64_t> recordings = 0;

const tilery::Source* add_source(tilery::ir::Builder& b, Line line) {
  return &b.function().context->sources.emplace_back(tilery::Source{line.file_name(), static_cast<int>(line.line())});
}

}  // namespace

tilery::DType native(DType dtype) { return tilery::dlpack::dtype_of({dtype.code, dtype.bits, 1}).value(); }

Recording::Recording(bool reorder, Line definition)
    : e("kernel", reorder), first_id_(++recordings << 32), outer_(std::exchange(recording, this)) {
  e.b.source = add_source(e.b, definition);
}

Recording::~Recording() { recording = outer_; }

Recording& Recording::current() {
  if (!recording) throw Error("CompileError", "Tilery's values exist only within the function of a ty::Kernel");
  return *recording;
}

uint64_t Recording::add(Entry entry) {
  entries_.emplace_back(std::move(entry));
  return first_id_ + entries_.size() - 1;
}

const Recording::Entry& Recording::entry(uint64_t id) const {
  if (id - first_id_ >= entries_.size() || !entries_[id - first_id_]) {
    e.refuse("a value is used outside the loop, branch or kernel that made it; carry it in a ty::Variable or an array");
  }
  return *entries_[id - first_id_];
}

frontend::Values Recording::operator[](const std::vector<Value>& values) const {
  frontend::Values found;
  for (const Value& value : values) found.push_back((*this)[value]);
  return found;
}

void Recording::within(const std::function<void()>& body) {
  const auto before = std::ssize(entries_);
  body();
  std::fill(entries_.begin() + before, entries_.end(), std::nullopt);
}

Located::Located(Line line)
    : builder_(Recording::current().e.b), before_(std::exchange(builder_.source, add_source(builder_, line))) {}

}  // namespace ty::detail
