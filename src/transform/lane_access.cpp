#include "transform/lane_access.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "transform/lane_shuffles.h"
#include "transform/loops.h"

namespace tilery::transform {

using namespace ir;

namespace {

bool has_masks(const Target& target, const Op* array) {
  return target.smallest_masked_bytes > 0 && bytes_of(array->dtype()) >= target.smallest_masked_bytes;
}

// Accesses of one kind to the fields of one record.
struct Record {
  const Op* first;
  Linear base;
  Indexing indexing;
  int64_t fields;  // For a Row, the most that it may have.
  int64_t lowest;
  int64_t highest;
  std::vector<std::pair<const Op*, int64_t>> members;  // With the constant part of their offsets.
};

class RecordFinder {
 public:
  RecordFinder(const Op* loop, const analysis::Varying& varying, const Target& target, AccessPlans& plans)
      : loop_(loop), varying_(varying), target_(target), plans_(plans) {}

  void search(const Block& block) {
    std::vector<Record> open;
    const auto close_if = [&](const auto& done) {
      std::erase_if(open, [&](const Record& record) { return done(record) && (settle(record), true); });
    };
    for (const Op* op : block.ops) {
      for (const Block* region : op->regions) search(*region);
      if (!op->regions.empty()) close_if([](const Record& record) { return waits_or_keeps(record); });
      // The first read of a record reads all of it, which must not pass a check that protects a later field.
      if (op->has(kFails)) close_if([](const Record& record) { return record.first->is(Kind::Load); });
      if (!is_memory_access(op)) continue;
      Linear base = linear_form(offset_of(op));
      const int64_t constant = std::exchange(base.constant, 0);
      const auto joins = [&](const Record& record) {
        return record.first->is(op->kind) && array_of(record.first) == array_of(op) && record.base == base &&
               std::max(record.highest, constant) - std::min(record.lowest, constant) < record.fields;
      };
      close_if([&](const Record& record) {
        return waits_or_keeps(record) && (record.first->has(kWrites) || op->has(kWrites)) &&
               may_alias(array_of(record.first), array_of(op)) && !joins(record);
      });
      auto record = std::ranges::find_if(open, joins);
      if (record == open.end()) {
        const auto [indexing, fields] = kind_of_record(op);
        if (indexing == Indexing::Pointer) continue;
        record = open.insert(record, {op, base, indexing, fields, constant, constant, {}});
      }
      record->lowest = std::min(record->lowest, constant);
      record->highest = std::max(record->highest, constant);
      record->members.emplace_back(op, constant);
    }
    close_if([](const Record&) { return true; });
  }

 private:
  // Stores wait for the last of their record, and a row is kept from its first load: memory must not change between.
  static bool waits_or_keeps(const Record& record) {
    return record.first->is(Kind::Store) || record.indexing == Indexing::Row;
  }

  std::pair<Indexing, int64_t> kind_of_record(const Op* op) const {
    const bool plain = op->is(Kind::Load) || op->is(Kind::Store);
    if (!plain || plans_.at(op).indexing != Indexing::Pointer || array_of(op)->flag(kByteStrides))
      return {Indexing::Pointer, 0};
    const int64_t stride = varying_.stride(offset_of(op)).value_or(0);
    if (stride >= 2 && stride <= kSmallArray) return {Indexing::Interleaved, stride};
    return {op->is(Kind::Load) && !target_.is_device() ? Indexing::Row : Indexing::Pointer, loop_->attrs.count};
  }

  bool pays(const Record& record) const {
    const int64_t span = record.highest - record.lowest + 1;
    const auto count = std::ssize(record.members);
    if (record.indexing == Indexing::Row) {
      return span > 1 && 2 * count > span && loop_->attrs.count >= 4 &&
             std::has_single_bit(static_cast<uint64_t>(loop_->attrs.count)) &&
             (std::has_single_bit(static_cast<uint64_t>(span)) || has_masks(target_, array_of(record.first)));
    }
    if (record.first->is(Kind::Load)) return record.fields <= 4 * count;
    std::vector<bool> seen(record.fields);
    for (const auto& [op, constant] : record.members) seen[constant - record.lowest] = true;
    return count == record.fields && std::ranges::count(seen, true) == count;
  }

  void settle(const Record& record) {
    if (!pays(record)) return;
    const auto last = static_cast<int>(record.highest - record.lowest);
    const int fields = record.indexing == Indexing::Row ? last + 1 : static_cast<int>(record.fields);
    const Op* leader = record.first->is(Kind::Load) ? record.first : record.members.back().first;
    for (const auto& [op, constant] : record.members)
      plans_[op] = {record.indexing, fields, static_cast<int>(constant - record.lowest), last, leader};
  }

  const Op* loop_;
  const analysis::Varying& varying_;
  const Target& target_;
  AccessPlans& plans_;
};

// An atomic update waits for the next one in its block, unless something between them could tell.
void find_waiting_updates(const Block& block, AccessPlans& plans) {
  std::vector<const Op*> waiting;
  for (const Op* op : block.ops) {
    for (const Block* region : op->regions) find_waiting_updates(*region, plans);
    const bool is_memory = is_memory_access(op);
    const bool in_turns =
        is_memory && op->is(Kind::Update) && op->flag(kAtomic) && plans[op].indexing != Indexing::Local;
    const auto notices = [&](const Op* update) {
      return is_memory && may_alias(array_of(update), array_of(op)) &&
             !(in_turns && array_of(update) == array_of(op) && update->attrs == op->attrs);
    };
    if (!op->regions.empty() || op->has(kEffect) || std::ranges::any_of(waiting, notices)) waiting.clear();
    if (!in_turns) continue;
    if (!waiting.empty()) plans[waiting.back()].waits = true;
    waiting.push_back(op);
  }
}

}  // namespace

AccessPlans plan_accesses(const Op* loop, const analysis::Varying& varying, const Target& target) {
  AccessPlans plans;
  walk(loop->body(), [&](const Op* op) {
    if (!is_memory_access(op)) return;
    const std::optional<int64_t> stride = varying.stride(offset_of(op));
    const int64_t unit = array_of(op)->flag(kByteStrides) ? bytes_of(array_of(op)->dtype()) : 1;
    plans[op].indexing = stride == 0                 ? Indexing::Uniform
                         : stride == unit            ? Indexing::Block
                         : stride == -1 && unit == 1 ? Indexing::Reversed
                                                     : Indexing::Pointer;
    if (inside(array_of(op), loop->body())) plans[op].indexing = Indexing::Local;
  });
  RecordFinder(loop, varying, target, plans).search(loop->body());
  find_waiting_updates(loop->body(), plans);
  return plans;
}

int LaneAccess::alignment_of(Op* array, Op* offset) const {
  if (!target_.is_device() || offset->type.lanes > 1) return 0;
  const int elements = std::min(lanes_, target_.vector_bytes / bytes_of(array->dtype()));
  return is_multiple(b, offset, elements) && is_aligned(b, array) ? kAligned : 0;
}

bool LaneAccess::can_mask(const Op* array) const { return has_masks(target_, array); }

// Which elements of one block of records belong to live lanes.
Op* LaneAccess::record_mask(Op* mask, int block, int fields, int last_field) const {
  if (!mask) return nullptr;
  return b.shuffle({mask, b.splat(b.boolean(false), lanes_)}, lanes_from(lanes_, [&](int lane) {
                     const int at = block * lanes_ + lane;
                     return at % fields <= last_field ? at / fields : lanes_;
                   }));
}

Op* LaneAccess::reversed(Op* vector) const {
  return vector ? b.shuffle({vector}, lanes_from(lanes_, [&](int lane) { return lanes_ - 1 - lane; })) : nullptr;
}

Op* LaneAccess::load_block(Op* array, Op* offset, Op* mask) const {
  Ops operands{array, offset};
  if (mask) operands.push_back(mask);
  return b.make(Kind::LoadLanes, value_type(array->dtype(), lanes_), operands,
                {.flags = mask ? 0 : alignment_of(array, offset)});
}

Op* LaneAccess::load(const AccessPlan& plan, Op* array, Op* offset, Op* mask) const {
  if (plan.indexing == Indexing::Reversed)
    return reversed(load_block(array, b.add(offset, 1 - lanes_), reversed(mask)));
  if (plan.indexing != Indexing::Interleaved) return load_block(array, offset, mask);
  // The array may end with the last field that is used, so the blocks stop there.
  const int end = (lanes_ - 1) * plan.fields + plan.last_field_used + 1;
  Ops blocks;
  for (int block = 0; block < plan.fields; ++block) {
    const int first = mask ? block * lanes_ : std::min(block * lanes_, end - lanes_);
    const int shift = block * lanes_ - first;
    Op* loaded = load_block(array, b.add(offset, first - plan.field),
                            record_mask(mask, block, plan.fields, plan.last_field_used));
    blocks.push_back(
        b.shuffle({loaded}, lanes_from(lanes_, [&](int lane) { return std::min(lane + shift, lanes_ - 1); })));
  }
  return pick_field(b, blocks, plan.field);
}

void LaneAccess::store(const AccessPlan& plan, Op* array, Op* value, Op* offset, Op* mask, int flags) const {
  if (plan.indexing == Indexing::Reversed)
    return store({Indexing::Block}, array, reversed(value), b.add(offset, 1 - lanes_), reversed(mask), 0);
  Ops operands{array, value, offset};
  if (mask) operands.push_back(mask);
  b.make(Kind::StoreLanes, {}, operands, {.flags = mask ? 0 : flags | alignment_of(array, offset)});
}

void LaneAccess::prefetch(Op* array, Op* offset, int64_t elements) const {
  for (int lane = 0; lane < elements; lane += kCacheLine / bytes_of(array->dtype())) {
    b.make(Kind::Prefetch, {}, {array, b.add(offset, lane)});
  }
}

void LaneAccess::store_records(Op* array, const Ops& fields, Op* offset, Op* mask, int flags) const {
  const Ops blocks = interleave(b, fields);
  const auto count = static_cast<int>(blocks.size());
  for (int block = 0; block < count; ++block) {
    store({Indexing::Block}, array, blocks[block], b.add(offset, int64_t{block} * lanes_),
          record_mask(mask, block, count, count), flags);
  }
}

}  // namespace tilery::transform
