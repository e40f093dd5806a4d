"""The runtime under faults: each gives the right result or a clear error, and the process stays usable."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilery as ty
from conftest import has_gpu

SOME_KERNELS = """
    for k in range(6):
        assert ty.kernel(lambda x: (x * k).sum())(np.ones(1000)) == 1000 * k
"""


def test_eight_processes_share_one_cache(run_script, tmp_path):
    run_script("")
    script = tmp_path / "script.py"
    script.write_text(script.read_text() + "if True:" + SOME_KERNELS)
    environment = os.environ | {"PYTHONPATH": ty.__path__[0] + "/..", "TILERY_CACHE_DIR": str(tmp_path / "cache")}
    with ThreadPoolExecutor(8) as pool:
        runs = pool.map(lambda _: subprocess.run([sys.executable, script], env=environment, check=False), range(8))
        assert [run.returncode for run in runs] == [0] * 8
    assert len(list((tmp_path / "cache").glob("*/*"))) == 6


def test_a_full_disk_and_a_writer_that_is_killed(run_script, tmp_path):
    limit = "\n    import resource, signal\n    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
    run_script(limit + SOME_KERNELS)
    assert not list((tmp_path / "cache").glob("*/*"))
    # With its default action, this signal ends the process in the middle of an entry.
    killed = "    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)\n    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))"
    with pytest.raises(AssertionError):
        run_script(limit + killed + SOME_KERNELS)
    assert [entry.name[:5] for entry in (tmp_path / "cache").glob("*/*")] == ["draft"]
    run_script(SOME_KERNELS)


def test_a_cache_that_cannot_be_written(run_script):
    assert run_script(SOME_KERNELS + "    print('done')", TILERY_CACHE_DIR="/proc/tilery") == "done\n"


def test_a_cache_is_shared_with_an_older_cpu(run_script):
    source = """
        kernel, x = ty.kernel(lambda x: x + 1), np.ones(99)
        print(kernel(x).sum(), kernel.compile(x).config["vector_bytes"])
    """
    assert run_script(source).split()[0] == "198.0"
    assert run_script(source, GLIBC_TUNABLES="glibc.cpu.hwcaps=-AVX2").split() == ["198.0", "16"]


def test_a_helper_is_edited_between_runs(run_script, tmp_path):
    for factor in (2, 30):
        (tmp_path / "helpers.py").write_text(f"def scaled(x):\n    return x * {factor}\n")
        source = "import helpers\nprint(ty.kernel(lambda x: helpers.scaled(x).sum())(np.ones(3, int)))"
        assert int(run_script(source, PYTHONDONTWRITEBYTECODE="1")) == 3 * factor


def test_an_array_of_more_than_2_to_the_31_elements():
    def mark_and_find(x):
        x[-2] = 7
        return x.sum(), x.argmax(), x[::-1][1]

    count = 2**31 + 77
    x = np.zeros(count, np.uint8)  # Pages that are only read take no memory.
    for array in [x, *([ty.to_device(x, "cuda")] if has_gpu() else [])]:
        assert list(map(int, ty.kernel(mark_and_find)(array))) == [7, count - 2, 7]


def test_more_groups_than_a_grid_has_along_its_short_axes(backend):
    x = (np.arange(70_000 * 40) % 251).astype(np.int32).reshape(70_000, 40)
    backend.agrees(lambda x: (x - x.max(axis=1, keepdims=True), x.T + 1), x)


@pytest.mark.skipif(not has_gpu(), reason="there is no GPU")
def test_work_on_a_side_stream_keeps_its_order():
    torch = pytest.importorskip("torch")
    total = ty.kernel(lambda x: (x * 2).sum(axis=0))
    x = torch.zeros(3000, 500, device="cuda")
    total(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        x += 1
        assert (total(x) == 6000).all()


def test_an_allocation_fails_and_the_next_call_works(backend):
    def distances(x, n):
        return np.sort(np.arange(n) * x[0])[-1]

    kernel = backend.kernel(distances)
    with pytest.raises(MemoryError):
        kernel(np.ones(3), 10**15)
    assert kernel(np.ones(3), 10**4) == 9999


NEW_LINE = "\n" + " " * 16
ENDLESS = {
    "a while loop": "while x[0] < 1: x[1] += 1",
    "a serial loop": "for _ in range(n): x[0] = x[0] * 0.5 + x[1]",
    "a recurrence": "for i in range(n): x[0] = x[0] * 0.5 + np.sin(i * 0.1)",
    "a loop that wraps round": "for i in range(n): x[0] += x[1 + i % 7]",
    "a loop that clamps": "for i in range(n): x[0] += x[min(i + 1, 7)]",
    "wrapping loops in tasks": "for i in ty.grid(100): for k in range(n): x[i] = 0.5 * x[i] + x[100 + k % 7]",
    "a time loop": "for _ in range(n): x[1:] = 0.5 * (x[1:] + x[:-1])",
    "a parallel loop": "for i in ty.grid(n): x[0] += np.sin(i * 0.1)",
    "loops in tasks": "for i in ty.grid(len(x)): for k in range(n): x[i] = np.cos(x[i] + k)",
}


@pytest.mark.parametrize("loop", ENDLESS)
def test_ctrl_c_stops_a_long_kernel(run_script, loop):
    printed = run_script(
        f"""
        import os, signal, threading

        @ty.kernel
        def endless(x, n):
            {ENDLESS[loop].replace(": ", ":" + NEW_LINE, 1).replace("): ", "):" + NEW_LINE + "    ")}

        for _ in range(2):
            signal.signal(signal.SIGINT, signal.default_int_handler)  # As a notebook does for each cell.
            threading.Timer(0.4, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                endless(np.zeros(200_000), 10**12)
            except KeyboardInterrupt:
                print(ty.kernel(lambda x: x.sum())(np.ones(10**6)))
        """
    )
    assert printed.split() == ["1000000.0"] * 2


def test_a_handler_of_the_users_lets_the_kernel_finish():
    @ty.kernel
    def waits(flag):
        while ty.atomic_add(flag, 0, 0) == 0:
            ty.atomic_exchange(flag, 1, 1)
        return flag[0]

    def interrupt_and_release():
        while not flag[1]:
            pass
        signal.raise_signal(signal.SIGINT)
        flag[0] = 5

    flag, seen = np.zeros(2, np.int32), []
    before = signal.signal(signal.SIGINT, lambda *_: seen.append(1))
    try:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(interrupt_and_release)
            assert waits(flag) == 5
    finally:
        signal.signal(signal.SIGINT, before)
    assert seen == [1]


def test_names_and_text_stay_text(backend, capsys):
    def größe(double, __global__, température):
        for register in ty.grid(len(double)):
            double[register] += __global__[register] * température
            assert double[register] < 99, '*/ "%s" {0} \\'
        print('%d "%n" {} \\n é', double[0])

    backend.agrees(größe, np.ones(5), np.ones(5), 2.0)
    assert capsys.readouterr().out == '%d "%n" {} \\n é 3.0\n' * 2
    with pytest.raises(AssertionError, match=r'\*/ "%s" \{0\} \\'):
        backend.kernel(größe)(np.ones(5), np.ones(5), 200.0)
