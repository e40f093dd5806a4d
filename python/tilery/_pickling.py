"""Sends a kernel to another process, which compiles it for its own machine."""

import contextlib
import functools
import io
import pickle
import sys
from types import FunctionType
from typing import Any

from tilery._trace import source


def is_importable(kernel: Any) -> bool:
    """Whether the other process is sure to find it by name. Its __main__ may be another program."""
    module = sys.modules.get(kernel.__module__) if kernel.__module__ != "__main__" else None
    found = functools.reduce(lambda owner, name: getattr(owner, name, None), kernel.__qualname__.split("."), module)
    return found is kernel


def by_value(parts: tuple[Any, ...]) -> tuple[Any, ...]:
    """What __reduce__ gives for a function with its options and its backward kernel."""
    import cloudpickle

    sources = {}

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, thing: Any) -> Any:
            reduced = super().reducer_override(thing)
            if isinstance(thing, FunctionType) and reduced is not NotImplemented:
                with contextlib.suppress(source.NoSourceError):
                    sources[thing.__code__] = source.lines_of(thing.__code__, thing.__globals__)
            return reduced

    stream = io.BytesIO()
    Pickler(stream).dump(parts)
    return _rebuilt, (stream.getvalue(), cloudpickle.dumps(sources))


# A scheduler sends the kernel with every task, and each copy would compile afresh.
@functools.lru_cache(maxsize=64)
def _rebuilt(parts: bytes, sources: bytes) -> Any:
    from tilery._kernel import Kernel

    function, options, backward = pickle.loads(parts)
    source.receive(pickle.loads(sources))
    kernel = Kernel(function, **options)
    if backward is not None:
        kernel.backward(backward)
    return kernel
