#include "support/layout.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>

namespace tilery {
namespace {

using Numbers = std::vector<int64_t>;

struct Array {
  int64_t address;
  int64_t item_bytes;
  Numbers shape;
  Numbers strides;

  Layout layout() const { return {address, item_bytes, shape, strides}; }

  Numbers elements() const {
    Numbers addresses = {address};
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      Numbers next;
      for (const int64_t start : addresses) {
        for (int64_t i = 0; i < shape[axis]; ++i) next.push_back(start + i * strides[axis]);
      }
      addresses = next;
    }
    return addresses;
  }

  std::multiset<int64_t> bytes() const {
    std::multiset<int64_t> all;
    for (const int64_t element : elements()) {
      for (int64_t i = 0; i < item_bytes; ++i) all.insert(element + i);
    }
    return all;
  }
};

Overlap between(const Array& first, const Array& second) { return overlap(first.layout(), second.layout()); }

int64_t pick(std::mt19937& random, int64_t low, int64_t high) {
  return std::uniform_int_distribution<int64_t>(low, high)(random);
}

Array random_array(std::mt19937& random) {
  Array array{pick(random, 1000, 1040), int64_t{1} << pick(random, 0, 2)};
  for (int64_t axes = pick(random, 0, 3); axes > 0; --axes) {
    array.shape.push_back(pick(random, 0, 4));
    array.strides.push_back(pick(random, -24, 24));
  }
  return array;
}

TEST(Overlap, TellsApartViewsOfOneLargeArray) {
  const int64_t n = 1'000'000;
  EXPECT_EQ(between({0, 8, {n}, {24}}, {8, 8, {n}, {24}}), Overlap::None);                        // Two columns.
  EXPECT_EQ(between({0, 4, {n, n}, {8 * n, 4}}, {4 * n, 4, {n, n}, {8 * n, 4}}), Overlap::None);  // Two blocks.
  EXPECT_EQ(between({0, 8, {n}, {32}}, {8, 8, {n}, {48}}), Overlap::None);                        // Even and odd.
  EXPECT_EQ(between({0, 4, {n, n}, {16 * n, 8}}, {4, 4, {n, n}, {8, 16 * n}}), Overlap::None);    // One transposed.
  EXPECT_EQ(between({0, 8, {n}, {8}}, {8, 8, {n}, {8}}), Overlap::Partial);
}

TEST(Overlap, IdenticalMeansTheSameElementAtEachIndex) {
  EXPECT_EQ(between({64, 4, {1, 5}, {20, 4}}, {64, 4, {1, 5}, {0, 4}}), Overlap::Identical);
  EXPECT_EQ(between({64, 4, {3, 3}, {12, 4}}, {64, 4, {3, 3}, {4, 12}}), Overlap::Partial);
  EXPECT_EQ(between({64, 4, {3}, {8}}, {64, 8, {3}, {8}}), Overlap::Partial);
  EXPECT_EQ(between({64, 4, {0}, {4}}, {64, 4, {0}, {4}}), Overlap::None);
}

TEST(Overlap, AgreesWithListingEveryByte) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 20000; ++trial) {
    const Array first = random_array(random);
    const Array second = random_array(random);
    const auto bytes = first.bytes();
    const bool shared = std::ranges::any_of(second.bytes(), [&](int64_t byte) { return bytes.contains(byte); });
    ASSERT_EQ(between(first, second) != Overlap::None, shared) << trial;
    if (std::ranges::adjacent_find(bytes) != bytes.end()) ASSERT_TRUE(overlaps_itself(first.layout())) << trial;
  }
}

TEST(Overlap, SlicedAndPermutedViewsDoNotOverlapThemselves) {
  EXPECT_FALSE(overlaps_itself(Array{0, 4, {3, 1, 4}, {-8, 0, 20}}.layout()));
  EXPECT_TRUE(overlaps_itself(Array{0, 4, {3, 4}, {0, 4}}.layout()));
}

TEST(SimplifySpace, MakesOneAxisOfAReversedFortranArray) {
  Numbers packed = {2, 1, 3, /* strides */ -1, 7, 2, /* offset */ 0};
  simplify_space(packed.data(), 3, 1);
  EXPECT_THAT(packed, testing::ElementsAre(1, 1, 6, 0, 0, 1, -1));
}

TEST(SimplifySpace, MergesOnlyWhatEveryArrayWalksEvenly) {
  Numbers packed = {2, 3, 4, /* strides */ 12, 4, 1, /* broadcast */ 0, 0, 1, /* offsets */ 0, 0};
  simplify_space(packed.data(), 3, 2);
  EXPECT_THAT(packed, testing::ElementsAre(1, 6, 4, 0, 4, 1, 0, 0, 1, 0, 0));
}

TEST(SimplifySpace, VisitsTheSamePairsOfElements) {
  const auto pairs = [](const Numbers& packed, int64_t rank) {
    const auto row = [&](int64_t n) { return Numbers(packed.begin() + n * rank, packed.begin() + (n + 1) * rank); };
    const Numbers first = Array{packed[3 * rank], 1, row(0), row(1)}.elements();
    const Numbers second = Array{packed[3 * rank + 1], 1, row(0), row(2)}.elements();
    std::multiset<std::pair<int64_t, int64_t>> all;
    for (size_t i = 0; i < first.size(); ++i) all.emplace(first[i], second[i]);
    return all;
  };
  std::mt19937 random(2);
  for (int trial = 0; trial < 20000; ++trial) {
    const int64_t rank = pick(random, 0, 4);
    Numbers packed(3 * rank + 2);
    for (int64_t i = 0; i < 3 * rank; ++i) packed[i] = i < rank ? pick(random, 0, 3) : pick(random, -4, 4);
    const auto before = pairs(packed, rank);
    simplify_space(packed.data(), rank, 2);
    ASSERT_EQ(pairs(packed, rank), before) << trial;
  }
}

}  // namespace
}  // namespace tilery
