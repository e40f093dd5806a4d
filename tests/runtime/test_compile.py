import numpy as np
import pytest

import tilery as ty

X = np.ones(1000, np.float32)


@ty.kernel
def axpy(x, y, a=2.0):
    return a * x + y


@pytest.mark.parametrize(
    ("target", "in_source", "in_assembly"),
    [
        ("cpu:x86-64", "define", "xmm"),
        ("cpu:x86-64-v3", "<8 x float>", "ymm"),
        ("cpu:x86-64-v4", "<16 x float>", "zmm"),
        ("cuda:sm_80", "__global__", ".target sm_80"),
        ("cuda:sm_90a", "__global__", ".target sm_90a"),
        ("opencl", "kernel", "ret"),
    ],
)
def test_host_arrays_stand_in_for_any_target(target, in_source, in_assembly):
    compiled = axpy.compile(X, y=X, target=target)
    assert in_source in compiled.source
    assert in_assembly in compiled.assembly
    assert compiled.binary.startswith(b"\x7fELF")
    assert compiled.config["backend"] == target.partition(":")[0]


def test_the_ir_of_each_stage_and_pass_can_be_read():
    compiled = axpy.compile(X, X)
    for stage in ("tensor", "loop", "flat", "lane"):
        assert compiled.ir(stage).startswith(f'function "axpy" {stage}')
    assert all(compiled.ir(name) for name in compiled.pass_seconds)
    with pytest.raises(ValueError, match=r"tensor, .*lane"):
        compiled.ir("machine")


def test_a_later_process_uses_the_disk_cache_and_survives_damage_to_it(run_script, tmp_path):
    script = "print(ty.kernel(lambda x: x * 3)(np.arange(3)))"
    assert run_script(script) == "[0 3 6]\n"
    (entry,) = (tmp_path / "cache").glob("*/*")
    inode, contents = entry.stat().st_ino, entry.read_bytes()

    assert run_script(script) == "[0 3 6]\n"
    assert entry.stat().st_ino == inode

    entry.write_bytes(contents[:100] + bytes(len(contents) - 100))
    assert run_script(script) == "[0 3 6]\n"
    assert entry.read_bytes() == contents

    assert run_script(script.replace("* 3", "* 4")) == "[0 4 8]\n"
