#include "transform/device_kernel.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

bool is_checked_launch(const Op* op) { return op->is(Kind::Launch) && can_fail(op); }

class FailureStopper : public Rewriter {
 public:
  FailureStopper(const Function& function, const Target& target) : Rewriter(function), target_(target) {}

 private:
  Op* rewrite(Op* old) override {
    may_have_failed_ |= is_loop(old) && any_op(old, is_checked_launch);
    Op* value = old->is(Kind::Launch) && may_have_failed_ ? launch_unless_failed(old) : copy(old);
    may_have_failed_ |= is_checked_launch(old);
    return value;
  }

  Op* launch_unless_failed(const Op* old) {
    const Ops ids = b.begin(Kind::Launch, {}, map(old->operands), old->attrs)->body().args;
    Op* failed = b.make(Kind::Failed, value_type(DType::Bool), {});
    // The kernel's own checks may fail while a group is starting, and threads that cooperate must leave together.
    const auto cooperates = [](const Op* op) { return op->is(Kind::Barrier) || op->is(Kind::WarpXor); };
    if (can_fail(old) && any_op(old->body(), cooperates)) {
      const auto threads = static_cast<int>(old->attrs.count);
      failed =
          b.cast(reduce_across_team(b, target_, Kind::Max, b.cast(failed, DType::I32), ids[1], threads), DType::Bool);
    }
    b.make(Kind::Check, {}, {b.invert(failed)},
           {.error = ErrorKind::RuntimeError, .text = "a check failed in an earlier kernel"});
    inline_block(old->body(), ids);
    return b.end();
  }

  const Target& target_;
  bool may_have_failed_ = false;
};

}  // namespace

Function stop_after_failure(const Function& function, const Target& target) {
  return FailureStopper(function, target).run();
}

}  // namespace tilery::transform
