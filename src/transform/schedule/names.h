// Finds the loops and arrays that a step of the user's schedule names.
#pragma once

#include <set>

#include "ir/ir.h"

namespace tilery::transform::schedule {

constexpr std::string_view kStagedSuffix = "_staged";  // Ends the name of an array's staged copy.

// "j#2" is the second loop named j, in program order. This gives the "j".
std::string_view plain_name(std::string_view name);

// A loop that never runs in the calls being compiled for, such as one over an axis of length zero, is not in the IR,
// and a step has nothing to do to it. So the names that are valid are tracked apart from the loops there are.
class LoopNames {
 public:
  explicit LoopNames(const ir::Context& context) : valid_(context.loop_names.begin(), context.loop_names.end()) {}

  // Every loop that a name may mean, in program order. Refuses a name that is not valid.
  ir::Ops candidates(const ir::Function& function, std::string_view name) const;
  // The same, but they must be copies of one loop of the source.
  ir::Ops loops(const ir::Function& function, std::string_view name) const;
  // Each way to pick one loop per name so that they all nest; they must be copies of one nest of the source.
  std::vector<ir::Ops> nests(const ir::Function& function, const std::vector<std::string>& names) const;

  // Whether some valid name has no loop.
  bool has_idle_loops(const ir::Function& function) const;

  void add(std::string name) { valid_.insert(std::move(name)); }
  void remove(std::string_view name) { valid_.erase(std::string(name)); }

 private:
  std::set<std::string> valid_;
};

// The arguments and temporaries with a name.
ir::Ops arrays_named(const ir::Function& function, std::string_view name);
// Whether a name could be that of an array, or of its staged copy, in a loop that never runs.
bool is_in_source(const ir::Context& context, std::string_view name);
// A list of all their names, for a message.
std::string array_names(const ir::Function& function);

}  // namespace tilery::transform::schedule
