"""Measures Tilery beside other libraries, in one run. Exits with 1 if one of its results is wrong or missing."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from bench.checking import Checker
from bench.peers import PEERS
from bench.workloads import EXAMPLES, SIZES, WORKLOADS

PARTS = ("throughput", "first-call", "warm-call", "loops", "analysis", "long-kernels", "gather")

# With these, malloc keeps what is freed, which spares the peers a page fault for each page of each result.
PEERS_AT_THEIR_BEST = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(16 << 30),
    "MALLOC_ARENA_MAX": "1",
    "JAX_PLATFORMS": "cpu",
}
# These would keep OpenBLAS from choosing its code for this CPU.
HANDICAPS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument(
        "--workloads",
        nargs="+",
        choices=(*WORKLOADS, "all"),
        default=EXAMPLES,
        metavar="NAME",
        help="some of %(choices)s; by default, those that have an example",
    )
    parser.add_argument("--size", choices=SIZES, default="listed")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, help="for throughput")
    parser.add_argument(
        "--parts", nargs="+", choices=PARTS, default=PARTS, help="first calls and loops are timed on the CPU only"
    )
    parser.add_argument("--rehearse", action="store_true", help="run the GPU's measurements on CPU tensors")
    options = parser.parse_args()
    options.workloads = [WORKLOADS[name] for name in (WORKLOADS if "all" in options.workloads else options.workloads)]
    return options


def on_cpu(options: argparse.Namespace, checker: Checker) -> None:
    from bench import analysis, cpu, latency, loops

    # Latencies come first, before the peers have started their threads.
    if "first-call" in options.parts:
        latency.first_calls(options.workloads, checker)
    if "warm-call" in options.parts:
        latency.warm_calls(checker)
    if "analysis" in options.parts:
        analysis.analysis_times(options.workloads, checker)
    if "long-kernels" in options.parts:
        analysis.long_kernels(checker)
    if "gather" in options.parts:
        analysis.gather_checks(checker)
    if "throughput" in options.parts:
        cpu.throughput(options.workloads, options.size, options.peers, checker)
    if "loops" in options.parts:
        loops.loops(options.size, checker)


def on_gpu(options: argparse.Namespace, checker: Checker) -> None:
    from bench.gpu import Gpu, torch

    if not options.rehearse and not torch.cuda.is_available():
        sys.exit("--device cuda needs a GPU, and a build of torch that sees it")
    gpu = Gpu("cpu" if options.rehearse else "cuda", checker)
    if "warm-call" in options.parts:
        with checker.attempt("the warm call"):
            gpu.warm_call()
    if "throughput" in options.parts:
        left = gpu.throughput(options.workloads, options.size, options.peers) if gpu.is_usable() else options.workloads
        if left:
            names = [workload.name for workload in left]
            subprocess.run([sys.executable, *sys.argv, "--parts", "throughput", "--workloads", *names], check=False)


def main() -> None:
    options = parse_options()
    environment = {name: value for name, value in os.environ.items() if name not in HANDICAPS} | PEERS_AT_THEIR_BEST
    if environment != dict(os.environ):
        os.execve(sys.executable, [sys.executable, *sys.argv], environment)  # They are read when a process starts.
    checker = Checker()
    (on_gpu if options.device == "cuda" or options.rehearse else on_cpu)(options, checker)
    sys.exit(1 if checker.failures else 0)


if __name__ == "__main__":
    main()
