// ty.random: numbers that are a function of a seed and of counters, so that no order of execution shows in them.
// python/tilery/random.py defines the same numbers on NumPy.
#pragma once

#include "frontend/emitter.h"

namespace tilery::frontend {

// `key` is the seed and then the counters, integers that are broadcast together. The result has their shape followed
// by `size`, whose indices are further counters. The two parameters are broadcast to the result.
Value random_uniform(Emitter& e, const Values& key, const Ops& size, DType dtype, const Value& low, const Value& high);
Value random_normal(Emitter& e, const Values& key, const Ops& size, DType dtype, const Value& mean,
                    const Value& spread);
Value random_integers(Emitter& e, const Values& key, const Ops& size, DType dtype, const Value& low, const Value& high);

}  // namespace tilery::frontend
