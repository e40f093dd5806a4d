"""np.fft. Transforms over several axes take them in NumPy's order."""

import ast
import functools
from typing import Any

import numpy as np

from tilery._trace.expressions import Expressions as Tracer
from tilery._trace.library import implements
from tilery._trace.numpy_library.arguments import integer, integers, into, shape_of

_OPPOSITE = {None: "forward", "backward": "forward", "forward": "backward"}


def _along(name: str, t: Tracer, a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Any:
    norm = "backward" if norm is None else str(norm)
    return into(t, out, t.e.fourier_transform(name, a, n, integer(t, axis, "axis"), norm))


def _over(
    name: str, usual_axes: Any, t: Tracer, a: Any, s: Any = None, axes: Any = ..., norm: Any = None, out: Any = None
) -> Any:
    axes = usual_axes if axes is ... else axes
    lengths = None if s is None else t.items(s)
    if axes is None:
        axes = list(range(-len(shape_of(t, a) if lengths is None else lengths), 0))
    axes = integers(t, t.items(axes), "axes")
    if lengths is None:
        lengths = [None] * len(axes)
    if len(lengths) != len(axes):
        t.refuse("Shape and axes have different lengths.", "ValueError")
    steps = []
    for k, (length, axis) in enumerate(zip(lengths, axes, strict=True)):
        is_whole = length is not None and t.constant(t.operate(ast.Eq, length, -1), "whether a length is -1")
        steps.append(
            (name if k == len(axes) - 1 else name.replace("r", ""), _extent(t, a, axis) if is_whole else length, axis)
        )
    for each, length, axis in steps if name == "irfft" else steps[::-1]:
        a = _along(each, t, a, length, axis, norm)
    return into(t, out, a)


def _extent(t: Tracer, a: Any, axis: int) -> Any:
    return t.get_item(shape_of(t, a), axis)


for _name in ("fft", "ifft", "rfft", "irfft"):
    implements(getattr(np.fft, _name))(functools.partial(_along, _name))
    implements(getattr(np.fft, _name + "2"))(functools.partial(_over, _name, (-2, -1)))
    implements(getattr(np.fft, _name + "n"))(functools.partial(_over, _name, None))


@implements(np.fft.hfft)
def _hfft(t: Tracer, a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    return _along("irfft", t, t.e.conjugate(a), n, axis, _OPPOSITE.get(norm, norm))


@implements(np.fft.ihfft)
def _ihfft(t: Tracer, a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Any:
    return into(t, out, t.e.conjugate(_along("rfft", t, a, n, axis, _OPPOSITE.get(norm, norm))))


def _shift(sign: int, t: Tracer, x: Any, axes: Any = None) -> Any:
    axes = list(range(len(shape_of(t, x)))) if axes is None else integers(t, axes, "axes")
    shifts = [t.operate(ast.Mult, sign, t.operate(ast.FloorDiv, _extent(t, x, axis), 2)) for axis in axes]
    return t.e.roll(x, shifts, axes)


implements(np.fft.fftshift)(functools.partial(_shift, 1))
implements(np.fft.ifftshift)(functools.partial(_shift, -1))
implements(np.fft.fftfreq)(lambda t, n, d=1.0: t.e.frequencies(n, d, False))
implements(np.fft.rfftfreq)(lambda t, n, d=1.0: t.e.frequencies(n, d, True))
