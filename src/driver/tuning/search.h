// The search among a kernel's choices. It starts at the model's values and tries next whatever looks most promising:
// at first the nearest alternatives, later combinations of those that cost little. It knows nothing of devices.
#pragma once

#include <stdexcept>

#include "driver/tuning/config.h"
#include "driver/tuning/race.h"
#include "ir/ir.h"

namespace tilery::driver {

// Thrown for a candidate that cannot be built or gives another result.
class Rejected : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Candidate {
  std::vector<ir::Choice> choices;  // As they were made. One choice may decide which others there are.
  uint64_t code = 0;                // Equal for equal programs.
  std::function<Timer()> build;     // Compiles it and checks its result.
};

struct Progress {
  double elapsed = 0;
  int tried = 0;  // Distinct programs, other than the untuned one.
  double speed_up = 1;
};

struct SearchProblem {
  // The first call has no preferences, and whatever it throws ends the search.
  std::function<Candidate(const Preferences&)> lower;
  std::function<double()> elapsed;
  std::function<bool(const Progress&)> report;  // Called often. False interrupts the search.
  double seconds = 0;
  Preferences earlier;  // What the kernel uses now; it is the first challenger.
};

struct SearchResult {
  Preferences best;  // Only those that differ from the model's.
  Progress progress;
  double untuned_seconds = 0;  // Of one call.
  bool interrupted = false;
  std::vector<std::pair<Preferences, std::string>> rejected;
};

SearchResult search(const SearchProblem& problem);

}  // namespace tilery::driver
