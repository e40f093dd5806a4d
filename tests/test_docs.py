"""The Python in README.md and docs/ runs. A page's blocks follow one another, after the first of README.md."""

import re
import runpy
from pathlib import Path

import pytest

from conftest import has_gpu

ROOT = Path(__file__).parent.parent


def blocks_of(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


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
