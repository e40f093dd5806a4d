"""The kernel decorator. Calls are dispatched in C++, which comes back here only to trace."""

import functools
import inspect
import os
import types
from collections.abc import Callable
from typing import Any, Literal, TypedDict, Unpack, overload

from tilery import _core, _inspect, _interpreter, _trace, _tuning
from tilery._config import Config, ConfigLike, tunings_for
from tilery._schedule import Schedule


class Options(TypedDict, total=False):
    target: str | None
    config: ConfigLike | None
    schedule: Schedule | None
    checks: Literal["immediate", "deferred"]
    reorder: bool
    interpret: bool | None


class Kernel(_core.Dispatcher):
    """A function that is compiled for the arguments it is called with. See `kernel` for the options."""

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        target: str | None = None,
        config: ConfigLike | None = None,
        schedule: Schedule | None = None,
        checks: Literal["immediate", "deferred"] = "immediate",
        reorder: bool = True,
        interpret: bool | None = None,
    ) -> None:
        if isinstance(function, Kernel):
            function = function.__wrapped__
        if not isinstance(function, types.FunctionType):
            raise TypeError(f"a kernel is made from a function written with def or lambda, not from {function!r}")
        if checks not in ("immediate", "deferred"):
            raise ValueError(f"checks is {checks!r}. Choose 'immediate' or 'deferred'.")
        if not isinstance(schedule, Schedule | None):
            raise TypeError(f"schedule is {schedule!r}. Build one from ty.Schedule().")
        if interpret is None:
            interpret = os.environ.get("TILERY_INTERPRET", "") not in ("", "0")
        signature = inspect.signature(function, follow_wrapped=False)
        if any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values()):
            raise _core.CompileError(f"kernel {function.__qualname__} takes **keywords. Give each a parameter.")

        def trace(arguments: tuple[Any, ...]) -> _trace.Traced:
            return _trace.trace(function, arguments, _core.describe, bool(reorder), schedule or Schedule())

        interpreter = functools.partial(_interpreter.interpret, function) if interpret else None
        tunings = tunings_for(function.__qualname__, config)
        super().__init__(signature, trace, interpreter, tunings, target, checks == "deferred")
        functools.update_wrapper(self, function)
        self._signature, self._trace, self._target, self._tunings = signature, trace, target, tunings

    def compile(self, /, *args: Any, target: str | None = None, **kwargs: Any) -> _core.Compilation:
        """Compiles for these arguments without running. Host arrays can stand in for any target's."""
        return _core.compile(self._trace, self._bound(args, kwargs), target, self._target, self._tunings)

    def accesses(self, /, *args: Any, **kwargs: Any) -> _inspect.Accesses:
        """For each array, which elements a call with these arguments touches in which iterations. Nothing runs."""
        return _inspect.Accesses(_core.accesses(self._trace, self._bound(args, kwargs)))

    def explain(self, /, *args: Any, target: str | None = None, **kwargs: Any) -> _inspect.Report:
        """What the compiler does with each line for these arguments, and how fast the call could be. It is not run."""
        facts = _core.explain(self._trace, self._bound(args, kwargs), target, self._target, self._tunings)
        return _inspect.Report(self.__wrapped__.__name__, self.__wrapped__.__code__.co_filename, facts)

    def tune(self, /, *args: Any, seconds: float = 10, progress: bool | None = None, **kwargs: Any) -> _tuning.Tuning:
        """Searches for the fastest way to compile calls like this one, and remembers it. The arguments are only read.

        seconds: The most time to spend. Ctrl-C ends the search sooner, with the best so far.
        progress: Whether to show a bar. By default it shows in a terminal or a notebook.
        """
        return _tuning.tune(self, self._bound(args, kwargs), seconds, progress)

    @property
    def config(self) -> Config:
        """All that has been tuned for this kernel, given to it, or found for its calls in the cache folder."""
        return Config._of(self._tunings.known())

    def _bound(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return tuple(bound.arguments.values())

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str:
        """Pickles and copies by name, as a function does."""
        return self.__wrapped__.__qualname__

    def __repr__(self) -> str:
        return f"<tilery.Kernel {self.__wrapped__.__qualname__}>"


@overload
def kernel(function: Callable[..., Any], /, **options: Unpack[Options]) -> Kernel: ...
@overload
def kernel(**options: Unpack[Options]) -> Callable[[Callable[..., Any]], Kernel]: ...
def kernel(function: Callable[..., Any] | None = None, /, **options: Unpack[Options]) -> Any:
    """Makes a function a kernel, as `@ty.kernel` or `@ty.kernel(option=...)`. No option is ever needed.

    target: Where it runs; by default, where its arrays are. "opencl" runs host arrays through OpenCL, and
        "cpu:x86-64", "cpu:x86-64-v3" or "cpu:x86-64-v4" limits the instructions used.
    config: A `ty.Config` from `tune`, the path of one that was saved, or a dict of choices for every call.
    schedule: A `ty.Schedule`, which says how its loops are split, ordered and mapped.
    checks: "deferred" lets a CUDA call return before its checks are known. A failure is then raised by a later
        call or by `ty.synchronize()`.
    reorder: False keeps floating-point operations in their order, so that results repeat to the bit.
    interpret: True runs it as plain Python on NumPy, as TILERY_INTERPRET=1 does for all kernels.
    """
    return functools.partial(Kernel, **options) if function is None else Kernel(function, **options)
