"""Twenty whole programs of the kinds found in scientific NumPy code.

They were written before their author knew what Tilery compiles, and their text does not change:
when one fails or is slow, the compiler is what gets fixed.
"""

import numpy as np

from . import dynamic_programming, linear_algebra, neural_networks, pde, signals, statistics

KINDS = (linear_algebra, pde, neural_networks, signals, statistics, dynamic_programming)
_MAKERS = {program: maker for kind in KINDS for program, maker in kind.PROGRAMS.items()}
PROGRAMS = {program.__name__: program for program in _MAKERS}


def make_inputs(name, tiny=False):
    """The seeded arguments of one program, at a realistic size or at a tiny one for tests."""
    return _MAKERS[PROGRAMS[name]](np.random.default_rng(2027), tiny)
