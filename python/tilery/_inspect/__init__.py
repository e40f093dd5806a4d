"""What Kernel.accesses and Kernel.explain return. The facts come from C++; this presents them."""

from tilery._inspect.accesses import Accesses
from tilery._inspect.report import Report

__all__ = ["Accesses", "Report"]
