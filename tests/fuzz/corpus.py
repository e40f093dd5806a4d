"""Writes the IR of random kernels, at every stage and for each kind of target, as seeds for parser_fuzzer.cpp."""

import sys
from pathlib import Path

import tilery as ty
from fuzz.fuzzer import defined
from fuzz.generator import case_for

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
for seed in range(60):
    case = case_for(seed)
    compiled = ty.kernel(defined(case.source(), ty)).compile(*case.arrays()[1], target=("cpu", "opencl")[seed % 2])
    for stage in ("tensor", "loop", "flat", "lane"):
        (folder / f"{seed}-{stage}").write_text(compiled.ir(stage), "utf-8")
