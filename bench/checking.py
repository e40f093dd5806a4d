"""Keeps wrong results out of the timings, and a run going after a failure."""

import contextlib
from collections.abc import Callable, Iterator, Mapping

from bench.timing import Calls
from bench.workloads import Array

# Loops that sum in one accumulator are less accurate than Tilery must be, but still worth racing.
PEER_LENIENCE = 10


class Checker:
    def __init__(self) -> None:
        self.failures = 0

    @contextlib.contextmanager
    def attempt(self, what: str, *, counts: bool = True) -> Iterator[None]:
        try:
            yield
        except Exception as failure:
            self.failures += counts
            print(f"{what} failed: {type(failure).__name__}: {str(failure)[:1000]}", flush=True)

    def admit(
        self,
        workload: str,
        makers: Mapping[str, Callable[[], Callable[[], Array] | None]],
        error_of: Callable[[Array], float],
        tolerance: float,
    ) -> tuple[Calls, dict[str, float]]:
        """The contenders that can be made and give the right result, and their errors."""
        calls: Calls = {}
        errors = {}
        for name, make in makers.items():
            is_ours = name.startswith("tilery")
            with self.attempt(f"{workload} in {name}", counts=is_ours):
                if (call := make()) is None:
                    continue
                errors[name] = error_of(call())
                if not errors[name] <= tolerance * (1 if is_ours else PEER_LENIENCE):
                    raise ArithmeticError(f"its error is {errors[name]:.1e}")
                calls[name] = call
        return calls, errors
