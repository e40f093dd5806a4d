// Highway's vqsort does the bulk. Around it, keys are split at sampled pivots: to share them among threads, and to
// leave alone the parts whose order nobody asked for.
#include "runtime/sort.h"

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <new>
#include <vector>

#include "runtime/memory_pool.h"
#include "runtime/sort_lanes.h"
#include "runtime/thread_pool.h"
#include "support/threads.h"

namespace tilery::runtime {
namespace {

constexpr int64_t kShortestShared = 1 << 14;
constexpr int64_t kShortestSplit = 128;
constexpr int kMostRounds = 24;  // Of splitting, so that no input makes it quadratic.

template <class Key>
class Scratch {
 public:
  explicit Scratch(int64_t count) {  // NOLINT(*-member-init): it is scratch.
    if (count <= std::ssize(near_)) return;
    far_.reset(allocate_host(count * static_cast<int64_t>(sizeof(Key))));
    if (!far_) throw std::bad_alloc();
  }
  Key* get() { return far_ ? static_cast<Key*>(far_.get()) : near_.data(); }

 private:
  std::array<Key, 1024> near_;
  std::unique_ptr<void, ReleaseHost> far_;
};

template <class Key>
void sort_alone(Key* keys, int64_t count) {
  if (count <= kLongestNetwork) return sort_by_network(keys, count);
  thread_local const hwy::Sorter sorter;
  sorter(keys, count, hwy::SortAscending());
}

template <class Body>
void on_threads(int64_t count, int64_t grain, Body body) {
  const Chunk chunk = [](void* context, int64_t begin, int64_t end) {
    (*static_cast<Body*>(context))(begin, end);
    return int32_t{0};
  };
  parallel_for(chunk, &body, count, grain);
}

struct Span {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t size() const { return end - begin; }
};

// Cuts a span near `place`, by a sample. Gives the two parts that still need sorting.
template <class Key>
std::array<Span, 2> cut(Key* all, Span span, int64_t place, int margin, Key* spare) {
  Key* keys = all + span.begin;
  const int64_t count = span.size();
  std::array<Key, 256> sample;  // NOLINT(*-member-init): filled below.
  const int64_t samples = count < kShortestShared ? 32 : std::ssize(sample);
  const int64_t step = count / samples;
  // The offsets within the steps keep periodic data from fooling it.
  for (int64_t i = 0; i < samples; ++i) sample[i] = keys[i * step + (((i * 40503) & 0xffff) * step >> 16)];
  sort_by_network(sample.data(), samples);
  const int64_t rank = (place - span.begin) / step + margin * samples / 16;
  const Key pivot = sample[std::clamp<int64_t>(rank, 0, samples - 1)];
  const int64_t below = split_below(keys, count, pivot, spare);
  if (below > 0) return {Span{span.begin, span.begin + below}, Span{span.begin + below, span.end}};
  const int64_t least =
      pivot == static_cast<Key>(-1) ? count : split_below(keys, count, static_cast<Key>(pivot + 1), spare);
  return {Span{}, Span{span.begin + least, span.end}};
}

template <class Key>
void sort_on_threads(Key* keys, int64_t count) {
  if (count < kShortestShared || thread_count() == 1 || on_worker_thread()) return sort_alone(keys, count);
  const int64_t longest = std::max(kShortestShared / 2, count / thread_count() * 5 / 8);
  // Each span's spare keys start further on by a vector for every span before it.
  const int rounds = std::bit_width(static_cast<unsigned>(thread_count())) + 1;
  Scratch<Key> spare(count + (kWidestVector << rounds));
  std::vector<Span> spans = {{0, count}};
  for (int round = 0; round < rounds && std::ranges::max(spans, {}, &Span::size).size() > longest; ++round) {
    std::vector<Span> parts(2 * spans.size());
    on_threads(std::ssize(spans), 1, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const Span span = parts[2 * i] = spans[i];
        if (span.size() <= longest) continue;
        Key* room = spare.get() + span.begin + i * kWidestVector;
        std::ranges::copy(cut(keys, span, span.begin + span.size() / 2, 0, room), &parts[2 * i]);
      }
    });
    std::erase_if(parts, [](const Span& span) { return span.size() == 0; });
    if (parts.empty()) return;
    spans = std::move(parts);
  }
  on_threads(std::ssize(spans), 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) sort_alone(keys + spans[i].begin, spans[i].size());
  });
}

// Each cut aims just past the wanted places, on the side where there is more to drop.
template <class Key>
void select(Key* keys, Span span, Span wanted, Key* spare, int rounds) {
  wanted = {std::max(wanted.begin, span.begin), std::min(wanted.end, span.end)};
  if (wanted.size() <= 0) return;
  if (span.size() <= kShortestSplit || 4 * wanted.size() > 3 * span.size() || rounds == 0)
    return sort_on_threads(keys + span.begin, span.size());
  const bool drops_front = wanted.begin - span.begin > span.end - wanted.end;
  for (const Span part : cut(keys, span, drops_front ? wanted.begin : wanted.end, drops_front ? -1 : 1, spare))
    select(keys, part, wanted, spare, rounds - 1);
}

template <class Key>
void sort_between(Key* keys, int64_t count, Span wanted) {
  if (wanted.size() >= count || count <= kShortestSplit) return sort_on_threads(keys, count);
  Scratch<Key> spare(count + kWidestVector);
  select(keys, {0, count}, wanted, spare.get(), kMostRounds);
}

// Sorts positions with as many of their keys' leading bits as fit beside them, and then again wherever those tie. That
// is several times quicker than sorting pairs.
class PositionSorter {
 public:
  PositionSorter(const uint64_t* keys, int64_t count)
      : keys_(keys), bits_(std::bit_width(static_cast<uint64_t>(count - 1))), mask_((uint64_t{1} << bits_) - 1) {}

  // Leaves entry i as position(i), with whatever in the bits above it.
  template <class Position>
  void sort(uint64_t* entries, int64_t count, Span wanted, Position position) const {
    uint64_t least = UINT64_MAX;
    uint64_t most = 0;
    for (int64_t i = 0; i < count; ++i) {
      least = std::min(least, keys_[position(i)]);
      most = std::max(most, keys_[position(i)]);
    }
    const int dropped = std::max(0, static_cast<int>(std::bit_width(most - least)) + bits_ - 64);
    for (int64_t i = 0; i < count; ++i) entries[i] = (keys_[position(i)] - least) >> dropped << bits_ | position(i);
    sort_between(entries, count, wanted);
    if (dropped > 0) settle_ties(entries, wanted.size() < count ? with_ties(entries, count, wanted) : wanted);
  }

  uint64_t position_in(uint64_t entry) const { return entry & mask_; }

 private:
  // Brings in the entries that tie with those at either end.
  Span with_ties(uint64_t* entries, int64_t count, Span wanted) const {
    Scratch<uint64_t> spare(count + kWidestVector);
    const uint64_t highest = entries[wanted.end - 1] | mask_;
    const int64_t after = count - wanted.end;
    return {split_below(entries, wanted.begin, entries[wanted.begin] & ~mask_, spare.get()),
            wanted.end +
                (highest == UINT64_MAX ? after : split_below(entries + wanted.end, after, highest + 1, spare.get()))};
  }

  void settle_ties(uint64_t* entries, Span span) const {
    for (int64_t first = span.begin; first + 1 < span.end; ++first) {
      if ((entries[first] ^ entries[first + 1]) > mask_) continue;
      uint64_t* run = entries + first;
      int64_t count = 2;
      while (first + count < span.end && (run[0] ^ run[count]) <= mask_) ++count;
      const auto record = [&](uint64_t entry) { return std::pair(keys_[entry & mask_], entry); };
      if (!std::ranges::is_sorted(run, run + count, {}, record)) sort_again(run, count);
      first += count - 1;
    }
  }

  void sort_again(uint64_t* run, int64_t count) const {
    sort(run, count, {0, count}, [&](int64_t i) { return run[i] & mask_; });
  }

  const uint64_t* keys_;
  int bits_;
  uint64_t mask_;
};

}  // namespace

void sort_keys(void* keys, int64_t key_bytes, int64_t count, int64_t first, int64_t last) {
  if (count < 2) return;
  const Span wanted{std::max<int64_t>(first, 0), std::min(last, count)};
  key_bytes == 4 ? sort_between(static_cast<uint32_t*>(keys), count, wanted)
                 : sort_between(static_cast<uint64_t*>(keys), count, wanted);
}

void argsort_keys(uint64_t* keys, int64_t count, int64_t first, int64_t last) {
  if (count <= 0) return;
  first = std::clamp<int64_t>(first, 0, count - 1);
  Scratch<uint64_t> scratch(count);
  uint64_t* entries = scratch.get();
  const PositionSorter sorter(keys, count);
  sorter.sort(entries, count, {first, std::clamp(last, first + 1, count)},
              [](int64_t i) { return static_cast<uint64_t>(i); });
  for (int64_t i = 0; i < count; ++i) keys[i] = sorter.position_in(entries[i]);
}

}  // namespace tilery::runtime
