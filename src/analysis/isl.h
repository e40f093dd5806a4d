// Owners for isl's objects, and the arithmetic that the analysis does on them.
//
// Once an operation fails, as past the budget, its result is null, and so is everything made from that. The questions
// here then give their cautious answer.
#pragma once

#include <isl/aff.h>
#include <isl/id.h>
#include <isl/map.h>
#include <isl/set.h>
#include <isl/val.h>

#include <utility>

namespace tilery::analysis {

template <class Raw, Raw* (*Copy)(Raw*), Raw* (*Free)(Raw*)>
class Handle {
 public:
  Handle() = default;
  explicit Handle(Raw* owned) : raw_(owned) {}
  Handle(const Handle& other) : raw_(other.copy()) {}
  Handle(Handle&& other) noexcept : raw_(std::exchange(other.raw_, nullptr)) {}
  Handle& operator=(Handle other) noexcept {
    std::swap(raw_, other.raw_);
    return *this;
  }
  ~Handle() { Free(raw_); }

  explicit operator bool() const { return raw_ != nullptr; }
  Raw* get() const { return raw_; }         // For a parameter marked __isl_keep.
  Raw* copy() const { return Copy(raw_); }  // For one marked __isl_take.

 private:
  Raw* raw_ = nullptr;
};

using Id = Handle<isl_id, isl_id_copy, isl_id_free>;
using Map = Handle<isl_map, isl_map_copy, isl_map_free>;
using Number = Handle<isl_val, isl_val_copy, isl_val_free>;
using Set = Handle<isl_set, isl_set_copy, isl_set_free>;
using Value = Handle<isl_pw_aff, isl_pw_aff_copy, isl_pw_aff_free>;  // A piecewise affine function of parameters.

inline Set coalesced(const Set& set) { return Set(isl_set_coalesce(set.copy())); }

inline Set operator|(const Set& a, const Set& b) { return Set(isl_set_union(a.copy(), b.copy())); }

// Intersections multiply the numbers of pieces, most of which are empty.
inline Set operator&(const Set& a, const Set& b) {
  const Set both(isl_set_intersect(a.copy(), b.copy()));
  return isl_set_n_basic_set(both.get()) > 4 ? coalesced(both) : both;
}

inline Value operator+(const Value& a, const Value& b) { return Value(isl_pw_aff_add(a.copy(), b.copy())); }
inline Value operator-(const Value& a, const Value& b) { return Value(isl_pw_aff_sub(a.copy(), b.copy())); }
inline Value operator-(const Value& a) { return Value(isl_pw_aff_neg(a.copy())); }

// One operand must be constant; of a quotient, the second, and positive.
inline Value operator*(const Value& a, const Value& b) { return Value(isl_pw_aff_mul(a.copy(), b.copy())); }
inline Value floor_div(const Value& a, const Value& b) {
  return Value(isl_pw_aff_floor(isl_pw_aff_div(a.copy(), b.copy())));
}

inline Set eq(const Value& a, const Value& b) { return Set(isl_pw_aff_eq_set(a.copy(), b.copy())); }
inline Set ne(const Value& a, const Value& b) { return Set(isl_pw_aff_ne_set(a.copy(), b.copy())); }
inline Set lt(const Value& a, const Value& b) { return Set(isl_pw_aff_lt_set(a.copy(), b.copy())); }
inline Set le(const Value& a, const Value& b) { return Set(isl_pw_aff_le_set(a.copy(), b.copy())); }

// Two values on disjoint sets, as one.
inline Value piecewise(const Set& here, const Value& a, const Set& there, const Value& b) {
  return Value(isl_pw_aff_union_add(isl_pw_aff_intersect_params(a.copy(), here.copy()),
                                    isl_pw_aff_intersect_params(b.copy(), there.copy())));
}

inline bool surely_empty(const Set& set) { return isl_set_is_empty(set.get()) == isl_bool_true; }

}  // namespace tilery::analysis
