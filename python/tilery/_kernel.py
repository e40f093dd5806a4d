"""The kernel decorator. Calls are dispatched in C++, which comes back here only to trace."""

import functools
import gc
import inspect
import itertools
import os
import sys
import types
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack, overload

from tilery import _core, _foreign, _inspect, _interpreter, _pickling, _trace, _trees, _tuning
from tilery._config import Config, ConfigLike, tunings_for
from tilery._schedule import Schedule

if TYPE_CHECKING:
    from tilery._export import Exported


class Options(TypedDict, total=False):
    target: str | None
    config: ConfigLike | None
    schedule: Schedule | None
    checks: Literal["immediate", "deferred"]
    reorder: bool
    interpret: bool | None


BY_KEY: "weakref.WeakValueDictionary[str, Kernel]" = weakref.WeakValueDictionary()
_numbers = itertools.count()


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

        def trace(arguments: tuple[Any, ...], reach: Any = _core.Reach.EXAMPLE) -> _trace.Traced:
            return _trace.trace(function, arguments, _core.describe, bool(reorder), schedule or Schedule(), reach)

        def interpreted(*args: Any, **kwargs: Any) -> Any:
            return _foreign.call(lambda given: _interpreter.interpret(function, *given[0], **given[1]), (args, kwargs))

        interpreter = interpreted if interpret else None
        tunings = tunings_for(function.__qualname__, config)
        super().__init__(signature, trace, interpreter, tunings, target, checks == "deferred")
        functools.update_wrapper(self, function)
        self._signature, self._trace, self._target, self._tunings = signature, trace, target, tunings
        self._options = Options(
            target=target, config=config, schedule=schedule, checks=checks, reorder=reorder, interpret=interpret
        )
        self._backward: Kernel | None = None
        self._is_positional = all(each.kind <= each.POSITIONAL_OR_KEYWORD for each in signature.parameters.values())
        self._key = str(next(_numbers))  # torch.compile would make an int symbolic.
        BY_KEY[self._key] = self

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

    def export(
        self,
        folder: str | os.PathLike[str],
        /,
        *args: Any,
        target: str | None = None,
        name: str | None = None,
        also: Sequence[tuple[Any, ...]] = (),
        **kwargs: Any,
    ) -> "Exported":
        """Writes a shared library and a C header that run this kernel without Python or LLVM, at any size.

        It is fastest for calls like this one, and like those in `also`, each a tuple of positional arguments.
        """
        from tilery import _export  # It brings subprocess and tempfile, which no other call needs.

        examples = [self._bound(args, kwargs), *(self._bound(example, kwargs) for example in also)]
        target = _core.portable_target(self._trace, examples[0], target, self._target)
        return _export.export(self._trace, self._tunings, examples, Path(folder), name or self.__name__, target)

    def backward(self, function: Callable[..., Any], /) -> "Kernel":
        """Registers the kernel that gives this one's gradients to torch's autograd. Use it as a decorator.

        Its parameters are `grad`, and whichever it needs of `result` and this kernel's own. It returns the gradients of
        this kernel's parameters: the first's, a tuple in their order, or a dict by name.
        """
        backward = function if isinstance(function, Kernel) else Kernel(function)
        names, known = backward._signature.parameters, ("grad", "result", *self._signature.parameters)
        if "grad" not in names or any(name not in known for name in names):
            raise TypeError(f"a gradient of {self.__name__} takes grad, and any of: {', '.join(known[1:])}")
        self._backward = backward
        return backward

    def torch_op(self, /, *args: Any, **kwargs: Any) -> tuple[Any, tuple[Any, ...]]:
        """The operator that stands for this call under torch.compile, and its arguments: for torch.library.opcheck."""
        from tilery._torch.operators import Operator

        made = Operator(self, self._bound(args, kwargs))
        return made.operator, made.arguments

    @property
    def config(self) -> Config:
        """All that has been tuned for this kernel, given to it, or found for its calls in the cache folder."""
        return Config._of(self._tunings.known())

    def _bound(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return tuple(_trees.converted(_foreign.borrowed, value) for value in bound.arguments.values())

    def _call_bound(self, bound: tuple[Any, ...]) -> Any:
        if self._is_positional:
            return self(*bound)
        return self._call_by_name(dict(zip(self._signature.parameters, bound, strict=True)))

    def _call_by_name(self, arguments: dict[str, Any]) -> Any:
        bound = inspect.BoundArguments(self._signature, arguments)
        return self(*bound.args, **bound.kwargs)

    def _adapted(self, bound: tuple[Any, ...]) -> Any:
        """The dispatcher's way out for arguments that it cannot read. NotImplemented leaves its error to stand."""
        if _foreign.is_among(bound):
            return _foreign.call(self._call_bound, bound)
        torch = sys.modules.get("torch")
        if not torch or not any(isinstance(leaf, torch.Tensor) for leaf in _trees.leaves(bound)):
            return NotImplemented
        from tilery import _torch

        return _torch.adapted(self, bound)

    def __set_name__(self, owner: type, name: str) -> None:
        self.__class__ = _Method

    def __reduce__(self) -> str | tuple[Any, ...]:
        """By name, as a function; or else with its source, options and tuned choices."""
        if _pickling.is_importable(self):
            return self.__wrapped__.__qualname__
        options = self._options.copy()
        if not isinstance(options["config"], Mapping) and (options["config"] is not None or self.config.entries):
            options["config"] = self.config
        return _pickling.by_value((self.__wrapped__, options, self._backward))

    def __copy__(self) -> "Kernel":
        return self

    def __deepcopy__(self, memo: object) -> "Kernel":
        return self

    def __repr__(self) -> str:
        return f"<tilery.Kernel {self.__wrapped__.__qualname__}>"


class _Method(Kernel):
    """A kernel in a class's body. Others have no __get__, with which torch 2.11 cannot trace them as attributes."""

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)


def _visible_call(self: Kernel, /, *args: Any, **kwargs: Any) -> Any:
    if "torch" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling():
        from tilery._torch.dynamo import call

        return call(self._key, args, kwargs)
    return _core.Dispatcher.__call__(self, *args, **kwargs)


# torch.compile traces the class's __call__, and cannot see into C. Assigning it in the usual way would also send every
# plain call through Python, so it goes straight into the class's dict, and another assignment then renews the caches.
gc.get_referents(vars(Kernel))[0]["__call__"] = _visible_call
Kernel.__module__ = "tilery"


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
