#include "driver/tuning/search.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>

#include "ir/choices.h"

namespace tilery::driver {
namespace {

// Costs are logarithms of times. These are added to what a move is expected to cost, and so set the order of trials.
constexpr double kPerStep = 0.02;     // For each step from the current value.
constexpr double kSeenBefore = 0.10;  // The move was timed from another point.
constexpr double kAside = 0.08;       // It starts from a point other than the best.
constexpr double kFruitless = 0.05;   // The move gave no new program, or a wrong one.
constexpr double kHopeless = 0.5;     // The search ends when nothing is expected to cost less.

constexpr size_t kStartingPoints = 24;
constexpr double kLastRaceShare = 0.15;  // The most of the budget that is kept for it.
constexpr int kLastRaceRounds = 12;

struct Point {
  Preferences preferences;
  std::vector<ir::Choice> choices;
  double cost;  // Over the untuned program's.
};

using Move = std::pair<std::string, int64_t>;

struct Step {
  size_t from;
  Move move;
};

Preferences departures(const std::vector<ir::Choice>& choices) {
  Preferences preferences;
  for (const ir::Choice& choice : choices) {
    if (choice.value != choice.modelled) preferences[choice.name] = choice.value;
  }
  return preferences;
}

// Where a kernel has many like loops, a change to one alone is lost in the noise. So each knob also gets a choice that
// stands for all of its own that have the first one's value.
constexpr std::string_view kAll = "#*";

std::vector<ir::Choice> with_groups(const std::vector<ir::Choice>& choices) {
  std::vector<ir::Choice> all;
  for (const ir::Choice& first : choices) {
    const auto is_like = [&](const ir::Choice& other) {
      return ir::knob_of(other.name) == first.name && other.value == first.value;
    };
    if (std::ranges::count_if(choices, is_like) > 1) all.emplace_back(first).name += kAll;
  }
  all.insert(all.end(), choices.begin(), choices.end());
  return all;
}

class Search {
 public:
  explicit Search(const SearchProblem& problem) : problem_(problem) {}

  SearchResult run() {
    const double start = problem_.elapsed();
    const Candidate untuned = problem_.lower({});
    champion_ = untuned_ = untuned.build();
    points_.push_back({{}, with_groups(untuned.choices), 0});
    programs_.insert(untuned.code);
    asked_.insert(Preferences());
    const double built = problem_.elapsed();
    result_.untuned_seconds = untuned_();
    round_seconds_ = 2 * (problem_.elapsed() - built);
    build_seconds_ = built - start;
    deadline_ = problem_.seconds - std::min(kLastRaceShare * problem_.seconds, kLastRaceRounds * round_seconds_);

    // A search that is cut short at once must not undo an earlier one.
    if (!problem_.earlier.empty() && (!has_time_to_try() || !attempt(problem_.earlier))) {
      if (result_.interrupted || !has_time_to_try()) return finish(problem_.earlier);
    }
    while (has_time_to_try()) {
      const std::optional<Step> step = next_step();
      if (!step) break;
      const std::optional<double> cost = attempt(after(*step));
      effects_[step->move] = cost ? *cost - points_[step->from].cost : kFruitless;
    }
    return finish(best_ != 0 && holds_up() ? points_[best_].preferences : Preferences());
  }

 private:
  bool has_time(double needed) {
    result_.progress.elapsed = problem_.elapsed();
    result_.interrupted = result_.interrupted || !problem_.report(result_.progress);
    return !result_.interrupted && result_.progress.elapsed + needed <= deadline_;
  }

  bool has_time_to_try() { return has_time(build_seconds_ + 3 * round_seconds_); }

  RaceResult race_with(const Timer& champion, const Timer& challenger) {
    return race(champion, challenger, [&] { return has_time(round_seconds_); });
  }

  Preferences after(const Step& step) const {
    Preferences preferences = points_[step.from].preferences;
    const auto& [name, value] = step.move;
    const std::vector<ir::Choice>& choices = points_[step.from].choices;
    const int64_t old = std::ranges::find(choices, name, &ir::Choice::name)->value;
    for (const ir::Choice& choice : choices) {
      const bool moves = name.ends_with(kAll) ? ir::knob_of(choice.name) == ir::knob_of(name) : choice.name == name;
      if (!moves || choice.name.ends_with(kAll) || choice.value != old) continue;
      preferences[choice.name] = value;
      if (value == choice.modelled) preferences.erase(choice.name);
    }
    return preferences;
  }

  // A value that was not timed is expected to continue the trend of the last one on the way to it.
  double expected_cost(const ir::Choice& choice, int64_t to) const {
    const auto known = [&](int64_t at) { return effects_.find({choice.name, choice.options[at]}); };
    const int64_t from = std::ranges::find(choice.options, choice.value) - choice.options.begin();
    const double distance = kPerStep * static_cast<double>(std::abs(to - from));
    if (const auto effect = known(to); effect != effects_.end()) return distance + kSeenBefore + effect->second;
    const int64_t back = to > from ? -1 : 1;
    for (int64_t at = to + back; at != from; at += back) {
      if (const auto effect = known(at); effect != effects_.end()) return distance + 1.5 * effect->second;
    }
    // What has just paid is worth carrying on with.
    const auto last = known(from);
    const bool onward =
        last != effects_.end() && (choice.options[to] > choice.value) == (choice.value > choice.modelled);
    return distance + (onward ? std::min(0.0, last->second) : 0);
  }

  std::vector<size_t> starting_points() const {
    std::vector<size_t> order(points_.size());
    for (size_t at = 0; at < order.size(); ++at) order[at] = at;
    // A choice that only a slower point offers may yet make up for it.
    const auto rank = [&](size_t at) {
      return std::tuple(at != best_, !offers_more(points_[at]), points_[at].cost, at);
    };
    std::ranges::sort(order, {}, rank);
    order.resize(std::min(order.size(), kStartingPoints));
    return order;
  }

  // Whether the choice has never been moved that way from the model's value.
  bool is_untried(const ir::Choice& choice, int64_t to) const {
    return to != choice.modelled && !varied_.contains({choice.name, to > choice.modelled});
  }
  bool offers_more(const Point& point) const {
    return std::ranges::any_of(point.choices, [&](const ir::Choice& choice) {
      return std::ranges::any_of(choice.options, [&](int64_t to) { return is_untried(choice, to); });
    });
  }

  std::optional<Step> next_step() {
    std::optional<Step> next;
    bool upward = false;
    double least = kHopeless;
    for (const size_t from : starting_points()) {
      const double behind = std::max(0.0, points_[from].cost - points_[best_].cost);
      for (const ir::Choice& choice : points_[from].choices) {
        for (int64_t to = 0; to < std::ssize(choice.options); ++to) {
          if (choice.options[to] == choice.value) continue;
          const double handicap =
              from == best_ ? 0 : kAside + behind * (is_untried(choice, choice.options[to]) ? 0.25 : 1);
          const double cost = handicap + expected_cost(choice, to);
          if (cost >= least) continue;
          const Step step{from, {choice.name, choice.options[to]}};
          if (asked_.contains(after(step))) continue;
          least = cost;
          next = step;
          upward = choice.options[to] > choice.modelled;
        }
      }
    }
    if (next) varied_.emplace(next->move.first, upward);
    return next;
  }

  // The cost of a program, if it is new and was timed.
  std::optional<double> attempt(const Preferences& preferences) {
    asked_.insert(preferences);
    const double start = problem_.elapsed();
    try {
      const Candidate candidate = problem_.lower(preferences);
      if (!programs_.insert(candidate.code).second) return std::nullopt;
      ++result_.progress.tried;
      const Timer timer = candidate.build();
      build_seconds_ = std::max(problem_.elapsed() - start, 0.8 * build_seconds_);
      return challenge({departures(candidate.choices), with_groups(candidate.choices), 0}, timer);
    } catch (const Rejected& rejection) {
      result_.rejected.emplace_back(preferences, rejection.what());
      return std::nullopt;
    }
  }

  // Among hundreds of races some are won by luck, so a winner must win again.
  std::optional<double> challenge(Point point, const Timer& timer) {
    RaceResult outcome = race_with(champion_, timer);
    if (outcome.won) outcome = race_with(champion_, timer);
    if (outcome.rounds == 0) return std::nullopt;
    if (best_ == 0) result_.untuned_seconds = std::min(result_.untuned_seconds, outcome.seconds);
    point.cost = points_[best_].cost + std::log(outcome.ratio);
    asked_.insert(point.preferences);
    points_.push_back(std::move(point));
    if (outcome.won) {
      best_ = points_.size() - 1;
      champion_ = timer;
      result_.progress.speed_up = std::exp(-points_[best_].cost);
    }
    return points_.back().cost;
  }

  // The gains were measured one at a time and picked for being gains, so their product flatters.
  bool holds_up() {
    deadline_ = problem_.seconds;
    const RaceResult outcome = race_with(untuned_, champion_);
    if (outcome.rounds < 3) return true;
    result_.progress.speed_up = 1 / outcome.ratio;
    return outcome.ratio < 1;
  }

  SearchResult finish(Preferences best) {
    if (best.empty()) result_.progress.speed_up = 1;
    result_.best = std::move(best);
    result_.progress.elapsed = problem_.elapsed();
    return std::move(result_);
  }

  const SearchProblem& problem_;
  SearchResult result_;
  Timer untuned_;
  Timer champion_;
  std::vector<Point> points_;  // The first is the model's.
  size_t best_ = 0;
  std::set<Preferences> asked_;
  std::set<uint64_t> programs_;
  std::set<std::pair<std::string, bool>> varied_;  // A choice, and whether upward.
  std::map<Move, double> effects_;                 // On the cost, when last timed.
  double deadline_ = 0;
  double build_seconds_ = 0;
  double round_seconds_ = 0;
};

}  // namespace

SearchResult search(const SearchProblem& problem) { return Search(problem).run(); }

}  // namespace tilery::driver
