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
        return record.first->is(op->kind) && !op->flag(kAtomic) && array_of(record.first) == array_of(op) &&
               record.base == base &&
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
    return record.first->has(kWrites) || record.indexing == Indexing::Row;
  }

  std::pair<Indexing, int64_t> kind_of_record(const Op* op) const {
    if (op->is(Kind::Atomic) || op->flag(kAtomic) || plans_.at(op).indexing != Indexing::Pointer ||
        array_of(op)->flag(kByteStrides))
      return {Indexing::Pointer, 0};
    const int64_t stride = varying_.stride(offset_of(op)).value_or(0);
    const int64_t fields = op->is(Kind::Load) ? std::abs(stride) : stride;
    if (fields >= 2 && fields <= kSmallArray) return {Indexing::Interleaved, fields};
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
    if (std::ranges::count(seen, true) != count) return false;
    return count == record.fields || (record.fields <= 4 * count && has_masks(target_, array_of(record.first)));
  }

  void settle(const Record& record) {
    if (!pays(record)) return;
    const auto last = static_cast<int>(record.highest - record.lowest);
    const int fields = record.indexing == Indexing::Row ? last + 1 : static_cast<int>(record.fields);
    const Op* leader = record.first->is(Kind::Load) ? record.first : record.members.back().first;
    const bool backwards = varying_.stride(offset_of(leader)).value_or(0) < 0;
    for (const auto& [op, constant] : record.members)
      plans_[op] = {record.indexing, fields, static_cast<int>(constant - record.lowest), last, leader, backwards};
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

// Whether an offset counts along with the loop except where it wraps round or is clamped.
bool mostly_counts(Op* offset, const Op* index, const analysis::Varying& varying) {
  if (offset->dtype() != DType::Index) {
    const bool is_shifted = offset->is(Kind::Add) || offset->is(Kind::Sub);
    return (is_shifted || offset->is(Kind::Cast) || offset->is(Kind::Min) || offset->is(Kind::Mod)) &&
           (mostly_counts(offset->operands[0], index, varying) ||
            (offset->is(Kind::Add) && mostly_counts(offset->operands[1], index, varying)));
  }
  Linear sum = linear_form(offset);
  std::erase_if(sum.terms, [&](const Linear::Term& term) { return !varying(term.atom); });
  if (sum.terms.size() != 1 || sum.terms[0].factor != 1) return false;
  const Op* atom = sum.terms[0].atom;
  const auto counts = [&](Op* operand) { return mostly_counts(operand, index, varying); };
  if (atom->is(Kind::Cast) || atom->is(Kind::Mod) || atom->is(Kind::Assume)) return counts(atom->operands[0]);
  if (atom->is(Kind::Min) || atom->is(Kind::Max)) return std::ranges::any_of(atom->operands, counts);
  return atom->is(Kind::Select) ? counts(atom->operands[1]) || counts(atom->operands[2]) : atom == index;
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
    const bool plain = op->is(Kind::Load) || op->is(Kind::Store);
    if (!stride && plain && unit == 1 && !target.is_device() &&
        mostly_counts(offset_of(op), loop->body().args[0], varying))
      plans[op].indexing = Indexing::MostlyBlock;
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

// Which elements of one block of records are fields that take part, of live lanes.
Op* LaneAccess::record_mask(Op* mask, int block, int fields, const std::function<bool(int)>& takes_part) const {
  if (!mask) return nullptr;
  return b.shuffle({mask, b.splat(b.boolean(false), lanes_)}, lanes_from(lanes_, [&](int lane) {
                     const int at = block * lanes_ + lane;
                     return takes_part(at % fields) ? at / fields : lanes_;
                   }));
}

Op* LaneAccess::reversed(Op* vector) const {
  return vector ? b.shuffle({vector}, lanes_from(lanes_, [&](int lane) { return lanes_ - 1 - lane; })) : nullptr;
}

Op* LaneAccess::load_block(Op* array, Op* offset, Op* mask) const {
  Ops operands{array, offset};
  if (mask) operands.push_back(mask);
  // The hardware's prefetcher does not follow masked loads, which are all that short rows have.
  constexpr int64_t kBytesAhead = 2048;
  if (mask && offset->type.lanes == 1 && array->is(Kind::Param) && !target_.is_device())
    b.make(Kind::Prefetch, {}, {array, b.add(offset, kBytesAhead / bytes_of(array->dtype()))}, {.count = 1});
  return b.make(Kind::LoadLanes, value_type(array->dtype(), lanes_), operands,
                {.flags = mask ? 0 : alignment_of(array, offset)});
}

void LaneAccess::as_block_if_possible(Op* offsets, Op* mask, const std::function<void(Indexing, Op*)>& access) const {
  Op* first = b.make(Kind::Lane, value_type(DType::Index), {offsets, b.index(0)});
  Op* strays = b.ne(offsets, b.add(first, b.make(Kind::Iota, offsets->type, {})));
  Op* any_strays = b.make(Kind::Any, value_type(DType::Bool), {mask ? b.both(mask, strays) : strays});
  b.begin(Kind::If, {}, {b.invert(any_strays)}, {.flags = kLikely});
  access(Indexing::Block, first);
  b.enter(1);
  access(Indexing::Pointer, offsets);
  b.end();
}

Op* LaneAccess::load(const AccessPlan& plan, Op* array, Op* offset, Op* mask) const {
  if (plan.indexing == Indexing::MostlyBlock) {
    Op* loaded = b.var(value_type(array->dtype(), lanes_));
    as_block_if_possible(offset, mask, [&](Indexing way, Op* at) { b.store(loaded, load({way}, array, at, mask)); });
    return b.load(loaded);
  }
  if (plan.indexing == Indexing::Reversed)
    return reversed(load_block(array, b.add(offset, 1 - lanes_), reversed(mask)));
  if (plan.indexing != Indexing::Interleaved) return load_block(array, offset, mask);
  if (plan.backwards) {
    offset = b.add(offset, int64_t{1 - lanes_} * plan.fields);
    mask = reversed(mask);
  }
  // The array may end with the last field that is used, so the blocks stop there.
  const int end = (lanes_ - 1) * plan.fields + plan.last_field_used + 1;
  const auto is_used = [&](int field) { return field <= plan.last_field_used; };
  Ops blocks;
  for (int block = 0; block < plan.fields; ++block) {
    const int first = mask ? block * lanes_ : std::min(block * lanes_, end - lanes_);
    const int shift = block * lanes_ - first;
    Op* loaded = load_block(array, b.add(offset, first - plan.field), record_mask(mask, block, plan.fields, is_used));
    blocks.push_back(
        b.shuffle({loaded}, lanes_from(lanes_, [&](int lane) { return std::min(lane + shift, lanes_ - 1); })));
  }
  Op* field = pick_field(b, blocks, plan.field);
  return plan.backwards ? reversed(field) : field;
}

void LaneAccess::store(const AccessPlan& plan, Op* array, Op* value, Op* offset, Op* mask, int flags) const {
  if (plan.indexing == Indexing::MostlyBlock)
    return as_block_if_possible(offset, mask, [&](Indexing way, Op* at) { store({way}, array, value, at, mask, 0); });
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

// The processor's own prefetching loses track of steps this long.
void LaneAccess::prefetch_records(const AccessPlan& plan, Op* array, Op* offset) const {
  constexpr int64_t kLongStepBytes = 1024;
  const int64_t step = int64_t{lanes_} * plan.fields;
  if (!target_.is_device() && step * bytes_of(array->dtype()) >= kLongStepBytes)
    prefetch(array, b.add(offset, 4 * step), step);
}

void LaneAccess::store_records(Op* array, const Ops& fields, Op* offset, Op* mask, int flags) const {
  const auto is_stored = [&](int field) { return fields[field] != nullptr; };
  Ops filled = fields;
  std::ranges::replace(filled, nullptr, fields[0]);
  if (!mask && filled != fields) mask = b.splat(b.boolean(true), lanes_);
  const Ops blocks = interleave(b, filled);
  const auto count = static_cast<int>(blocks.size());
  for (int block = 0; block < count; ++block) {
    store({Indexing::Block}, array, blocks[block], b.add(offset, int64_t{block} * lanes_),
          record_mask(mask, block, count, is_stored), flags);
  }
}

}  // namespace tilery::transform
