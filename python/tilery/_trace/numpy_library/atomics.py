"""ty.atomic_cas."""

from typing import Any

from tilery import _vocabulary
from tilery._trace.expressions import Expressions as Tracer
from tilery._trace.expressions import index_items
from tilery._trace.library import implements


@implements(_vocabulary.atomic_cas)
def _atomic_cas(t: Tracer, array: Any, index: Any, expected: Any, value: Any) -> Any:
    return t.e.compare_and_swap(t.writable(array), index_items(index), expected, value)
