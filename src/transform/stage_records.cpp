#include <algorithm>
#include <unordered_map>

#include "analysis/varying.h"
#include "ir/choices.h"
#include "ir/remarks.h"
#include "transform/device_kernel.h"
#include "transform/lane_access.h"
#include "transform/lane_choice.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

constexpr int64_t kWorthStaging = 1 << 16;  // Iterations.

class RecordStager : public Rewriter {
 public:
  RecordStager(const Function& function, const Target& target) : Rewriter(function), target_(target) {}

 private:
  struct Record {
    Ops stores;  // By field.
    Op* staged = nullptr;

    int64_t fields() const { return std::ssize(stores); }
    int64_t pitch() const { return fields() | 1; }  // An odd one keeps the threads in different banks.
  };

  Op* rewrite(Op* old) override {
    if (const auto place = places_.find(old); place != places_.end()) {
      b.store(place->second.first, map(stored_value(old)), {place->second.second});
      return nullptr;
    }
    if (!is_parallel_loop(old) || !reached_by_host(old) || old->flag(kScheduled) || !accumulators_of(old).empty() ||
        !can_vectorise(old) || !wants_lanes(old, kSmallExtent))
      return copy(old);
    std::vector<Record> records = records_of(old);
    int64_t bytes = 0;
    for (const Record& record : records) bytes += record.pitch() * bytes_of(array_of(record.stores[0])->dtype());
    if (records.empty() || !old->operands[0]->invariant()) return copy(old);
    const bool many = holds(b, b.le(b.index(kWorthStaging), map(old->operands[0])));
    const int64_t threads = choose(b, old, "staged_records", many ? 128 : 0, {0, 64, 128, 256},
                                   "a thread's own stores fill only parts of memory's transactions", Rounding::Same);
    if (threads == 0 || threads * bytes > shared_for_arrays(target_)) return copy(old);
    remark(b, Verdict::Tiled, old, "{} records at a time are gathered in shared memory, and stored together", threads);
    stage(old, records, threads);
    return nullptr;
  }

  // Those of which each iteration stores every field, and then leaves their array alone.
  std::vector<Record> records_of(const Op* loop) {
    const AccessPlans plans = plan_accesses(loop, analysis::Varying(loop), target_);
    std::vector<Record> records;
    const Ops& body = loop->body().ops;
    for (const Op* leader : body) {
      if (!leader->is(Kind::Store) || !is_memory_access(leader)) continue;
      const AccessPlan& plan = plans.at(leader);
      const int bytes = plan.fields * bytes_of(array_of(leader)->dtype());
      if (plan.indexing != Indexing::Interleaved || plan.leader != leader || bytes <= target_.vector_bytes) continue;
      Record record{Ops(plan.fields)};
      bool begun = false;
      const bool disturbed = any_op(loop->body(), [&](Op* op) {
        if (!is_memory_access(op) || !may_alias(array_of(op), array_of(leader))) return false;
        if (plans.at(op).leader != leader) return begun;
        record.stores[plans.at(op).field] = op;
        begun = true;
        return false;
      });
      const auto is_loaded = [&](const Linear::Term& term) { return term.atom->parent == &loop->body(); };
      if (!disturbed && std::ranges::count(record.stores, nullptr) == 0 &&
          std::ranges::none_of(start_of(loop, record).terms, is_loaded))
        records.push_back(std::move(record));
    }
    return records;
  }

  static Linear start_of(const Op* loop, const Record& record) {
    return linear_form(offset_of(record.stores[0])).without(loop->body().args[0]);
  }

  void on_threads(int64_t threads, const std::function<void(Op*)>& body) {
    body(b.begin(Kind::For, {}, {b.index(threads)}, {.flags = kOnLanes, .mode = Mode::Parallel})->body().args[0]);
    b.end();
  }

  void stage(const Op* loop, std::vector<Record>& records, int64_t threads) {
    Op* extent = map(loop->operands[0]);
    b.loop(b.ceil_div(extent, threads), Mode::Parallel, [&](Op* tile) {
      Op* first = b.mul(tile, threads);
      Op* count = b.max(b.min(b.sub(extent, first), b.index(threads)), b.index(0));
      for (Record& record : records)
        record.staged = b.alloc(array_of(record.stores[0])->dtype(), {b.index(threads * record.pitch())});
      on_threads(threads, [&](Op* thread) {
        for (const Record& record : records) {
          for (int64_t field = 0; field < record.fields(); ++field)
            places_[record.stores[field]] = {record.staged, b.add(b.mul(thread, record.pitch()), field)};
        }
        b.when(b.lt(thread, count), [&] { inline_block(loop->body(), {b.add(first, thread)}); });
      });
      places_.clear();
      on_threads(threads, [&](Op* thread) {
        for (const Record& record : records) store_together(loop, record, first, count, thread, threads);
      });
    });
  }

  void store_together(const Op* loop, const Record& record, Op* first, Op* count, Op* thread, int64_t threads) {
    const int64_t fields = record.fields();
    Op* start = b.add(map(start_of(loop, record)), b.mul(first, fields));
    for (int64_t round = 0; round < fields; ++round) {
      Op* n = b.add(thread, round * threads);
      Op* place = b.add(n, b.mul(b.floor_div(n, fields), record.pitch() - fields));
      b.when(b.lt(n, b.mul(count, fields)),
             [&] { b.store(map(array_of(record.stores[0])), b.load(record.staged, {place}), {b.add(start, n)}); });
    }
  }

  const Target& target_;
  std::unordered_map<const Op*, std::pair<Op*, Op*>> places_;  // By store: the array and offset that it goes to.
};

}  // namespace

Function stage_records(const Function& function, const Target& target) { return RecordStager(function, target).run(); }

}  // namespace tilery::transform
