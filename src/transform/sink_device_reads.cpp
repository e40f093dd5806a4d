#include <unordered_map>

#include "analysis/timeline.h"
#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

class ReadSinker : public Rewriter {
 public:
  explicit ReadSinker(const Function& function) : Rewriter(function), timeline_(function) {}

 private:
  Op* rewrite(Op* old) override {
    if (!old->is(Kind::Launch)) return copy(old);
    sinks_.clear();
    sunk_.clear();
    for (Op* value : captures(old->body())) follow(value, old);
    const Ops on_host = map(sunk_);
    const Op* launch = b.begin(Kind::Launch, {}, map(old->operands), old->attrs);
    for (Op* value : sunk_) emit(value);
    inline_block(old->body(), launch->body().args);
    for (size_t i = 0; i < sunk_.size(); ++i) bind(sunk_[i], on_host[i]);
    return b.end();
  }

  // Whether a value of the host's comes from a read that the kernel can repeat. Lists such values, operands first.
  bool follow(Op* value, const Op* launch) {
    if (const auto known = sinks_.find(value); known != sinks_.end()) return known->second;
    bool sinks = value->is(Kind::Load) && is_memory_access(value) && array_of(value)->attrs.space != Space::Private &&
                 timeline_.writes_between(array_of(value), value, launch).empty();
    if (sinks || (value->has(kPure) && !value->invariant())) {
      for (Op* operand : value->operands) sinks |= follow(operand, launch);
    }
    if (sinks) sunk_.push_back(value);
    return sinks_[value] = sinks;
  }

  analysis::Timeline timeline_;
  std::unordered_map<const Op*, bool> sinks_;
  Ops sunk_;
};

}  // namespace

Function sink_device_reads(const Function& function, const Target& /*target*/) { return ReadSinker(function).run(); }

}  // namespace tilery::transform
