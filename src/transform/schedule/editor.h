// What the primitives share: a copy of a function with a few operations replaced, and facts about loops.
#pragma once

#include <unordered_map>

#include "transform/loops.h"
#include "transform/schedule/primitives.h"

namespace tilery::transform::schedule {

class Editor : public ir::Rewriter {
 public:
  using Rewriter::b;
  using Rewriter::copy;
  using Rewriter::Rewriter;

  // `edit` builds what replaces `old`, and returns its value.
  void replace_value(const ir::Op* old, std::function<ir::Op*()> edit) { edits_[old] = std::move(edit); }
  void replace(const ir::Op* old, std::function<void()> edit);
  // Sends an access to another array, at these subscripts.
  ir::Op* redirect(const ir::Op* access, ir::Op* array, const ir::Ops& subscripts);

  struct Header {
    ir::Op* extent;
    ir::Op* start;  // Null for zero.
    int64_t step;
    ir::Attributes attrs;
    const Source* source;
  };
  // An old loop's, with `suffix` added to its name.
  Header header_of(const ir::Op* loop, std::string_view suffix = {});
  // The same for the `extent` iterations from index `first` on.
  Header part_of(const ir::Op* loop, ir::Op* first, ir::Op* extent, std::string_view suffix = {});
  // Unlike Builder::loop, this keeps a loop of one iteration, for later steps may name it.
  void loop(Header header, const std::function<void(ir::Op*)>& body);

  // Copies the statements, which belong to a block that has been started.
  void emit_all(std::span<ir::Op* const> statements);
  // Binds a perfect nest's indices, and copies the light operations between its loops and then its body.
  void run_nest(const ir::Ops& nest, const std::function<ir::Op*(size_t level)>& index);
  // A check between two loops must fail even where the inner one is empty, so it also runs before the new nest.
  void run_checks(std::span<ir::Op* const> nest);

 private:
  ir::Op* rewrite(ir::Op* old) override;

  std::unordered_map<const ir::Op*, std::function<ir::Op*()>> edits_;
};

inline ir::Op* index_of(const ir::Op* loop) { return loop->body().args[0]; }
inline ir::Op* extent_of(const ir::Op* loop) { return loop->operands[0]; }

// A loop's coordinate in its first iteration.
ir::Linear origin_of(const ir::Op* loop);

// Whether sums of a few such indices cannot overflow.
bool is_moderate(const ir::Range& range);

// A name in backquotes.
std::string quoted(const ir::Op* named);

Verdict unjudged_obstacle(const ir::Ops& loops);
// Whether the loops are a perfect nest whose light operations may sink into the innermost.
Verdict sinking_obstacle(Dependences& dependences, const ir::Ops& nest);

}  // namespace tilery::transform::schedule
