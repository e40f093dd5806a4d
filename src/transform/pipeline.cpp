#include "transform/pipeline.h"

#include <chrono>

#include "ir/verify.h"
#include "support/deep_stack.h"
#include "transform/buffers.h"
#include "transform/keep_records.h"
#include "transform/passes.h"

namespace tilery::transform {
namespace {

enum class For : uint8_t { All, Cpus, Devices, Cuda, Scheduled, Unscheduled };

struct Step {
  std::string_view name;
  Pass* pass;
  For targets = For::All;
};

constexpr Step kSteps[] = {
    // Safety is settled on the program as written, for every tile size.
    {"resolve_overlap", resolve_overlap},
    {"replace_counters", replace_counters, For::Unscheduled},
    {"prove_bounds", prove_bounds},
    {"loosen_variables", loosen_variables, For::Unscheduled},
    {"promote_accumulations", promote_accumulations, For::Unscheduled},  // A schedule does it after its steps.
    {"resolve_races", resolve_races},
    {"apply_schedule", apply_schedule, For::Scheduled},

    {"arrange_loops", arrange_loops},
    {"hoist_checks", hoist_checks, For::Cpus},
    {"choose_tiles", choose_tiles},
    {"promote_arrays", promote_arrays},  // An accumulator of whole tiles is now overwritten in straight-line code.
    {"fuse", fuse},
    {"hoist_loads", hoist_loads},
    {"merge_nests", merge_nests},
    {"merge_sweeps", merge_sweeps},
    {"narrow_temporaries", narrow_temporaries},
    {"expose_products", expose_products, For::Devices},
    {"block_rows", block_rows, For::Cpus},
    {"inline_rows", inline_rows, For::Devices},
    {"tile_stencils", tile_stencils},
    {"share_accumulations", share_accumulations},  // np.add.at is now a loop like any other.

    {"forward_stores", forward_stores},
    {"exchange_buffers", exchange_buffers},
    {"grow_arrays", grow_arrays},
    {"pad_rows", pad_rows, For::Cpus},
    {"flatten", flatten},
    {"stream_rows", stream_rows, For::Devices},
    {"simplify_spaces", simplify_spaces},  // Before unrolling: a short axis that merges needs no shuffles.
    {"split_complex", split_complex},      // After the spaces, for which an element is then one access.
    {"lower_contractions", lower_contractions},
    {"split_quotients", split_quotients, For::Cpus},
    {"unroll_small_loops", unroll_small_loops},
    {"scalarise", scalarise},  // Unrolling has made the subscripts constant.
    {"keep_records", keep_records},
    {"merge_loops", merge_loops},  // And has left one copy of a long loop per element.
    {"split_ranges", split_ranges, For::Cpus},
    {"stage_transposes", stage_transposes},
    {"stage_records", stage_records, For::Devices},
    {"split_reductions", split_reductions},
    {"split_partial_results", split_reductions, For::Devices},  // There are enough of them to need it again.
    {"reuse_rows", reuse_rows},                  // After splitting, which cannot cut a loop that fills a row.
    {"relax_half_results", relax_half_results},  // Would make equal values look different to reuse_rows.

    {"prefetch_rows", prefetch_rows, For::Cpus},
    {"schedule_threads", schedule_threads, For::Cpus},
    {"give_lanes_in_order", give_lanes_in_order, For::Cpus},
    {"split_recurrences", split_recurrences, For::Cpus},
    {"skip_quiet_rounds", skip_quiet_rounds, For::Cpus},
    {"unroll_lookups", unroll_lookups, For::Cpus},
    {"prefetch_lookups", prefetch_lookups, For::Cpus},
    {"defer_wraps", defer_wraps, For::Cpus},
    {"carry_on_device", carry_on_device, For::Devices},
    {"map_to_device", map_to_device, For::Devices},
    {"sink_device_reads", sink_device_reads, For::Devices},
    {"alternate_directions", alternate_directions, For::Devices},
    {"stop_after_failure", stop_after_failure, For::Devices},
    {"vectorise", vectorise},
    {"widen_loads", widen_loads, For::Devices},
    {"widen_atomics", widen_atomics, For::Devices},

    {"lower_memory", lower_memory},
    {"fuse_multiply_add", fuse_multiply_add},   // Updates are additions only now.
    {"expand_math", expand_math},               // Late: its polynomials are already arranged for accuracy.
    {"unroll_reads", unroll_reads, For::Cuda},  // Judges a loop by its final length.
};

ir::Function run_steps(const ir::Function& function, const Target& target, const Observer& observer) {
  ir::verify(function);
  std::optional<ir::Function> current;
  for (const Step& step : kSteps) {
    if (step.targets == (target.is_device() ? For::Cpus : For::Devices)) continue;
    if (step.targets == For::Cuda && target.backend != Backend::Cuda) continue;
    if (step.targets == (function.context->schedule.empty() ? For::Scheduled : For::Unscheduled)) continue;
    const auto start = std::chrono::steady_clock::now();
    current = step.pass(current ? *current : function, target);
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    if (observer) observer(step.name, *current, time.count());
    ir::verify(*current);
  }
  return std::move(*current);
}

}  // namespace

ir::Function lower(const ir::Function& function, const Target& target, const Observer& observer) {
  ir::Function lowered(function.context);
  with_stack_for(function.op_count(), [&] { lowered = run_steps(function, target, observer); });
  return lowered;
}

}  // namespace tilery::transform
