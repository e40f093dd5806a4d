#include "driver/tuning/race.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace tilery::driver {
namespace {

constexpr double kLeastGain = 0.015;
constexpr int kMostRounds = 24;
constexpr int kRoundsForMedian = 6;  // With fewer, two interruptions would decide it.
constexpr double kBeyondDoubt = 8;   // Times slower. One round cannot tell less than this from an interruption.

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

// From the median deviation, since one interruption would swamp a variance.
double error_of_median(std::vector<double> values) {
  constexpr double kNormalScale = 1.86;
  const double middle = median(values);
  for (double& value : values) value = std::abs(value - middle);
  return kNormalScale * median(values) / std::sqrt(static_cast<double>(values.size()));
}

}  // namespace

RaceResult race(const Timer& champion, const Timer& challenger, const std::function<bool()>& may_go_on) {
  std::vector<double> old_times;
  std::vector<double> new_times;
  std::vector<double> gains;  // Each compares neighbours in time, so that drift cancels.
  RaceResult result;
  while (result.rounds < kMostRounds && may_go_on()) {
    const bool champion_starts = result.rounds++ % 2 == 0;
    if (champion_starts) old_times.push_back(champion());
    new_times.push_back(challenger());
    if (!champion_starts) old_times.push_back(champion());
    gains.push_back(std::log(old_times.back() / new_times.back()));

    // Disturbances only ever add time, so the least times have a say too.
    result.seconds = std::ranges::min(old_times);
    const double at_best = std::ranges::min(new_times) / result.seconds;
    const double gain = median(gains);
    const double error = error_of_median(gains);
    result.ratio = result.rounds < kRoundsForMedian ? at_best : std::exp(-gain);
    if (at_best > kBeyondDoubt || (result.rounds >= 3 && at_best > 1.15)) break;
    if (result.rounds >= 4 && gain + error < kLeastGain && at_best > 1 - 2 * kLeastGain) break;
    const bool far_ahead = result.rounds >= 3 && std::ranges::max(new_times) < 0.9 * result.seconds;
    const bool steadily_ahead = result.rounds >= kRoundsForMedian && gain > std::max(kLeastGain, 2.5 * error);
    result.won = far_ahead || (steadily_ahead && at_best < 1);
    if (result.won) break;
  }
  return result;
}

}  // namespace tilery::driver
