"""What a run of the benchmarks was asked for."""

from dataclasses import dataclass
from pathlib import Path

from bench.workloads import Workload


@dataclass(frozen=True)
class Options:
    device: str
    parts: list[str]
    workloads: list[Workload]
    size: str
    peers: list[str]  # Those that were asked for and are installed.
    missing_peers: list[str]
    tuning_seconds: tuple[float, float]  # Of the short search and the long one.
    out: Path
    rehearse: bool

    def file(self, part: str, extension: str) -> Path:
        return self.out / f"{part}-{self.device}-{self.size}.{extension}"
