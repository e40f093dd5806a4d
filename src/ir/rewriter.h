// The base of most passes: copies a function through a Builder, which folds as it goes, and lets a subclass replace
// operations. Pure operations are copied when something asks for them, so a block may be copied any number of times
// with different arguments.
#pragma once

#include "ir/builder.h"

namespace tilery::ir {

// While one of these lives, new operations come from an old one's place in the source, and new loops take its name.
class Origin {
 public:
  Origin(Builder& builder, const Op* old);
  ~Origin();
  Origin(const Origin&) = delete;
  Origin& operator=(const Origin&) = delete;

 private:
  Builder& builder_;
  const Source* source_;
  std::string_view loop_name_;
};

class Rewriter {
 public:
  explicit Rewriter(const Function& old) : Rewriter(old, old.stage) {}
  Rewriter(const Function& old, Stage stage);
  virtual ~Rewriter() = default;
  Rewriter(const Rewriter&) = delete;
  Rewriter& operator=(const Rewriter&) = delete;

  Function run();

  // The new value for an old one.
  Op* map(Op* old);
  Ops map(std::span<Op* const> old);
  Op* map(const Linear& old);
  void bind(const Op* old, Op* value) { values_[old->id] = value; }

  // Copies an old block's operations to where the builder stands, and returns what it yields.
  Ops inline_block(const Block& old, const Ops& args = {});
  // The two halves of that: forgetting what an earlier copy of the block bound, and copying one operation.
  void start_block(const Block& old, const Ops& args = {});
  void emit(Op* old);

  Builder& builder() { return b; }

 protected:
  // Builds what replaces `old` and returns its value, if it has one.
  virtual Op* rewrite(Op* old) { return copy(old); }
  // The same operation on new operands, with its regions rewritten.
  Op* copy(Op* old) { return copy(old, old->attrs); }
  Op* copy(Op* old, Attributes attrs);

  const Function& old_function;
  Function new_function;
  Builder b;

 private:
  Ops values_;
};

// Removes what has no effect on arguments, results or errors.
void remove_dead_code(Function& function);

}  // namespace tilery::ir
