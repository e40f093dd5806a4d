"""Long kernels compile, and those past a limit are refused, within bounds on memory and processor time."""

import pytest

CAPPED = """
    import resource
    resource.setrlimit(resource.RLIMIT_AS, (6 << 30, 6 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
    from generated import program
    x = np.arange(1001.0) % 7
    try:
        print(np.allclose(ty.kernel(program)(x.copy(), 2), program(x, 2)))
    except ty.CompileError as error:
        print(error)
"""


def nested(head, depth):
    return "".join(" " * k + head.format(k) + "\n" for k in range(depth)) + " " * depth


WITHIN = {
    "a long sum": "return " + " + ".join(["x"] * 800),
    "a chain of arrays": "x = x * 0.5 + 1\n" * 12_000 + "return x",
    "a chain of indices": "n = (n * 3 + 1) % 1001\n" * 1500 + "return x[n]",
    "branches": nested("if x[{}] > -1:", 60) + "x[0] = 9\nreturn x",
    "loops": nested("for i{} in range(n):", 14) + "x[i0 + i13] += 1\nreturn x",
    "axes": "y = np.ones((n,) * 16) * x[3]\nreturn y.T.cumsum(3).sum(tuple(range(0, 16, 2)))",
}
DOUBLING = "".join(f"def f{k + 1}(x): return f{k}(f{k}(x))\n" for k in range(30))
PAST = {
    "calls": ("def f0(x): return x + 1\n" + DOUBLING + "return f30(x)", "20000 statements"),
    "unrolling": (nested("for i{} in range(3):", 14) + "x = x[1:]\nreturn x", "20000 statements"),
    "branches": (nested("if x[{}] > 0:", 90) + "x[0] = 1", "64 deep"),
    "a long tuple": ("t = (x,)\n" + "t = t + t\n" * 50, "20000 items"),
    "a deep tuple": ("t = (x,)\n" + "t = (t, t)\n" * 50, "20000 items"),
    "items": ("return tuple(range(10**10))", "limit is 256"),
}


@pytest.fixture
def outcome(run_script, tmp_path):
    def run(body):
        lines = "".join(f" {line}\n" for line in body.splitlines())
        (tmp_path / "generated.py").write_text(f"import numpy as np\ndef program(x, n):\n{lines}")
        return run_script(CAPPED, OPENBLAS_NUM_THREADS="1", TILERY_NUM_THREADS="2")

    return run


@pytest.mark.parametrize("name", WITHIN)
def test_a_long_kernel_gives_numpys_result(outcome, name):
    assert outcome(WITHIN[name]) == "True\n"


@pytest.mark.parametrize("name", PAST)
def test_a_kernel_past_a_limit_is_refused(outcome, name):
    body, words = PAST[name]
    assert words in outcome(body)
