#include "inspect/explain.h"

#include <algorithm>
#include <set>

#include "ir/fold.h"
#include "ir/rewriter.h"
#include "transform/pipeline.h"

namespace tilery::inspect {
namespace {

using ir::Kind;
using ir::Op;
using ir::Remark;
using ir::Verdict;

class Listener {
 public:
  explicit Listener(ir::Context& context) : context_(context) { context.remarks = &heard; }
  ~Listener() { context_.remarks = nullptr; }
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;

  ir::Remarks heard;

 private:
  ir::Context& context_;
};

// What the threads are given in this call, which the finished code decides at each launch.
void add_launches(const ir::Function& lane_stage, const Target& target, std::vector<Remark>& remarks) {
  walk(lane_stage.body(), [&](const Op* op) {
    if (!op->is(Kind::Tasks) && !op->is(Kind::Launch)) return;
    const std::optional<ir::Constant> count = ir::hint(*lane_stage.context, op->operands[0]);
    const std::optional<ir::Constant> grain = ir::hint(*lane_stage.context, op->operands.back());
    if (!count || !grain) return;
    const auto say = [&](bool parallel, std::string text) {
      remarks.push_back(
          {op->source, parallel ? Verdict::Parallel : Verdict::Sequential, "in this call", std::move(text)});
    };
    if (op->is(Kind::Launch)) {
      return say(count->bits * op->attrs.count > 1,
                 fmt::format("a launch of {} x {} threads", count->bits, op->attrs.count));
    }
    if (count->bits / 2 < std::max<int64_t>(grain->bits, 1)) return say(false, "too little work to wake other threads");
    if (target.cores == 1) say(false, "the process has one thread");
  });
}

// A loop may be analysed more than once, and copied. The last word on whether it runs in order stands.
std::vector<Remark> distinct(const std::vector<Remark>& heard) {
  std::set<std::pair<const Source*, std::string_view>> parallel_later;
  std::vector<bool> superseded(heard.size());
  for (size_t at = heard.size(); at-- > 0;) {
    const Remark& remark = heard[at];
    const std::pair<const Source*, std::string_view> loop(remark.source, remark.subject);
    if (remark.verdict == Verdict::Parallel) parallel_later.insert(loop);
    superseded[at] = remark.verdict == Verdict::Sequential && parallel_later.contains(loop);
  }
  std::set<std::tuple<std::string_view, int, Verdict, std::string_view, std::string_view>> seen;
  std::vector<Remark> kept;
  for (size_t at = 0; at < heard.size(); ++at) {
    const auto& [source, verdict, subject, text] = heard[at];
    if (source && !superseded[at] && seen.emplace(source->file, source->line, verdict, subject, text).second) {
      kept.push_back(heard[at]);
    }
  }
  return kept;
}

}  // namespace

Explanation explain(const ir::Function& traced, const Target& target) {
  Listener listener(*traced.context);
  Explanation explanation;
  std::optional<ir::Function> tensor_stage;  // The last, until the loop stage is reached.
  const ir::Function lane_stage =
      transform::lower(traced, target, [&](std::string_view, const ir::Function& result, double) {
        if (result.stage == ir::Stage::Tensor) {
          tensor_stage = ir::Rewriter(result).run();
        } else if (tensor_stage) {
          explanation.arithmetic = arithmetic_of(*tensor_stage);
          explanation.traffic = traffic_of(result);
          tensor_stage.reset();
        }
      });
  explanation.remarks = distinct(listener.heard.list);
  std::vector<Remark> launches;
  add_launches(lane_stage, target, launches);
  std::ranges::move(distinct(launches), std::back_inserter(explanation.remarks));
  explanation.uses_tensor_cores =
      any_op(lane_stage.body(), [](const Op* op) { return op->is(Kind::MatrixFma) || op->is(Kind::GroupFma); });
  return explanation;
}

}  // namespace tilery::inspect
