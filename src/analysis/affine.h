// The IR's integers and conditions as isl's functions and sets.
//
// What cannot be taken apart is an atom: a size, a loop's index, a loaded value, a product of two variables. Each atom
// is an isl parameter, so a value is translated once whatever loops surround its uses, and a set mentions only the
// atoms that matter to it. What is known about an atom is kept apart, as its facts.
#pragma once

#include <memory>
#include <unordered_map>

#include "analysis/isl.h"
#include "analysis/variables.h"
#include "ir/ir.h"

namespace tilery::analysis {

// Whether sizes and numeric arguments stand for any call's, or have the values of the call being compiled.
enum class Invariants : uint8_t { Symbolic, Example };

// A question about two accesses needs two copies of the atoms that may differ between them.
enum class Copy : uint8_t { First, Second };

class Affine {
 public:
  // With `variables`, Loads that must give the same value are one atom.
  Affine(const ir::Context& context, Invariants invariants, const Variables* variables = nullptr);

  // Grants isl a fresh budget, unless this function has had too many questions or too many hard ones.
  void start_question();

  // The same for a report, which has time: a larger budget, whatever was asked before.
  void start_unhurried_question();

  Value constant(int64_t number) const;
  Set everything() const;
  Id id_of(const ir::Op* atom, Copy copy = Copy::First) const;

  Value value(const ir::Op* integer);
  Set where(const ir::Op* condition, bool truth = true);

  // `known` & `more`, with the facts of each atom that is new to `known`.
  Set extend(const Set& known, const Set& more);

  // What is affine about product == factor * other.
  Set product_facts(const Value& product, const Value& factor, const Value& other) const;

 private:
  Value atom(const ir::Op* op) const;
  Value lone_value(const ir::Op* op) const;
  std::optional<Value> take_apart(const ir::Op* op);
  std::optional<Value> arithmetic(const ir::Op* op);
  std::optional<Value> tensor_element(const ir::Op* load);
  std::optional<Set> take_apart(const ir::Op* condition, bool truth);
  Set facts(const ir::Op* atom);
  Set definition(const ir::Op* atom);
  Set tile_facts(const ir::Op* index);
  Set element_facts(const ir::Op* load);
  Set extreme_facts(const ir::Op* extreme);
  Set mask_facts(const ir::Op* masked);
  Set remainder_facts(const ir::Op* remainder);

  // The range of an integer, unless computing it may wrap.
  std::optional<ir::Range> exact_range(const ir::Op* op);
  ir::Range range(const ir::Op* op);

  const ir::Context& context_;
  Invariants invariants_;
  const Variables* variables_;
  int questions_ = 0;
  int hard_questions_ = 0;
  std::unique_ptr<isl_ctx, decltype(&isl_ctx_free)> isl_;  // Outlives the members below.
  template <class Result>
  using Cache = std::unordered_map<const ir::Op*, std::pair<Result, int>>;  // With the question that asked last.
  Cache<Value> values_;
  Cache<Set> conditions_[2];  // Where each is false, and true.
  Cache<Set> facts_;
  std::unordered_map<const ir::Op*, ir::Range> ranges_;
};

// The atoms that a set mentions, in the order of its parameters.
ir::Ops atoms_of(const Set& set);

// Whether an atom comes from data or from arithmetic that is not affine, so that its facts say less than is true.
bool is_unknown(const ir::Op* atom);

// The set with every atom but the invariant ones quantified away.
Set on_invariants(const Set& set);

}  // namespace tilery::analysis
