"""The least time that a machine's peak rates allow for some work."""

import math
from dataclasses import dataclass


def quantity(value: float, unit: str) -> str:
    """Three digits and a decimal prefix."""
    value = float(f"{value:.3g}")
    power = min(max(math.floor(math.log10(value) / 3), -3 if unit == "s" else 0), 5) if value > 0 else 0
    prefix = ("n", "u", "m", "", "k", "M", "G", "T", "P")[power + 3]
    return f"{value / 1000.0**power:.3g} {prefix}{unit}".rstrip() if unit else f"{value / 1000.0**power:.3g}{prefix}"


@dataclass(frozen=True, repr=False)
class Roofline:
    flops: float
    bytes_moved: float
    peak: float | None  # Floating-point operations per second, if that is known.
    bandwidth: float | None  # Bytes per second.
    peak_origin: str  # How each figure was obtained, or why there is none.
    bandwidth_origin: str

    @property
    def intensity(self) -> float:
        """Floating-point operations per byte."""
        return self.flops / self.bytes_moved if self.bytes_moved else math.inf if self.flops else 0.0

    @property
    def _times(self) -> dict[str, float]:
        rates = (("memory", self.bytes_moved, self.bandwidth), ("arithmetic", self.flops, self.peak))
        return {name: amount / rate for name, amount, rate in rates if rate}

    @property
    def seconds(self) -> float | None:
        return max(self._times.values(), default=None)

    @property
    def limit(self) -> str | None:
        """Which of "memory" and "arithmetic" sets the bound."""
        return max(self._times, key=self._times.__getitem__, default=None)

    def rows(self) -> list[tuple[str, str]]:
        def rate(value: float | None, unit: str, origin: str) -> str:
            return f"{quantity(value, unit) if value else 'unknown'}: {origin}"

        if self.seconds is None:
            bound = "unknown; give the rates with .assuming(peak=, bandwidth=)"
        else:
            bound = f"{quantity(self.seconds, 's')}, set by {self.limit}"
        return [
            ("intensity", f"{self.intensity:.3g} FLOP/B"),
            ("peak", rate(self.peak, "FLOP/s", self.peak_origin)),
            ("bandwidth", rate(self.bandwidth, "B/s", self.bandwidth_origin)),
            ("bound", bound),
        ]

    def __repr__(self) -> str:
        return "\n".join(f"{label}: {text}" for label, text in self.rows())
