import mmap

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilery as ty


def accumulate(out, x):
    out += x


VIEWS = {
    "disjoint": lambda a: (a[:3], a[3:]),
    "shifted": lambda a: (a[1:], a[:-1]),
    "reversed": lambda a: (a[::-1, ::-1], a),
    "columns": lambda a: (a[:, 1], a[:, 2]),
    "blocks": lambda a: (a[:, 1:20], a[:, 21:]),
    "identical": lambda a: (a, a),
    "broadcast": lambda a: (a[1:, ::3], np.broadcast_to(a[0, ::3], (5, 14))),
    "empty": lambda a: (a[:0], a[6:]),
}


@pytest.mark.parametrize("views", VIEWS.values(), ids=VIEWS)
def test_views_of_one_array_are_copied_there_and_back(views):
    got, want = np.arange(240, dtype=np.int32).reshape(6, 40), np.arange(240, dtype=np.int32).reshape(6, 40)
    ty.kernel(accumulate, target="opencl")(*views(got))
    accumulate(*views(want))
    assert_array_equal(got, want)


def test_memory_that_cannot_be_written_is_not(tmp_path):
    (tmp_path / "x").write_bytes(np.arange(100.0).tobytes())
    with (tmp_path / "x").open("rb") as file:
        x = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    out = np.ones(100)
    ty.kernel(accumulate, target="opencl")(out, x)
    assert_array_equal(out, x + 1)


def test_a_failed_check_is_raised_and_the_next_call_is_clean():
    gather = ty.kernel(lambda table, keys: table[keys], target="opencl")
    with pytest.raises(IndexError, match="77"):
        gather(np.arange(5), np.array([1, 77]))
    assert_array_equal(gather(np.arange(5), np.array([1, -1])), [1, 4])


def test_a_missing_device_is_an_error_with_a_remedy(run_script, tmp_path):
    script = """
        try:
            ty.kernel(lambda x: x + 1, target="opencl")(np.ones(3))
        except RuntimeError as error:
            print(error)
    """
    assert "Choose from" in run_script(script, TILERY_OPENCL_DEVICE="no such device")
    (tmp_path / "vendors").mkdir()
    assert "Install" in run_script(script, OCL_ICD_VENDORS=str(tmp_path / "vendors"), OCL_ICD_FILENAMES="")


def test_a_forked_child_gets_an_error_rather_than_a_hang(run_script):
    assert "spawn" in run_script("""
        import os
        kernel = ty.kernel(lambda x: x + 1, target="opencl")
        kernel(np.ones(3))
        if os.fork() == 0:
            try:
                kernel(np.ones(3))
            except RuntimeError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """)
