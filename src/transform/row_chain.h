// Finds statements of the loop stage that work row by row on each other's results.
#pragma once

#include <unordered_map>

#include "transform/product_loops.h"

namespace tilery::transform {

// The statements' outermost loops have the same extents: those of a batch, and then the rows. Whatever any statement
// writes, all of them reach only in the row that they are on, so each row can go through the whole chain by itself.
struct RowChain {
  struct Statement {
    ir::Ops loops;
    ir::Op* root() const { return loops[0]; }
    ir::Block& row() const { return loops.back()->body(); }
    // If it is a product whose rows are the chain's.
    std::optional<ProductLoops> product() const;
  };

  bool is_local(const ir::Op* array) const;
  // The axes of a written array that no common loop runs along.
  std::vector<size_t> other_axes(const ir::Op* array) const;
  // Whether running a row twice gives what running it once does.
  bool is_repeatable() const;

  template <class Visit>
  void each_op(Visit&& visit) const {
    for (const Statement& statement : statements) walk(statement.root()->body(), visit);
  }

  std::vector<Statement> statements;
  std::unordered_map<const ir::Op*, std::vector<size_t>> axes;  // By written array: its axis for each common loop.
  ir::Ops locals;                                               // The temporaries that nothing else uses.
};

class RowChainFinder {
 public:
  explicit RowChainFinder(const ir::Function& function);

  // The chain that starts with the first statement and ends where no local with long rows is needed any more. Its
  // statements may all move to where the last one is.
  std::optional<RowChain> chain_from(std::span<ir::Op* const> statements) const;

 private:
  bool extend(RowChain& chain, ir::Op* statement, size_t rank) const;
  ir::Ops finished_temporaries(const RowChain& chain) const;

  const ir::Function& function_;
  std::unordered_map<const ir::Op*, int> uses_;  // Of each Alloc.
};

}  // namespace tilery::transform
