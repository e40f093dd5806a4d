#include "frontend/copies.h"

#include <algorithm>

#include "frontend/arguments.h"
#include "frontend/emitter.h"

namespace tilery::frontend {
namespace {

bool may_share_memory(Emitter& e, const Storage& a, const Storage& b) {
  return &a == &b || (a.argument >= 0 && b.argument >= 0 && arguments_overlap(e, a.argument, b.argument));
}

}  // namespace

void refuse_stale(const Emitter& e, const Storage& storage) {
  std::string message =
      "in NumPy two names could stand for one array here, and one of them is written; a kernel keeps them apart once "
      "a name is rebound in a loop or branch, or an array is reshaped. Update the array in place (a[...] = ...) "
      "instead of rebinding its name, or take a .copy() first.";
  if (storage.stale_by && storage.stale_by != e.b.source)
    message += " The write, then the use:\n" + excerpt(*storage.stale_by);
  e.refuse(message);
}

void Copies::make_stale(Emitter& e, Storage& storage) const {
  if (std::ranges::count(sealed_, &storage) > 0) return;
  if (storage.stale_since == 0) {
    storage.stale_since = e.now();
    storage.stale_by = e.b.source;
  }
  // The caller reads an argument sooner or later.
  if (storage.argument >= 0) refuse_stale(e, storage);
}

void Copies::seal(const Storage* copy, bool sealed) {
  std::erase(sealed_, copy);
  if (sealed) sealed_.push_back(copy);
}

bool Copies::record(const std::vector<Transfer>& transfers, int time) {
  const std::vector<Pair> before = pairs_;
  const auto add = [&](Pair pair) {
    pair.time = time;
    if (pair.copy != pair.original && std::ranges::find(pairs_, pair) == pairs_.end()) pairs_.push_back(pair);
  };
  for (const auto& [copy, original] : transfers) {
    std::vector<Pair> twins = {{copy, original.storage, original}};
    for (const Pair& pair : before) {
      if (pair.original == original.storage) twins.push_back({copy, pair.copy});
      if (pair.copy != original.storage) continue;
      twins.push_back({copy, pair.original, is_whole(original) ? pair.view : std::nullopt});
    }
    for (const Pair& twin : twins) {
      // What a transfer overwrites lives on only in the copies made of it.
      if (std::ranges::find(transfers, twin.original, &Transfer::copy) == transfers.end()) add(twin);
      for (const Transfer& other : transfers) {
        if (other.original.storage == twin.original) add({copy, other.copy});
      }
    }
  }
  return pairs_.size() > before.size();
}

void Copies::write(Emitter& e, const Value& target, const Value* source) const {
  for (const Pair& pair : pairs_) {
    if (pair.copy == target.storage) make_stale(e, *pair.original);
    const bool written_back = source && source->storage == pair.copy && is_whole(*source) && pair.view == target;
    if (!written_back && may_share_memory(e, *pair.original, *target.storage)) make_stale(e, *pair.copy);
  }
}

void Copies::close_loop(Emitter& e, const std::vector<Transfer>& transfers, int began) {
  const auto outlives_iteration = [&](const Storage* storage) { return storage->born < began; };
  for (const Transfer& transfer : transfers) transfer.copy->stale_since = 0;
  const size_t known = pairs_.size();
  while (record(transfers)) {
  }
  for (size_t k = 0; k < pairs_.size(); ++k) {
    Storage* copy = pairs_[k].copy;
    Storage* original = pairs_[k].original;
    if (!outlives_iteration(copy) || !outlives_iteration(original)) continue;
    for (auto [written, other] : {std::pair(copy, original), std::pair(original, copy)}) {
      if ((k >= known || pairs_[k].time > began) && written->last_write > began) make_stale(e, *other);
      if (other->stale_since > began && other->last_read > began) refuse_stale(e, *other);
    }
  }
}

}  // namespace tilery::frontend
