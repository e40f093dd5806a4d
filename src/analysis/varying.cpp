#include "analysis/varying.h"

#include <algorithm>
#include <unordered_map>

#include "ir/linear.h"

namespace tilery::analysis {

using namespace ir;

namespace {

// For each Var of the loop's own, the statement beside its declaration that holds all its reads; null if there are
// several.
std::unordered_map<const Op*, const Op*> sole_readers(const Op* loop) {
  std::unordered_map<const Op*, const Op*> readers;
  walk(loop->body(), [&](const Op* op) {
    if (!op->has(kReads) || !array_of(op)->is(Kind::Var) || !inside(array_of(op), loop->body())) return;
    const Op* statement = op;
    while (statement->parent != array_of(op)->parent) statement = statement->parent->owner;
    if (const auto [known, is_new] = readers.emplace(array_of(op), statement); known->second != statement)
      known->second = nullptr;
  });
  return readers;
}

}  // namespace

Varying::Varying(const Op* loop) : loop_(loop), varying_{loop->body().args[0]} {
  std::unordered_map<const Op*, const Op*> readers = sole_readers(loop);
  // Variables carry differences backwards round inner loops. The set only grows, so this ends.
  for (size_t known = 0; known != varying_.size();) {
    known = varying_.size();
    walk(loop->body(), [&](const Op* op) {
      if (varies(op)) varying_.insert(op);
      if (!op->has(kWrites)) return;
      const Op* array = array_of(op);
      if (inside(array, loop->body()) && ((*this)(op) || diverges(op, readers[array]))) varying_.insert(array);
    });
  }
}

bool Varying::varies(const Op* op) const {
  if (op->is(Kind::Assume)) return (*this)(op->operands[0]);
  if (op->is(Kind::Atomic) || std::ranges::any_of(op->operands, std::cref(*this))) return true;
  return !op->regions.empty() && std::ranges::any_of(op->body().yields, std::cref(*this));
}

// Whether some iterations may pass over a write and still read its array. Those that have left a While never again read
// what only the While does, such as the counter of a loop with a `break`.
bool Varying::diverges(const Op* write, const Op* sole_reader) const {
  for (const Block* block = write->parent; block != array_of(write)->parent; block = block->outer) {
    if ((*this)(block->owner) && !(block->owner == sole_reader && sole_reader->is(Kind::While))) return true;
  }
  return false;
}

std::optional<int64_t> Varying::stride(Op* offset) const {
  const Op* index = loop_->body().args[0];
  const Linear sum = linear_form(offset);
  const auto irregular = [&](const Linear::Term& term) { return term.atom != index && (*this)(term.atom); };
  return std::ranges::any_of(sum.terms, irregular) ? std::nullopt : std::optional(sum.factor_of(index));
}

}  // namespace tilery::analysis
