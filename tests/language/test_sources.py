"""Where kernels' source comes from: notebooks, and files as people save them."""

import atexit
import runpy

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell

import tilery as ty


@pytest.fixture
def run_cell(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shell = InteractiveShell()

    def run(cell):
        outcome = shell.run_cell(cell, store_history=True)
        outcome.raise_error()
        return outcome.result

    run("import numpy as np\nimport tilery as ty\nx = np.arange(3.0)")
    yield run
    shell.cleanup()
    atexit.unregister(shell.atexit_operations)


def test_cells_that_are_edited_and_run_again(run_cell):
    run_cell("def helper(x):\n    return x + 1")
    run_cell("SCALE = 2\n@ty.kernel\ndef k(x):\n    return helper(x) * SCALE")
    assert run_cell("k(x).tolist()") == [2, 4, 6]
    run_cell("def helper(x):\n    return x - 1")
    assert run_cell("k(x).tolist()") == [-2, 0, 2]
    run_cell("SCALE = 3")
    assert run_cell("k(x).tolist()") == [-3, 0, 3]
    run_cell("old = k\n\n@ty.kernel\ndef k(x):\n    return helper(x) + 10")
    assert run_cell("k(x).tolist(), old(x.astype('f')).tolist()") == ([9, 10, 11], [-3, 0, 3])


@pytest.mark.parametrize(
    "cell",
    [
        "%precision 3\nk = ty.kernel(lambda x: x + 1)",
        "t = %pwd\n@ty.kernel\ndef k(x):\n    return x + 1",
        "\n\n    @ty.kernel\n    def k(x):\n        return x + 1\n",
        ">>> @ty.kernel\n... def k(x):\n...     return x + 1",
        "%%capture\n@ty.kernel\ndef k(x):\n    return x + 1",
        "import asyncio\nawait asyncio.sleep(0)\nk = ty.kernel(lambda x: x + 1)",
    ],
)
def test_cells_that_are_not_plain_python(run_cell, cell):
    run_cell(cell)
    assert run_cell("k(x).tolist()") == [1, 2, 3]


def test_a_timed_cell_has_no_source(run_cell):
    run_cell("%%time\n@ty.kernel\ndef k(x):\n    return x + 1")
    with pytest.raises(ty.CompileError, match="%%time"):
        run_cell("k(x)")


def test_a_cell_sees_what_a_kernel_prints_and_where_it_fails(run_cell):
    run_cell("@ty.kernel\ndef k(x, i):\n    print(f'{x.sum():.1f}')\n    return x[i]")
    run_cell("%%capture seen\ny = k(x, 0)")
    assert run_cell("seen.stdout") == "3.0\n"
    with pytest.raises(IndexError, match=r"line 4\n +return x\[i\]"):
        run_cell("k(x, 7)")


SOURCE = '''\
import tilery as ty

größe = 2


def π_mal(λ):
    """Text
at the margin."""
# A comment at the margin.
    return größe * \\
  λ


class Holder:
    @ty.kernel
    def 核(数, ﬁrst):
        for é in range(len(数)):
            数[é] = π_mal(数[é])
        print("é", f"{数[0]}°")
        return "é", 数[ﬁrst]


scale = ty.kernel(lambda λ: π_mal(λ))
'''

SAVED = {
    "plain": SOURCE.encode(),
    "crlf": SOURCE.replace("\n", "\r\n").encode(),
    "cr": SOURCE.replace("\n", "\r").encode(),
    "bom": SOURCE.encode("utf-8-sig"),
    "tabs": SOURCE.replace("    ", "\t").encode(),
    "form feeds": SOURCE.replace("\n\n\n", "\n\f\n# \u2028\n").encode(),
    "no last newline": SOURCE.rstrip().encode(),
    "declared encoding": ("# coding: gb18030\n" + SOURCE).encode("gb18030"),
}


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(form, tmp_path, capsys):
    path = tmp_path / "mein Modül.py"
    path.write_bytes(SAVED[form])
    module = runpy.run_path(str(path))
    kernel = getattr(module["Holder"], "核")  # noqa: B009
    for target in ("cpu", "opencl") if form == "plain" else ("cpu",):
        assert ty.kernel(kernel, target=target)(np.ones(3), 1) == ("é", 2)
        assert capsys.readouterr().out == "é 2.0°\n"
    assert module["scale"](1.5) == 3
    with pytest.raises(IndexError, match=r"'数'(?s:.*)Modül(?s:.*)\n    return \"é\", 数\[ﬁrst\]\n {16}\^{7}$"):
        kernel(np.ones(3), 5)
