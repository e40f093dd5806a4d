"""Pickling, and Dask."""

import copy
import os
import pickle
import signal
import time

import numpy as np
from dask.distributed import Client, futures_of

import tilery as ty
from examples import dask_heat


def test_a_kernel_travels_with_its_source_and_options(run_script, tmp_path):
    run_script(
        f"""
        import pickle
        TABLE = np.arange(3.0)

        def helper(x):
            return x * TABLE

        @ty.kernel(reorder=False, config={{"vectors_per_step": 2}})
        def scaled(x):
            return helper(x) + (lambda: 1)()

        open({str(tmp_path / "kernel")!r}, "wb").write(pickle.dumps(scaled))
        """
    )
    (tmp_path / "script.py").unlink()
    stored = (tmp_path / "kernel").read_bytes()
    kernel = pickle.loads(stored)
    assert kernel(np.ones(3)).tolist() == [1, 2, 3]
    assert kernel.compile(np.ones(3)).config["reorder"] is False
    assert pickle.loads(stored) is kernel
    assert pickle.loads(pickle.dumps(kernel))(np.ones(3)).tolist() == [1, 2, 3]


def test_a_local_kernel_keeps_its_schedule_and_is_its_own_copy():
    def double(x):
        for i in range(len(x)):
            x[i] *= 2
        return x

    kernel = ty.kernel(double, schedule=ty.Schedule().split("i", 4))
    loaded = pickle.loads(pickle.dumps(kernel))
    assert loaded.compile(np.ones(9)).source == kernel.compile(np.ones(9)).source
    assert copy.deepcopy([kernel])[0] is kernel


def test_a_cluster_gives_one_processs_result_though_a_worker_is_killed():
    start = np.random.default_rng(0).random((192, 192))
    want, offset = dask_heat.in_one_process(start, rounds=12), 5
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1") as client:
        assert set(client.run(lambda: ty._core.machine_facts("cpu", 0)["cores"]).values()) == {1}
        spread = dask_heat.in_blocks(start, rounds=12, block=64)
        shifted = spread.map_blocks(ty.kernel(lambda block: block + offset), dtype=float)
        np.testing.assert_allclose(shifted.compute(), want + offset, 1e-14)

        victim, process = next(iter(client.run(os.getpid).items()))
        running = spread.persist()
        while not client.has_what()[victim]:
            time.sleep(0.002)
        os.kill(process, signal.SIGKILL)
        assert not all(future.done() for future in futures_of(running))
        np.testing.assert_allclose(running.compute(), want, 1e-14)
