"""The heat stencil on a cluster of processes. Each worker compiles the kernel once, for its own machine."""

import dask.array as da
import numpy as np
from dask.distributed import Client

import tilery as ty

STEPS = 8


@ty.kernel
def diffuse(u: np.ndarray) -> np.ndarray:
    """Each step keeps the interior only, so the steps use up a block's halo."""
    for _ in range(STEPS):
        u = 0.2 * (u[1:-1, 1:-1] + u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return u


def in_blocks(start: np.ndarray, rounds: int, block: int) -> da.Array:
    u = da.from_array(start, chunks=block)
    for _ in range(rounds):
        u = u.map_overlap(diffuse, depth=STEPS, boundary="periodic", trim=False, chunks=u.chunks, meta=start[:0, :0])
    return u


def in_one_process(u: np.ndarray, rounds: int) -> np.ndarray:
    for _ in range(rounds):
        u = diffuse(np.pad(u, STEPS, "wrap"))
    return u


if __name__ == "__main__":
    start = np.random.default_rng(0).random((1024, 1024))
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None):
        spread = in_blocks(start, rounds=4, block=256).compute()
    print("The largest difference from one process is", abs(spread - in_one_process(start, rounds=4)).max())
