// Searches for the fastest compilation of one call.
#pragma once

#include "driver/compile.h"
#include "driver/tuning/search.h"

namespace tilery::driver {

struct TuneOptions {
  double seconds = 0;
  Preferences earlier;                          // As in SearchProblem.
  std::function<bool(const Progress&)> report;  // Called some ten times a second. False interrupts the search.
};

struct Tuned {
  SearchResult search;
  std::vector<std::string> unchecked;  // Results that vary from run to run.
};

// `caller` holds the arguments that the function was traced for. They are only read.
Tuned tune(const ir::Function& traced, const Machine& machine, const runtime::Caller& caller,
           const TuneOptions& options);

}  // namespace tilery::driver
