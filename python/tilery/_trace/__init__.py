"""Walks a kernel's syntax tree and calls the C++ front end, which builds the IR.

`trace(function, arguments, describe, reorder)` takes the bound parameters in order. The run-time arguments are the
leaves, depth first through tuples, for which `describe` gives a `_core.Argument` rather than None.
"""

from tilery._trace.traced import MISSING, Base, Dependency, Kind, Slot, Traced

__all__ = ["MISSING", "Base", "Dependency", "Kind", "Slot", "Traced"]
