#include "transform/lane_shuffles.h"

#include <numeric>

namespace tilery::transform {

using namespace ir;

namespace {

int smallest_factor(int number) {
  int factor = 2;
  while (number % factor != 0) ++factor;
  return factor;
}

}  // namespace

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

Op* fold_lanes(Builder& b, Kind combiner, Op* vector, int down_to) {
  if (down_to == 1 && vector->type.lanes > 1 && vector->dtype() == DType::Bool && combiner == Kind::Or)
    return b.make(Kind::Any, value_type(DType::Bool), {vector});
  while (vector->type.lanes > down_to) {
    std::vector<int> low(vector->type.lanes / 2);
    std::vector<int> high(low.size());
    std::iota(low.begin(), low.end(), 0);
    std::iota(high.begin(), high.end(), static_cast<int>(low.size()));
    vector = b.apply(combiner, {b.shuffle({vector}, low), b.shuffle({vector}, high)});
  }
  return vector;
}

}  // namespace tilery::transform
