// Highway compiles this file once for each instruction set.
#include "runtime/sort_lanes.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/sort_lanes.cpp"
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4)
#include <hwy/foreach_target.h>
// It must come second.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tilery::runtime::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Orders lanes i and i ^ kPartner; the one with kUpper set gets the greater key.
template <size_t kPartner, size_t kUpper, class D>
HWY_INLINE hn::Vec<D> exchange(D d, hn::Vec<D> keys) {
  // Not hn::Iota, which only higher levels of optimisation fold.
  static constexpr hn::TFromD<D> kNumbers[kWidestVector] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const auto lane = hn::LoadU(d, kNumbers);
  const auto other = hn::TableLookupLanes(keys, hn::IndicesFromVec(d, hn::Xor(lane, hn::Set(d, kPartner))));
  return hn::IfThenElse(hn::TestBit(lane, hn::Set(d, kUpper)), hn::Max(keys, other), hn::Min(keys, other));
}

// Sorts each bitonic run of 2 * kGap lanes.
template <size_t kGap, class D>
HWY_INLINE hn::Vec<D> settle(D d, hn::Vec<D> keys) {
  if constexpr (kGap > 0) keys = settle<kGap / 2>(d, exchange<kGap, kGap>(d, keys));
  return keys;
}

template <size_t kRun, class D>
HWY_INLINE hn::Vec<D> sort_runs(D d, hn::Vec<D> keys) {
  if constexpr (kRun > 1) keys = settle<kRun / 4>(d, exchange<kRun - 1, kRun / 2>(d, sort_runs<kRun / 2>(d, keys)));
  return keys;
}

// A bitonic network in which every comparison points the same way, so those with a vector past the end are left out.
template <class Key>
void network(Key* keys, int64_t count) {
  constexpr hn::ScalableTag<Key> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  HWY_ALIGN Key row[kLongestNetwork];
  const int64_t vectors = (count + kLanes - 1) / kLanes;
  const int64_t whole = count / kLanes;
  const auto tail = hn::FirstN(d, count % kLanes);
  for (int64_t i = 0; i < whole; ++i)
    hn::Store(sort_runs<kLanes>(d, hn::LoadU(d, keys + i * kLanes)), d, row + i * kLanes);
  if (whole < vectors) {
    const auto padded = hn::IfThenElse(tail, hn::MaskedLoad(tail, d, keys + whole * kLanes), hn::Set(d, ~Key{0}));
    hn::Store(sort_runs<kLanes>(d, padded), d, row + whole * kLanes);
  }
  for (int64_t run = 1; run < vectors; run *= 2) {
    for (int64_t gap = run; gap > 0; gap /= 2) {
      // The upper of each pair has the gap's bit set. The first round folds a run onto its neighbour.
      for (int64_t upper = gap; upper < vectors; upper = (upper + 1) | gap) {
        Key* high = row + upper * kLanes;
        Key* low = row + (upper ^ (gap == run ? 2 * run - 1 : gap)) * kLanes;
        const auto x = hn::Load(d, low);
        const auto y = gap == run ? hn::Reverse(d, hn::Load(d, high)) : hn::Load(d, high);
        hn::Store(hn::Min(x, y), d, low);
        hn::Store(gap == run ? hn::Reverse(d, hn::Max(x, y)) : hn::Max(x, y), d, high);
      }
    }
    for (int64_t i = 0; i < vectors; ++i)
      hn::Store(settle<kLanes / 2>(d, hn::Load(d, row + i * kLanes)), d, row + i * kLanes);
  }
  for (int64_t i = 0; i < whole; ++i) hn::StoreU(hn::Load(d, row + i * kLanes), d, keys + i * kLanes);
  if (whole < vectors) hn::BlendedStore(hn::Load(d, row + whole * kLanes), tail, d, keys + whole * kLanes);
}

template <class Key>
int64_t split(Key* keys, int64_t count, Key pivot, Key* spare) {
  constexpr hn::ScalableTag<Key> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  int64_t below = 0;
  int64_t read = 0;
  for (; read + kLanes <= count; read += kLanes) {
    const auto some = hn::LoadU(d, keys + read);
    const auto is_below = hn::Lt(some, hn::Set(d, pivot));
    hn::StoreU(hn::Compress(some, is_below), d, keys + below);
    hn::StoreU(hn::CompressNot(some, is_below), d, spare + read - below);
    below += static_cast<int64_t>(hn::CountTrue(d, is_below));
  }
  for (; read < count; ++read) {
    const Key key = keys[read];
    keys[below] = spare[read - below] = key;
    below += key < pivot ? 1 : 0;
  }
  std::memcpy(keys + below, spare, (count - below) * sizeof(Key));
  return below;
}

void network_32(uint32_t* keys, int64_t count) { network(keys, count); }
void network_64(uint64_t* keys, int64_t count) { network(keys, count); }
int64_t split_32(uint32_t* keys, int64_t count, uint32_t pivot, uint32_t* spare) {
  return split(keys, count, pivot, spare);
}
int64_t split_64(uint64_t* keys, int64_t count, uint64_t pivot, uint64_t* spare) {
  return split(keys, count, pivot, spare);
}

}  // namespace tilery::runtime::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilery::runtime {

HWY_EXPORT(network_32);
HWY_EXPORT(network_64);
HWY_EXPORT(split_32);
HWY_EXPORT(split_64);

template <>
void sort_by_network(uint32_t* keys, int64_t count) {
  HWY_DYNAMIC_DISPATCH(network_32)(keys, count);
}

template <>
void sort_by_network(uint64_t* keys, int64_t count) {
  HWY_DYNAMIC_DISPATCH(network_64)(keys, count);
}

template <>
int64_t split_below(uint32_t* keys, int64_t count, uint32_t pivot, uint32_t* spare) {
  return HWY_DYNAMIC_DISPATCH(split_32)(keys, count, pivot, spare);
}

template <>
int64_t split_below(uint64_t* keys, int64_t count, uint64_t pivot, uint64_t* spare) {
  return HWY_DYNAMIC_DISPATCH(split_64)(keys, count, pivot, spare);
}

}  // namespace tilery::runtime
#endif
