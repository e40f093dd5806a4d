"""Each folder of src includes only those that docs/architecture.md lists before it."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_folders_depend_one_way():
    order = re.findall(r"^\| `src/(\w+)` \|", (ROOT / "docs/architecture.md").read_text("utf-8"), re.MULTILINE)
    assert sorted(order) == sorted(folder.name for folder in (ROOT / "src").iterdir())
    for place, folder in enumerate(order):
        allowed = {"tilery", "support", folder} if folder == "runtime" else {"tilery", *order[: place + 1]}
        for file in (ROOT / "src" / folder).rglob("*.*"):
            assert set(re.findall(r'#include "(\w+)/', file.read_text("utf-8"))) <= allowed, file
