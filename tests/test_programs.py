"""The whole programs of bench/programs run unchanged."""

import pytest

from bench.programs import PROGRAMS, make_inputs


@pytest.mark.parametrize("name", PROGRAMS)
def test_agrees_with_numpy(backend, name):
    backend.agrees(PROGRAMS[name], *make_inputs(name, tiny=True))
