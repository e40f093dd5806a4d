"""A separate CMake project uses the installed library."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from test_docs import blocks_of

ROOT = Path(__file__).parents[2]


def test_find_package(tmp_path):
    if not (ROOT / "build/dev/libtilery.so").exists():
        pytest.skip("needs a build by make")
    cmake, prefix, build = Path(sys.executable).with_name("cmake"), tmp_path / ".local", tmp_path / "build"
    # The page's commands, but that make's build stands in for a second one.
    commands = blocks_of(ROOT / "docs/cpp.md", "sh")[0].replace("-B build/cpp", "-B ~/configured")
    commands = commands.replace("build/cpp -j", "build/dev -j -- -n").replace("build/cpp", "build/dev")
    subprocess.run(["bash", "-ec", commands], cwd=ROOT, env={"HOME": tmp_path, "PATH": os.defpath}, check=True)
    for arguments in (
        ["-S", ROOT / "examples/cpp", "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_CXX_FLAGS=-Wall -Werror"],
        ["--build", build],
    ):
        subprocess.run([cmake, *arguments], check=True)
    for target in ("cpu", "opencl"):
        assert subprocess.check_output([build / "styles", target], text=True).split() == ["0.5", "39", "-2"]

    include, _, body = blocks_of(ROOT / "docs/cpp.md", "cpp")[0].partition("\n")
    given = "const float data[] = {1, 2, 3, 4, 5, 6}; const long rows = 2, columns = 3;"
    source = f"{include}\nint main() {{ {given} {body} return sums.data()[1] != 7.5f; }}"
    library = next(prefix.rglob("libtilery.so"))
    flags = ["-std=c++20", f"-I{prefix}/include", "-o", build / "page", f"-Wl,-rpath,{library.parent}"]
    subprocess.run(["c++", *flags, "-xc++", "-", "-xnone", library], input=source, text=True, check=True)
    subprocess.run([build / "page"], check=True)
