// Stockham's fast Fourier transform, which needs no reordering: each pass takes one factor of the length, and moves the
// data from one half of a work array to the other. Guards settle which factors there are, but not how many of each,
// except in short powers of two.
#pragma once

#include "frontend/emitter.h"

namespace tilery::frontend::fourier {

// Element k of one of several sequences that are transformed side by side.
using Sequences = std::function<Op*(Op* k, Op* column)>;

// How many of them there are.
struct Width {
  Op* columns;
  int64_t most;
};

// Parallel loops, with a CPU's lanes along the columns unless there is only one.
void for_each(ir::Builder& b, Op* rows, Op* columns, const std::function<void(Op* row, Op* column)>& body);

// An array of the first `count` powers of exp(-2 pi i / n). It is filled as soon as those two are known.
Op* roots_of_unity(ir::Builder& b, Op* n, Op* count, DType dtype);

// A work array, and where its second half begins.
struct Work {
  Op* array;
  Op* half;
  Width width;

  Op* load(ir::Builder& b, Op* start, Op* k, Op* column) const;
  void store(ir::Builder& b, Op* z, Op* k, Op* column) const;  // In the first half.
};

class Stockham {
 public:
  // Nothing if the length has a large prime factor, or is not known at the call.
  static std::optional<Stockham> plan(Emitter& e, Op* length, DType dtype);
  // For a length of at least `least` that is quick to transform.
  static Stockham plan_at_least(Emitter& e, Op* least, DType dtype);

  Op* length() const { return length_; }
  Work new_work(Width width) const;
  // Transforms the first half, and returns where the result starts.
  Op* run(const Work& work) const;

 private:
  struct Passes {
    int radix;
    Op* count;
  };
  struct Progress;

  Stockham(Emitter& e, Op* length, DType dtype, int first_radix);
  static Stockham plan_fixed(Emitter& e, Op* length, DType dtype);
  Op* kept_as_loop(Op* extent) const;
  void add_passes(int prime, Op* exponent);
  void pass(const Work& work, const Progress& progress, int radix) const;
  void last_pass(const Work& work, const Progress& progress) const;

  ir::Builder& b;
  Op* length_;
  Op* given_length_ = nullptr;  // If the length has been made a constant.
  Op* roots_;
  int first_radix_;
  std::vector<Passes> passes_;  // After the first.
  bool has_other_factor_ = false;
};

}  // namespace tilery::frontend::fourier
