#include <unordered_map>

#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

class TemporaryNarrower : public Rewriter {
 public:
  explicit TemporaryNarrower(const Function& function) : Rewriter(function) {
    walk(function.body(), [&](const Op* op) {
      for (const Op* operand : op->operands) note_use(operand, op);
      for (const Block* region : op->regions) {
        for (const Op* value : region->yields) note_use(value, op);
      }
    });
  }

 private:
  void note_use(const Op* used, const Op* user) {
    const Op* array = used->is(Kind::Load) ? array_of(used) : used;
    if (!array->is(Kind::Alloc) || array->dtype() != DType::F32 || array->attrs.space != Space::Heap) return;
    if (used == array && (user->is(Kind::Load) || user->is(Kind::Store))) return;
    const DType wanted = user->is(Kind::Cast) && is_half(user->dtype()) ? user->dtype() : DType::F32;
    DType& type = types_.emplace(array, wanted).first->second;
    if (type != wanted || array->flag(kScheduled)) type = DType::F32;
  }

  Op* rewrite(Op* old) override {
    const auto narrowed = types_.find(is_access(old) ? array_of(old) : old);
    if (narrowed == types_.end() || narrowed->second == DType::F32) return copy(old);
    Ops operands = map(old->operands);
    if (old->is(Kind::Store)) operands[1] = b.cast(operands[1], narrowed->second);
    const Type type = old->is(Kind::Store) ? old->type : Type{old->type.form, narrowed->second};
    return b.make(old->kind, type, operands, old->attrs);
  }

  std::unordered_map<const Op*, DType> types_;  // By Alloc.
};

}  // namespace

Function narrow_temporaries(const Function& function, const Target& /*target*/) {
  return TemporaryNarrower(function).run();
}

}  // namespace tilery::transform
