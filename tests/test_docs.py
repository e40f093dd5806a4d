"""The code in README.md and docs/ works. A page's Python blocks follow one another, after the first of README.md."""

import re
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tilery as ty
from conftest import has_gpu
from examples.softmax import softmax

ROOT = Path(__file__).parent.parent


def blocks_of(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if blocks_of(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path, monkeypatch):
    blocks = [block for block in blocks_of(page) if '"cuda")' not in block or has_gpu()]
    if not blocks:
        pytest.skip("this page needs a GPU")
    opening = [] if blocks[0].startswith("import") else [blocks_of(PAGES[0])[0], "x = y[:64, :64]\n"]
    script = tmp_path / "page.py"
    script.write_text(re.sub(r"seconds=\d+", "seconds=0.5", "\n".join(opening + blocks)), "utf-8")
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script))


def test_the_c_declarations_are_the_headers(tmp_path):
    header, _ = softmax.export(tmp_path, np.ones((40, 50), np.float32))
    source = f'#include "{header}"\n' + blocks_of(ROOT / "docs/export.md", "c")[0]
    subprocess.run(["cc", "-fsyntax-only", "-Werror", "-xc", "-"], input=source, text=True, check=True)


def test_the_configuration_loads(tmp_path):
    (tmp_path / "shown.json").write_text(blocks_of(ROOT / "docs/tuning.md", "json")[0])
    assert len(ty.Config.load(tmp_path / "shown.json").entries) == 1


def test_make_runs_the_examples():
    assert "softmax" in subprocess.check_output(["make", "--assume-old=build", "run"], cwd=ROOT, text=True)


def test_make_knows_the_commands():
    """The others would run these tests, build everything again, and time it for hours."""
    commands = blocks_of(ROOT / "README.md", "sh")[0].replace("make ", "make --dry-run ")
    assert "bench/run.py" in subprocess.check_output(["bash", "-ec", commands], cwd=ROOT, text=True)
