import pytest

from conftest import has_gpu
from tilery import _core


@pytest.fixture(params=["cpu", "opencl", "cuda"])
def device(request):
    if request.param == "cuda" and not has_gpu():
        pytest.skip("there is no GPU")
    return request.param


@pytest.fixture
def always_lazy():
    """Even the smallest operations wait."""
    before = _core.fuse_from(0)
    yield
    _core.fuse_from(before)
