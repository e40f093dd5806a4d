"""Arrays pass between Tilery, its kernels and other libraries."""

import copy
import gc
import pickle

import numpy as np
import pytest
import scipy.special
import scipy.stats
import sklearn
import torch
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge

import tilery as ty
import tilery.array as xp
from conftest import assert_same
from examples.softmax import softmax
from language.samples import normal

DATA = normal(600, 40, dtype=np.float64) * np.linspace(1, 5, 40)


def test_dlpack_shares_memory_both_ways():
    tensor = torch.arange(12.0).reshape(3, 4).T
    x = xp.from_dlpack(tensor)
    x += 1
    back = torch.from_dlpack(x[1:])
    del x
    gc.collect()
    back[0, 0] = -1
    assert tensor[:2, :2].tolist() == [[1, 5], [-1, 6]]
    assert not np.shares_memory(np.from_dlpack(xp.from_dlpack(tensor, copy=True)), tensor.numpy())


def test_read_only_memory_stays_so():
    frozen = np.arange(4)
    frozen.flags.writeable = False
    for x in (xp.asarray(frozen), xp.from_dlpack(frozen)):
        assert not np.from_dlpack(x).flags.writeable
        with pytest.raises(ValueError, match="read-only"):
            x[0] = 1


def test_copies_are_made_only_where_allowed():
    host = np.arange(4.0)
    assert np.shares_memory(xp.asarray(host, copy=False), host)
    assert_same(np.asarray(xp.asarray(host.astype(">f8"))), host)
    for arguments in ({"dtype": xp.float32}, {"device": "opencl"}):
        with pytest.raises(ValueError, match="copy"):
            xp.asarray(host, copy=False, **arguments)
    with pytest.raises(TypeError, match="dtype"):
        xp.asarray(["a"])


def test_devices(device):
    x = xp.asarray([[1, 2], [3, xp.asarray(4)]], device=device)
    assert type(x.to_device("cpu")) is np.ndarray
    assert x.to_device(xp.zeros(1).device).device == "cpu"
    assert x.to_device(x.device) is x
    assert np.from_dlpack(x.T, device="cpu").tolist() == [[1, 3], [2, 4]]
    for clone in (pickle.loads(pickle.dumps(x)), copy.deepcopy(x)):
        clone += 1
        assert (clone.device, int(clone[1, 1]), int(x[1, 1])) == (x.device, 5, 4)


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_dlpack_follows_streams(device):
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        tensor = torch.ones(1 << 26, device="cuda")
        for _ in range(50):
            tensor += 1
        doubled = torch.from_dlpack(xp.from_dlpack(tensor) * 2)
        assert doubled.min().item() == 102


def test_kernels_take_and_give_these_arrays(device):
    x = xp.asarray(DATA, device=device) * 2
    result = softmax(x)
    assert (type(result), result.device) == (ty.DeviceArray, x.device)
    assert_same(ty.to_device(result, "cpu"), scipy.special.softmax(DATA * 2, axis=-1))


def test_the_interpreter_takes_them_too():
    result = ty.kernel(softmax, interpret=True)(xp.asarray(DATA) + 0)
    assert type(result) is ty.DeviceArray
    assert_same(np.asarray(result), scipy.special.softmax(DATA, axis=-1))


def test_repr(device):
    x = xp.reshape(xp.arange(3000, dtype=xp.int16, device=device), (2, 1500))
    assert repr(x[0, :2]) == f"DeviceArray([0, 1], dtype=int16, device='{x.device}')"
    assert "[1500, 1501, 1502, ..., 2997, 2998, 2999]], shape=(2, 1500), dtype=int16" in repr(x)
    assert f"{x[0, 7]:03d}" == "007"


def test_scipy(device):
    x = xp.asarray(DATA, device=device, copy=True)
    for function in (scipy.special.softmax, scipy.stats.zscore):
        result = function(x, axis=1)
        assert type(result) is ty.DeviceArray
        assert_same(ty.to_device(result, "cpu"), function(DATA, axis=1))


@pytest.mark.parametrize("make", [lambda: PCA(5, svd_solver="full"), lambda: PCA(5), lambda: Ridge(solver="svd")])
def test_scikit_learn(device, make):
    def fitted(x, y):
        model = make().fit(x, y)
        return model.transform(x) if isinstance(model, PCA) else model.predict(x)

    targets = DATA @ normal(40, dtype=np.float64)
    with sklearn.config_context(array_api_dispatch=True):
        result = fitted(*(xp.asarray(a, device=device, copy=True) for a in (DATA, targets)))
    assert type(result) is ty.DeviceArray
    np.testing.assert_allclose(ty.to_device(result, "cpu"), fitted(DATA, targets), atol=1e-8)
