#include "transform/expand/expansions.h"

namespace tilery::transform {

using namespace ir;

// By halving. Entry l of `counts` holds, in each field of 2**l bits, how many of the word's bits there are set.
Op* expand_nth_bit(Builder& b, const Target& target, Op* word, Op* rank) {
  if (target.vector_bytes == 64 && word->is(Kind::Splat)) return b.apply(Kind::NthBit, {word, rank});
  if (word->is(Kind::Splat)) word = word->operands[0];
  Ops counts = {word};
  for (const int64_t fields : {0x55555555, 0x33333333, 0x0f0f0f0f, 0x00ff00ff}) {
    Op* upper = b.apply(Kind::Shr, {counts.back(), b.integer(word->type, int64_t{1} << (counts.size() - 1))});
    Op* mask = b.integer(word->type, fields);
    counts.push_back(b.add(b.both(counts.back(), mask), b.both(upper, mask)));
  }
  Op* bit = b.integer(rank->type, 0);
  for (size_t level = counts.size(); level-- > 0;) {
    const int64_t width = int64_t{1} << level;
    Op* lower = b.both(b.apply(Kind::Shr, {counts[level], bit}), b.integer(rank->type, (int64_t{1} << width) - 1));
    Op* beyond = b.le(lower, rank);
    rank = b.select(beyond, b.sub(rank, lower), rank);
    bit = b.select(beyond, b.add(bit, width), bit);
  }
  return bit;
}

}  // namespace tilery::transform
