#include "transform/keep_records.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "ir/remarks.h"
#include "transform/loops.h"

namespace tilery::transform {

using namespace ir;

namespace {

// An offset as its variable part and its constant.
std::pair<Linear, int64_t> record_and_field(const Op* access) {
  Linear record = linear_form(offset_of(access));
  const int64_t field = std::exchange(record.constant, 0);
  return {record, field};
}

// Whether all that a loop does with an array is to one record in each iteration, outside any branch, and in an order
// that mixes its reads with its writes.
bool is_worth_keeping(const Op* loop, const Op* array) {
  Ops uses;
  walk(loop->body(), [&](Op* op) {
    if (op->has(kReads | kWrites) && may_alias(array_of(op), array)) uses.push_back(op);
  });
  const auto is_plain = [&](const Op* op) {
    return is_access(op) && !op->is(Kind::Atomic) && !op->flag(kAtomic) && op->parent == &loop->body() &&
           array_of(op) == array && record_and_field(op).first == record_and_field(uses[0]).first;
  };
  if (array->flag(kSelfOverlap) || !std::ranges::all_of(uses, is_plain)) return false;
  const auto write = std::ranges::find_if(uses, [](const Op* op) { return op->has(kWrites); });
  const auto is_other_field = [&](const Op* op) { return offset_of(op) != offset_of(uses[0]); };
  const auto interrupts = [&](const Op* op) { return !op->is((*write)->kind); };
  return std::ranges::any_of(uses, is_other_field) && std::any_of(write, uses.end(), interrupts);
}

class RecordKeeper : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  struct Field {
    Op* value = nullptr;
    const Op* write = nullptr;  // The last one.
  };
  using Record = std::map<int64_t, Field>;

  Op* rewrite(Op* old) override {
    if (is_memory_access(old) && records_.contains(array_of(old))) return access(old);
    const Ops arrays = is_parallel_loop(old) ? arrays_to_keep(old) : Ops{};
    if (arrays.empty()) return copy(old);
    for (const Op* array : arrays) records_[array] = {};
    inline_block(old->body(), b.begin(Kind::For, {}, map(old->operands), old->attrs)->body().args);
    for (Op* array : arrays) {
      remark(b, Verdict::Rearranged, array, "each iteration keeps its record in registers, and stores it last");
      for (const auto& [number, field] : records_.at(array)) {
        if (!field.write) continue;
        const Origin origin(b, field.write);
        b.store(map(array), field.value, {map(offset_of(field.write))});
      }
      records_.erase(array);
    }
    return b.end();
  }

  static Ops arrays_to_keep(const Op* loop) {
    Ops arrays;
    for (const Op* op : loop->body().ops) {
      if (!is_memory_access(op) || !op->has(kWrites) || inside(array_of(op), loop->body())) continue;
      if (std::ranges::count(arrays, array_of(op)) == 0) arrays.push_back(array_of(op));
    }
    const auto sees_memory = [](const Op* op) { return op->has(kEffect) && !op->is(Kind::While); };
    if (any_op(loop->body(), sees_memory)) return {};
    std::erase_if(arrays, [&](const Op* array) { return !is_worth_keeping(loop, array); });
    return arrays;
  }

  Op* access(const Op* old) {
    Op* array = map(array_of(old));
    Field& field = records_.at(array_of(old))[record_and_field(old).second];
    if (!field.value && old->has(kReads)) field.value = b.load(array, {map(offset_of(old))});
    if (old->is(Kind::Load)) return field.value;
    Op* value = map(stored_value(old));
    if (old->is(Kind::Update)) value = b.apply(old->attrs.combiner, {b.cast(field.value, value->dtype()), value});
    field = {b.cast(value, array->dtype()), old};
    return nullptr;
  }

  std::unordered_map<const Op*, Record> records_;  // By the old array.
};

}  // namespace

Function keep_records(const Function& function, const Target& /*target*/) { return RecordKeeper(function).run(); }

}  // namespace tilery::transform
