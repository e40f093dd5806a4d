#include "transform/lane_access.h"

#include <algorithm>
#include <utility>

#include "transform/loops.h"

namespace tilery::transform {

using namespace ir;

namespace {

// Accesses of one kind to the fields of one record.
struct Record {
  const Op* first;
  Linear base;
  int64_t fields;
  int64_t lowest;
  int64_t highest;
  std::vector<std::pair<const Op*, int64_t>> members;  // With the constant part of their offsets.
};

void settle(const Record& record, AccessPlans& plans) {
  const auto span = static_cast<int>(record.highest - record.lowest);
  const auto count = std::ssize(record.members);
  if (record.first->is(Kind::Store)) {
    std::vector<bool> seen(record.fields);
    for (const auto& [op, constant] : record.members) seen[constant - record.lowest] = true;
    if (count != record.fields || std::ranges::count(seen, true) != count) return;
  } else if (record.fields > 4 * count) {
    return;
  }
  for (const auto& [op, constant] : record.members) {
    plans[op] = {Indexing::Interleaved, static_cast<int>(record.fields), static_cast<int>(constant - record.lowest),
                 span, record.members.back().first};
  }
}

void find_records(const Block& block, const analysis::Varying& varying, AccessPlans& plans) {
  std::vector<Record> open;
  const auto close_if = [&](const auto& done) {
    std::erase_if(open, [&](const Record& record) { return done(record) && (settle(record, plans), true); });
  };
  for (const Op* op : block.ops) {
    for (const Block* region : op->regions) find_records(*region, varying, plans);
    if (!op->regions.empty()) close_if([](const Record& record) { return record.first->is(Kind::Store); });
    // The first read of a record reads all of it, which must not pass a check that protects a later field.
    if (op->has(kFails)) close_if([](const Record& record) { return record.first->is(Kind::Load); });
    if (!is_memory_access(op)) continue;
    const int64_t fields = varying.stride(offset_of(op)).value_or(0);
    Linear base = linear_form(offset_of(op));
    const int64_t constant = std::exchange(base.constant, 0);
    const auto joins = [&](const Record& record) {
      return record.first->is(op->kind) && array_of(record.first) == array_of(op) && record.base == base &&
             std::max(record.highest, constant) - std::min(record.lowest, constant) < fields;
    };
    // Stores wait for the last of their record, so nothing else may touch the array in between.
    close_if([&](const Record& record) {
      return record.first->is(Kind::Store) && may_alias(array_of(record.first), array_of(op)) && !joins(record);
    });
    if (fields < 2 || fields > kSmallArray || array_of(op)->flag(kByteStrides) ||
        !(op->is(Kind::Load) || op->is(Kind::Store)))
      continue;
    auto record = std::ranges::find_if(open, joins);
    if (record == open.end()) record = open.insert(record, {op, base, fields, constant, constant, {}});
    record->lowest = std::min(record->lowest, constant);
    record->highest = std::max(record->highest, constant);
    record->members.emplace_back(op, constant);
  }
  close_if([](const Record&) { return true; });
}

int smallest_factor(int number) {
  int factor = 2;
  while (number % factor != 0) ++factor;
  return factor;
}

std::vector<int> lanes_from(int count, const std::function<int(int)>& source) {
  std::vector<int> lanes(count);
  for (int lane = 0; lane < count; ++lane) lanes[lane] = source(lane);
  return lanes;
}

// Splitting by one prime factor at a time takes far fewer shuffles: 36 rather than 72 for nine fields.
Op* pick_field(Builder& b, const Ops& blocks, int field) {
  if (blocks.size() == 1) return blocks[0];
  const int factor = smallest_factor(static_cast<int>(blocks.size()));
  const std::vector<int> lanes =
      lanes_from(blocks[0]->type.lanes, [&](int lane) { return lane * factor + field % factor; });
  Ops thinned;
  for (auto first = blocks.begin(); first != blocks.end(); first += factor)
    thinned.push_back(b.shuffle({first, first + factor}, lanes));
  return pick_field(b, thinned, field / factor);
}

Ops interleave(Builder& b, const Ops& fields) {
  if (fields.size() == 1) return fields;
  const int factor = smallest_factor(static_cast<int>(fields.size()));
  const int width = fields[0]->type.lanes;
  std::vector<Ops> streams(factor);
  for (size_t field = 0; field < fields.size(); ++field) streams[field % factor].push_back(fields[field]);
  for (Ops& stream : streams) stream = interleave(b, stream);
  Ops blocks;
  for (size_t i = 0; i < streams[0].size(); ++i) {
    Ops sources;
    for (const Ops& stream : streams) sources.push_back(stream[i]);
    for (int part = 0; part < factor; ++part) {
      blocks.push_back(b.shuffle(sources, lanes_from(width, [&](int lane) {
                                   const int at = part * width + lane;
                                   return at % factor * width + at / factor;
                                 })));
    }
  }
  return blocks;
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
  });
  if (!target.is_device()) find_records(loop->body(), varying, plans);
  return plans;
}

int LaneAccess::alignment_of(Op* array, Op* offset) const {
  if (!target_.is_device() || offset->type.lanes > 1) return 0;
  const int elements = std::min(lanes_, target_.vector_bytes / bytes_of(array->dtype()));
  return is_multiple(b, offset, elements) && is_aligned(b, array) ? kAligned : 0;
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
    const int first = std::min(block * lanes_, end - lanes_);
    const int shift = block * lanes_ - first;
    Op* loaded = load_block(array, b.add(offset, first - plan.field), nullptr);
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

void LaneAccess::store_records(Op* array, const Ops& fields, Op* offset, int flags) const {
  for (Op* block : interleave(b, fields)) {
    store({Indexing::Block}, array, block, offset, nullptr, flags);
    offset = b.add(offset, lanes_);
  }
}

}  // namespace tilery::transform
