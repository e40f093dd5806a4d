#include "support/threads.h"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <fstream>
#include <string>
#include <thread>

#include "support/error.h"

namespace tilery {
namespace {

constexpr int kMostThreads = 1024;

int cores_in_affinity() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  return static_cast<int>(std::thread::hardware_concurrency());
}

// The CPU time that one cgroup allows, in whole cores. Version 2 has cpu.max, and version 1 the other two files.
int64_t quota_of(const std::string& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? (quota + period - 1) / period : kMostThreads;
}

// The tightest quota among this process's cgroups and their ancestors.
int cores_in_quota() {
  int64_t cores = kMostThreads;
  std::ifstream memberships("/proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {  // number:controllers:path
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const std::string root = controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
    for (std::string path = line.substr(second + 1) + "/"; path.find('/') != std::string::npos;) {
      path.erase(path.rfind('/'));
      cores = std::min(cores, quota_of(root + path));
    }
  }
  return static_cast<int>(cores);
}

// Dask, torchrun and batch systems tell each process its share in OpenMP's variable, which may be a list.
int share_of_cores() {
  const char* setting = std::getenv("OMP_NUM_THREADS");
  const std::string_view text = setting ? setting : "";
  int count = 0;
  std::from_chars(text.begin(), text.end(), count);
  return count > 0 ? count : kMostThreads;
}

int count_threads() {
  const char* setting = std::getenv("TILERY_NUM_THREADS");
  if (!setting || !*setting) return std::max(1, std::min({cores_in_affinity(), cores_in_quota(), share_of_cores()}));
  const std::string_view text = setting;
  int count = 0;
  if (std::from_chars(text.begin(), text.end(), count).ptr != text.end() || count < 1 || count > kMostThreads) {
    throw UserError(ErrorKind::ValueError,
                    fmt::format("TILERY_NUM_THREADS is '{}'. Set it to a whole number from 1 to {}, or unset it.", text,
                                kMostThreads));
  }
  return count;
}

}  // namespace

int thread_count() {
  static const int count = count_threads();
  return count;
}

}  // namespace tilery
