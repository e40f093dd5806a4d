"""Whether memory stays flat over many calls and many compilations."""

import gc
from collections.abc import Callable

import numpy as np

import tilery as ty
from bench.checking import Checker
from bench.memory import resident
from bench.options import Options
from bench.timing import Table, figure

FIFTHS = 5


def endurance(options: Options, _: Checker) -> None:
    x = ty.to_device(np.ones((20, 30), np.float32), options.device)
    warm = ty.kernel(lambda x: (x * 2, x.sum(axis=0)))
    specialised = ty.kernel(lambda x, k: x * ty.static(k))
    array = ty.array.asarray(x)
    work: dict[str, tuple[int, Callable[[int], object]]] = {
        "warm calls": (1_000_000, lambda _: warm(x)),
        "operations of tilery.array": (1_000_000, lambda k: array * k),
        "compilations of one kernel": (5000, lambda k: specialised(x, k)),
        "new kernels": (5000, lambda k: ty.kernel(lambda x: x + k)(x)),
    }
    table = Table(
        f"Resident MB on {options.device}, after each fifth", ["work", "count", *map(str, range(1, FIFTHS + 1))]
    )
    for name, (count, step) in work.items():
        held = []
        for fifth in np.array_split(np.arange(count), FIFTHS):
            for k in fifth:
                step(int(k))
            gc.collect()
            held.append(resident())
        table.row(name, str(count), *(figure(each, 1e-6) for each in held))
