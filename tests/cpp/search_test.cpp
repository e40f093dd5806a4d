// The search, on made-up machines with a clock of their own.
#include "driver/tuning/search.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

namespace tilery::driver {
namespace {

constexpr double kCallSeconds = 0.002;
constexpr double kBuildSeconds = 0.03;

class Pretence {
 public:
  using Offer = std::function<int64_t(const std::string& name, int64_t modelled, std::vector<int64_t> options)>;
  // Makes its choices, and gives its time relative to the untuned program's; zero if its result is wrong.
  using Kernel = std::function<double(const Offer&)>;

  explicit Pretence(Kernel kernel, unsigned seed = 0) : kernel_(std::move(kernel)), random_(seed) {}

  SearchResult search_for(double seconds, const Preferences& earlier = {}) {
    return search({[&](const Preferences& preferences) { return lower(preferences); }, [&] { return clock; },
                   [&](const Progress&) { return clock < interrupted_at; }, seconds, earlier});
  }

  double clock = 0;
  double interrupted_at = INFINITY;
  std::vector<Preferences> built;

 private:
  Candidate lower(const Preferences& preferences) {
    Candidate candidate;
    const double time = kernel_([&](const std::string& name, int64_t modelled, std::vector<int64_t> options) {
      const int64_t value = preferences.contains(name) ? preferences.at(name) : modelled;
      candidate.choices.push_back({name, value, modelled, std::move(options)});
      candidate.code = candidate.code * 1009 + value + 1;
      return value;
    });
    clock += kBuildSeconds / 10;
    candidate.build = [this, time, preferences]() -> Timer {
      clock += kBuildSeconds;
      built.push_back(preferences);
      if (time == 0) throw Rejected("wrong");
      return [this, time] { return sample(kCallSeconds * time); };
    };
    return candidate;
  }

  // With jitter, drift and the odd interruption.
  double sample(double seconds) {
    std::uniform_real_distribution<double> uniform;
    seconds *= (1 + 0.05 * uniform(random_)) * (1.1 + 0.1 * std::sin(clock)) * (uniform(random_) < 0.05 ? 3 : 1);
    clock += seconds;
    return seconds;
  }

  Kernel kernel_;
  std::mt19937 random_;
};

const std::vector<int64_t> kSix = {0, 1, 2, 3, 4, 5};

double valley(const Pretence::Offer& offer) {
  const auto away = [&](const char* name, int64_t best) {
    return 0.1 * static_cast<double>(std::abs(offer(name, 2, kSix) - best));
  };
  double time = 0.6;
  for (const auto& [name, best] : {std::pair{"a", 5}, {"b", 2}, {"c", 1}}) time += away(name, best);
  return time;
}

TEST(Search, FindsTheBottomOfAValleyDespiteNoise) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    Pretence machine(valley, seed);
    const SearchResult result = machine.search_for(3);
    EXPECT_EQ(result.best, (Preferences{{"a", 5}, {"c", 1}})) << seed;
    EXPECT_NEAR(result.progress.speed_up, 1 / 0.6, 0.15);
    EXPECT_EQ(std::abs(machine.built[1].begin()->second - 2), 1);
    EXPECT_LE(machine.clock, 3.02);
  }
}

TEST(Search, KeepsTheModelWhereNothingIsBetter) {
  int changed = 0;
  for (unsigned seed = 0; seed < 20; ++seed) {
    Pretence machine(
        [](const Pretence::Offer& offer) {
          for (const char* name : {"a", "b", "c", "d"}) offer(name, 2, kSix);
          return 1;
        },
        seed);
    changed += machine.search_for(5).best.empty() ? 0 : 1;
  }
  EXPECT_LE(changed, 3);
}

TEST(Search, FollowsAChoiceThatOnlyASlowerProgramOffers) {
  Pretence machine([](const Pretence::Offer& offer) {
    if (offer("whole", 1, {0, 1}) == 1) return 1.0;
    return 1.5 - 0.3 * static_cast<double>(offer("size", 2, kSix) - 2);
  });
  EXPECT_EQ(machine.search_for(5).best, (Preferences{{"size", 5}, {"whole", 0}}));
}

TEST(Search, CombinesChangesThatOnlyPayTogether) {
  Pretence machine([](const Pretence::Offer& offer) {
    const int64_t rows = offer("rows", 2, kSix);
    const int64_t columns = offer("columns", 2, kSix);
    return rows == 2 && columns == 2 ? 1 : rows == 3 && columns == 1 ? 0.8 : 1.1;
  });
  EXPECT_EQ(machine.search_for(10).best, (Preferences{{"columns", 1}, {"rows", 3}}));
}

TEST(Search, ChangesLikeLoopsTogether) {
  Pretence machine([](const Pretence::Offer& offer) {
    double time = 1;
    for (int loop = 1; loop <= 30; ++loop) {
      time -= 0.005 * static_cast<double>(offer(loop == 1 ? "unroll" : "unroll#" + std::to_string(loop), 0, {0, 1}));
    }
    return time;
  });
  EXPECT_GE(machine.search_for(1).best.size(), 28);
}

TEST(Search, ListsWhatItRejectsAndEndsWhenNothingIsLeft) {
  Pretence machine([](const Pretence::Offer& offer) { return offer("a", 0, {0, 1}) == 1 ? 0 : 1; });
  const SearchResult result = machine.search_for(100);
  EXPECT_TRUE(result.best.empty());
  ASSERT_EQ(result.rejected.size(), 1);
  EXPECT_LT(machine.clock, 1);
}

TEST(Search, AnInterruptionKeepsTheBestSoFar) {
  Pretence machine(valley);
  machine.interrupted_at = 0.6;
  const SearchResult result = machine.search_for(100);
  EXPECT_TRUE(result.interrupted);
  EXPECT_GT(result.best.at("a"), 2);
  EXPECT_LT(machine.clock, 0.65);
}

TEST(Search, AnEarlierResultStandsUntilItIsBeaten) {
  EXPECT_EQ(Pretence(valley).search_for(0, {{"b", 5}}).best, (Preferences{{"b", 5}}));
  EXPECT_FALSE(Pretence(valley).search_for(3, {{"b", 5}}).best.contains("b"));
}

}  // namespace
}  // namespace tilery::driver
