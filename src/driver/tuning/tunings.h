// What one kernel knows of its tuned choices, and which of them serve a call.
#pragma once

#include <functional>
#include <optional>

#include "driver/tuning/config.h"
#include "ir/ir.h"
#include "target/target.h"
#include "tilery/abi.h"

namespace tilery::driver {

// A call, as a configuration tells one from another.
struct Occasion {
  const ir::Function& traced;
  const Target& target;
  std::function<std::vector<std::string>()> constants;  // Describes the compile-time arguments.
};

// The choices for a call, and the sizes for which the same ones would be selected.
class Selection {
 public:
  Preferences preferences;

  bool serves(const TyArgument* arguments) const { return regions_.empty() || in_a_region(arguments) == inside_; }

 private:
  friend class Tunings;

  struct Bound {
    size_t param;
    size_t axis;
    SizeClass extents;
  };

  void add_region(const Entry& entry);
  bool in_a_region(const TyArgument* arguments) const;

  std::vector<std::vector<Bound>> regions_;  // That of the entry, if one was selected; else those of all the others.
  bool inside_ = false;
};

class Tunings {
 public:
  // Unless it is `given` a configuration, a kernel looks in the cache folder. `fallback` is for calls without an entry.
  Tunings(std::string kernel, const std::optional<Config>& given, Preferences fallback);

  Selection select(const Occasion& occasion);
  // For this kernel's next calls, and for later processes. Returns the new entry.
  Config remember(const Occasion& occasion, Preferences choices);

  // This kernel's entries: those that were given, tuned, or found in the cache folder.
  const Config& known() const { return known_; }

 private:
  Entry entry_for(const Occasion& occasion) const;
  std::string cache_key(const Occasion& occasion) const;

  std::string kernel_;
  bool reads_cache_;
  Config known_;
  Preferences fallback_;
};

// Has the next lowering of a traced function use these, and list its choices afresh.
void prefer(const ir::Function& traced, const Preferences& preferences);

}  // namespace tilery::driver
