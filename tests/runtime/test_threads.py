import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilery as ty


def test_first_and_later_calls_from_many_threads():
    kernel = ty.kernel(lambda x, by: (x * by).sum(axis=-1))

    def work(seed):
        x = np.random.default_rng(seed).integers(9, size=(300, 500), dtype=[np.int32, np.int64][seed % 2])
        return all(np.array_equal(kernel(x, by), (x * by).sum(axis=-1)) for by in range(20))

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(work, range(12)))


def by_argument(x, n):
    for _ in range(n):
        x[0] = x[0] * 0.5 + 1
        x[1] += x[0]


def by_element(x, n):
    while x[1] < n:
        x[1] += 1


def by_product(x, n):
    for _ in range(len(x) * len(x) * n):
        x[1] += x[1] * 1e-12 + 1


@pytest.mark.parametrize("function", [by_argument, by_element, by_product])
def test_a_long_serial_loop_on_a_tiny_array_releases_the_gil(function):
    kernel = ty.kernel(function)
    kernel(np.zeros(2), 20)
    x, inside = np.zeros(2), False

    def call():
        nonlocal inside
        inside = True
        kernel(x, 50_000_000)
        inside = False

    # With so long an interval, this thread runs again only when the other gives the GIL up.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread = threading.Thread(target=call)
        thread.start()
        ran_meanwhile = inside
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert ran_meanwhile


def test_a_check_that_fails_in_a_task_is_raised_and_the_next_call_is_clean():
    gather = ty.kernel(lambda table, keys: table[keys])
    keys = np.zeros(2_000_000, np.int64)
    keys[-5] = 77
    with pytest.raises(IndexError, match="77"):
        gather(np.arange(5), keys)
    assert_array_equal(gather(np.arange(78), keys), keys)


def test_kernels_run_in_a_child_forked_after_the_pool_has_run(run_script):
    script = """
        import os
        kernel = ty.kernel(lambda x: x + 1)
        x = np.arange(3_000_000)
        kernel(x)
        if os.fork() == 0:
            os._exit(0 if (kernel(x) == x + 1).all() and (kernel(x * 0.5) == x * 0.5 + 1).all() else 1)
        print(os.wait()[1])
    """
    assert run_script(script, TILERY_NUM_THREADS="3") == "0\n"


def test_the_process_can_end_while_daemon_threads_are_in_kernels(run_script):
    script = """
        import threading
        kernel = ty.kernel(lambda x: x + 1)
        x, started = np.zeros(300_000), threading.Semaphore(0)

        def work():
            while True:
                kernel(x)
                started.release()

        for _ in range(3):
            threading.Thread(target=work, daemon=True).start()
        for _ in range(50):
            started.acquire()
        print("done")
    """
    assert run_script(script) == "done\n"


@pytest.mark.parametrize(("setting", "printed"), [("1", "0"), ("5", "4"), ("many", "TILERY_NUM_THREADS is 'many'")])
def test_the_number_of_threads_can_be_set(run_script, setting, printed):
    script = """
        import os
        before = len(os.listdir("/proc/self/task"))
        try:
            assert ty.kernel(lambda x: x + 1)(np.zeros(3_000_000)).all()
            print(len(os.listdir("/proc/self/task")) - before)
        except ValueError as error:
            print(error)
    """
    assert run_script(script, TILERY_NUM_THREADS=setting).startswith(printed)
