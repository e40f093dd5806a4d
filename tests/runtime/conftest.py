import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import tilery as ty


@pytest.fixture
def run_script(tmp_path):
    """Runs Python source in a process of its own, with its own disk cache, and returns what it printed."""

    def run(source, **environment):
        script = tmp_path / "script.py"
        script.write_text("import numpy as np\nimport tilery as ty\n" + textwrap.dedent(source))
        own = {"PYTHONPATH": str(Path(ty.__file__).parents[1]), "TILERY_CACHE_DIR": str(tmp_path / "cache")}
        done = subprocess.run(
            [sys.executable, script], env=os.environ | own | environment, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run
