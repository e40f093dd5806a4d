// Where NumPy would give two names one array, the front end sometimes makes a copy: to carry a name across control
// flow, or to reshape. That is invisible until one of the two is written and the other is then read, which is refused.
#pragma once

#include "frontend/value.h"

namespace tilery::frontend {

class Emitter;

class Copies {
 public:
  struct Transfer {
    Storage* copy;
    Value original;
  };

  // Notes copies that are made all at once, as in `u, v = v, u`. Returns whether that told anything new.
  // A copy that outlasts the iteration without being written again, as in a list, gives the `time`.
  bool record(const std::vector<Transfer>& transfers, int time = 0);
  // Notes a write to `target`, of the elements of `source` if it is given.
  void write(Emitter& e, const Value& target, const Value* source) const;
  // Notes the copies on a loop's back edge, and what its writes do to its later iterations.
  void close_loop(Emitter& e, const std::vector<Transfer>& transfers, int began);
  // A function's result is sealed until it returns: the writes that follow the copy in it are on other paths.
  void seal(const Storage* copy, bool sealed);

 private:
  struct Pair {
    Storage* copy;
    Storage* original;
    std::optional<Value> view;  // What was copied, if that is known.
    int time = 0;
    bool operator==(const Pair&) const = default;
  };

  void make_stale(Emitter& e, Storage& storage) const;

  std::vector<Pair> pairs_;
  std::vector<const Storage*> sealed_;
};

[[noreturn]] void refuse_stale(const Emitter& e, const Storage& storage);

}  // namespace tilery::frontend
