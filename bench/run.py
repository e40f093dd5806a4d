"""Measures Tilery beside other libraries, in one run. Exits with 1 if one of its results is wrong or missing."""

import argparse
import dataclasses
import os
import pkgutil
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from bench.checking import Checker  # noqa: E402
from bench.options import Options  # noqa: E402
from bench.peers import PEERS, installed  # noqa: E402
from bench.timing import Table  # noqa: E402
from bench.workloads import SIZES, WORKLOADS  # noqa: E402

SHARED_PARTS = {
    "ordinary": "bench.ordinary:ordinary",
    "interfaces": "bench.interfaces:interfaces",
    "endurance": "bench.endurance:endurance",
    "training": "bench.interfaces:training",
    **{f"array-{part}": f"bench.array_library:{part}" for part in ("reductions", "chains", "singles")},
}
# Each part is a function of (Options, Checker) that fills Tables. They run in this order: latencies come first, before
# the peers have started their threads.
PARTS = {
    "cpu": {
        "first-call": "bench.latency:first_calls",
        "warm-call": "bench.latency:warm_calls",
        "analysis": "bench.analysis:analysis_times",
        "long-kernels": "bench.analysis:long_kernels",
        "gather": "bench.analysis:gather_checks",
        "accuracy": "bench.accuracy:accuracy",
        "throughput": "bench.cpu:throughput",
        "plain": "bench.cpu:plain_definitions",
        "scaling": "bench.scaling:scaling",
        "tuning": "bench.tuning:tuning",
        "loops": "bench.loops:loops",
        "sequential": "bench.sequential:sequential",
        "programs": "bench.whole_programs:programs",
        "simulations": "bench.simulations:simulations",
        "products": "bench.products:products",
        **SHARED_PARTS,
    },
    "cuda": {
        "first-call": "bench.gpu_latency:first_calls",
        "warm-call": "bench.gpu_latency:warm_call",
        "accuracy": "bench.accuracy:accuracy",
        "throughput": "bench.gpu:throughput",
        "tuning": "bench.gpu:tuning",
        "simulations": "bench.simulations:simulations",
        "others": "bench.gpu_kernels:others",
        **SHARED_PARTS,
    },
}
DEFAULT_PARTS = ("warm-call", "throughput", "plain")
PARTS_WITHOUT_SIZES = (
    "first-call",
    "warm-call",
    "analysis",
    "long-kernels",
    "gather",
    "accuracy",
    "programs",
    "others",
    "ordinary",
    "sequential",
    "interfaces",
    "training",
    "endurance",
    "array-singles",
)

# With these, malloc keeps what is freed, which spares the peers a page fault for each page of each result.
PEERS_AT_THEIR_BEST = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(16 << 30),
    "MALLOC_ARENA_MAX": "1",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # JAX would take most of a GPU's memory.
}
# These would keep OpenBLAS from choosing its code for this CPU.
HANDICAPS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def parse_options() -> list[Options]:
    """One for each size."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=PARTS, default="cpu")
    parser.add_argument(
        "--parts",
        nargs="+",
        choices=(*(PARTS["cpu"] | PARTS["cuda"]), "all"),
        metavar="PART",
        help=f"some of %(choices)s; by default, {', '.join(DEFAULT_PARTS)}",
    )
    parser.add_argument(
        "--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS, metavar="NAME", help="some of %(choices)s"
    )
    parser.add_argument("--size", nargs="+", choices=SIZES, default=["listed"], help="large is ten times the work")
    parser.add_argument("--tuning-seconds", nargs=2, type=float, default=(10, 60), metavar=("SHORT", "LONG"))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--out", type=Path, default=ROOT / "build" / "bench", help="the folder for tables and charts")
    parser.add_argument("--rehearse", action="store_true", help="run the GPU's measurements on CPU tensors")
    given = parser.parse_args()
    device = "cuda" if given.rehearse else given.device
    if unknown := [part for part in given.parts or () if part not in (*PARTS[device], "all")]:
        parser.error(f"--device {device} has the parts {', '.join(PARTS[device])}, but not {', '.join(unknown)}")
    peers = [
        peer for peer in given.peers if peer not in (("numpy", "numba", "halide") if device == "cuda" else ("helion",))
    ]
    asked = given.parts or DEFAULT_PARTS
    first = Options(
        device=device,
        parts=[part for part in PARTS[device] if part in asked or "all" in asked],
        workloads=[WORKLOADS[name] for name in given.workloads],
        size=given.size[0],
        peers=[peer for peer in peers if installed(peer)],
        missing_peers=[peer for peer in peers if not installed(peer)],
        tuning_seconds=tuple(given.tuning_seconds),
        out=given.out,
        rehearse=given.rehearse,
    )
    sized = [part for part in first.parts if part not in PARTS_WITHOUT_SIZES]
    return [first, *(dataclasses.replace(first, size=size, parts=sized) for size in given.size[1:])]


def run_parts(options: Options, checker: Checker) -> None:
    for part in options.parts:
        Table.made.clear()
        with checker.attempt(f"the part {part}"):
            pkgutil.resolve_name(PARTS[options.device][part])(options, checker)
        options.file(part, "md").write_text("\n".join(table.markdown() for table in Table.made), encoding="utf-8")


def main() -> None:
    runs = parse_options()
    options = runs[0]
    environment = {name: value for name, value in os.environ.items() if name not in HANDICAPS} | PEERS_AT_THEIR_BEST
    environment["JAX_PLATFORMS"] = "cpu" if options.rehearse else options.device
    if environment != dict(os.environ):
        os.execve(sys.executable, [sys.executable, *sys.argv], environment)  # They are read when a process starts.
    if options.missing_peers:
        print(f"Left out, since they are not installed: {', '.join(options.missing_peers)}")
    options.out.mkdir(parents=True, exist_ok=True)
    checker = Checker()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TILERY_CACHE_DIR"] = cache  # The user's may hold tuned choices.
        for run in runs:
            run_parts(run, checker)
    print(f"\nThe tables are in {options.out}")
    sys.exit(1 if checker.failures else 0)


if __name__ == "__main__":
    main()
