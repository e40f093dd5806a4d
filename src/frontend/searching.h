// Looking values up in sorted arrays, and counting them into bins.
#pragma once

#include "frontend/emitter.h"

namespace tilery::frontend {

Value search_sorted(Emitter& e, const Value& sorted, const Value& values, bool right);
Value digitize(Emitter& e, const Value& values, const Value& bins, bool right);
Value is_in(Emitter& e, const Value& values, const Value& allowed);
Value interp(Emitter& e, const Value& x, const Value& xp, const Value& fp, const std::optional<Value>& left,
             const std::optional<Value>& right);

Value bincount(Emitter& e, const Value& numbers, const std::optional<Value>& weights, const Value& minlength);
// The edges of `count` equal bins over `range`, which is a pair, or else over the samples. With `as_samples`, they take
// the samples' precision, as those of np.histogram do.
Value even_edges(Emitter& e, const Value& samples, const Value& count, const Values& range, bool as_samples);
// Has an axis for each array of samples, with its edges. `even` says which of those are from even_edges.
Value histogram(Emitter& e, Values samples, const Values& edges, const std::vector<bool>& even,
                const std::optional<Value>& weights, bool density);

}  // namespace tilery::frontend
