#include "driver/tuning/tune.h"

#include <chrono>

#include "driver/tuning/trial.h"
#include "driver/tuning/tunings.h"
#include "ir/text.h"
#include "transform/pipeline.h"

namespace tilery::driver {
namespace {

constexpr double kSecondsBetweenReports = 0.1;

// An error of the untuned kernel is the user's to see. That of a candidate only rules the candidate out.
template <class Step>
auto rejecting_errors(bool is_untuned, const Step& step) {
  if (is_untuned) return step();
  try {
    return step();
  } catch (const UserError& error) {
    throw Rejected(error.what());
  } catch (const InternalError& error) {
    throw Rejected(error.what());
  }
}

}  // namespace

Tuned tune(const ir::Function& traced, const Machine& machine, const runtime::Caller& caller,
           const TuneOptions& options) {
  const auto start = std::chrono::steady_clock::now();
  Trial trial(traced, machine, caller);
  SearchProblem problem{.seconds = options.seconds, .earlier = options.earlier};
  problem.elapsed = [&] { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(); };
  problem.report = [&, next = 0.0](const Progress& progress) mutable {
    if (progress.elapsed < next) return true;
    next = progress.elapsed + kSecondsBetweenReports;
    return options.report(progress);
  };
  problem.lower = [&](const Preferences& preferences) {
    const bool is_untuned = preferences.empty();
    prefer(traced, preferences);
    const auto lowered = rejecting_errors(
        is_untuned, [&] { return std::make_shared<ir::Function>(transform::lower(traced, machine.target)); });
    const auto build = [&, lowered, is_untuned] {
      return rejecting_errors(
          is_untuned, [&] { return trial.admit(std::make_shared<Executable>(*lowered, machine, Caching::OnlyRead)); });
    };
    return Candidate{traced.context->choices, std::hash<std::string>()(ir::print(*lowered, false)), build};
  };
  SearchResult result = search(problem);
  return {std::move(result), {trial.unchecked().begin(), trial.unchecked().end()}};
}

}  // namespace tilery::driver
