"""Lets the interpreter run on tensors and Tilery's arrays, through NumPy views of their memory."""

import sys
from typing import Any

import ml_dtypes
import numpy as np

from tilery import _core
from tilery._spellings import with_numpy_dtype


class OnHost:
    """Converts one call's arguments, and then its results."""

    def __init__(self) -> None:
        self._torch: Any = sys.modules.get("torch")
        self._tensors: dict[int, Any] = {}  # By the id of their views.
        self._ours: dict[int, Any] = {}  # Likewise.

    def to_numpy(self, thing: Any) -> Any:
        is_tensor = self._torch is not None and isinstance(thing, self._torch.Tensor)
        is_ours = isinstance(thing, _core.DeviceArray)
        if (is_ours and thing.device != "cpu") or (is_tensor and not thing.is_cpu):
            raise ValueError(
                "the interpreter runs on the CPU, and an array is on a device. Move the arrays to the CPU."
            )
        if is_ours:
            view = _core.to_numpy(thing)
            self._ours[id(view)] = thing
            return view
        if not is_tensor:
            return with_numpy_dtype(thing)
        _core.describe(thing)  # Refuses what a compiled kernel does, such as a tensor that requires grad.
        plain = thing.detach()
        if plain.dtype == self._torch.bfloat16:
            array = plain.view(self._torch.int16).numpy().view(ml_dtypes.bfloat16)
        else:
            array = plain.numpy()
        self._tensors[id(array)] = thing
        return array

    def from_numpy(self, thing: Any) -> Any:
        if not (self._tensors or self._ours) or not isinstance(thing, np.ndarray | np.generic):
            return thing
        if not self._tensors:
            return self._ours[id(thing)] if id(thing) in self._ours else _core.from_numpy(np.asarray(thing))
        if id(thing) in self._tensors:
            return self._tensors[id(thing)]
        array = np.asarray(thing)
        if not array.flags.writeable or any(stride < 0 for stride in array.strides):
            array = array.copy()
        if array.dtype == ml_dtypes.bfloat16:
            return self._torch.from_numpy(array.view(np.int16)).view(self._torch.bfloat16)
        return self._torch.from_numpy(array)
