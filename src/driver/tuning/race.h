// Tells which of two programs is faster, on a machine whose timings are noisy and drift.
#pragma once

#include <functional>

namespace tilery::driver {

// Each call takes a fresh sample of the seconds that one run of a program takes.
using Timer = std::function<double()>;

struct RaceResult {
  int rounds = 0;
  double ratio = 1;    // The challenger's time over the champion's.
  double seconds = 0;  // The champion's least.
  bool won = false;    // The challenger is faster beyond doubt, by enough to matter.
};

// They take turns until the outcome is clear, or `may_go_on` refuses another round.
RaceResult race(const Timer& champion, const Timer& challenger, const std::function<bool()>& may_go_on);

}  // namespace tilery::driver
