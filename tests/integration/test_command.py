"""The `tilery` command."""

import re

import numpy as np
import pytest

import tilery as ty
from tilery.__main__ import main

SOURCE = "import tilery as ty\n\n@ty.kernel\ndef scaled(x, by=1):\n\treturn x * by  # größer\n"


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    monkeypatch.setenv("TILERY_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "kérnels.py").write_text(SOURCE, "utf-8-sig", newline="\r\n")
    return f"{tmp_path / 'kérnels.py'}:scaled"


def test_info(capsys):
    main(["info"])
    lines = dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines())
    assert list(lines)[:3] == ["Tilery", "cpu", "cuda:0"]
    assert "compute units" in lines["opencl"]


def test_explain(kernel, tmp_path, capsys):
    np.save(tmp_path / "x.npy", np.ones(500))
    for array in ("float32[300, 40]", str(tmp_path / "x.npy")):
        main(["explain", kernel, array, "by=2.5"])
        assert "x * by" in capsys.readouterr().out


def test_tune_export_and_clear(kernel, tmp_path, capsys):
    main(["tune", kernel, "float32[4000]", "--seconds", "0.2", "--save", str(tmp_path / "tuned.json")])
    assert ty.Config.load(tmp_path / "tuned.json").entries[0]["kernel"] == "scaled"
    main(["export", kernel, "int16[9]", "3", "--out", str(tmp_path / "out")])
    assert "int ty_scaled(const TyArray* a0_x, int64_t a1_by, TyArray* result0);" in (
        (tmp_path / "out/ty_scaled.h").read_text()
    )
    (tmp_path / "cache/notes.txt").write_text("mine")
    for action, shown in (("size", "cache: [1-9]"), ("clear", "removed [1-9]"), ("size", "cache: 0 entries")):
        capsys.readouterr()
        main(["cache", action])
        assert re.search(shown, capsys.readouterr().out)
    assert (tmp_path / "cache/notes.txt").exists()


@pytest.mark.parametrize(
    ("ending", "argument", "message"),
    [("x", "1", "Its kernels are: scaled"), ("", "floats", "is not an array such as"), ("", "real[3]", "'real'")],
)
def test_mistakes(kernel, ending, argument, message):
    with pytest.raises(SystemExit, match=message):
        main(["explain", kernel + ending, argument])
