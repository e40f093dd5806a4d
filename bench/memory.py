"""How much memory a call takes, whichever allocator it comes from."""

import ctypes
import re
from collections.abc import Callable
from pathlib import Path

import tilery as ty


def _kibibytes(file: str, field: str) -> int:
    return int(re.search(rf"^{field}:\s+(\d+)", Path(file).read_text(), re.MULTILINE)[1])


def available() -> int:
    """Bytes, within the limit of the process's cgroup if it has one."""
    limit = Path("/sys/fs/cgroup/memory.max")
    most = limit.read_text().strip() if limit.exists() else "max"
    free = _kibibytes("/proc/meminfo", "MemAvailable") << 10
    return free if most == "max" else min(free, int(most) - (_kibibytes("/proc/self/status", "VmRSS") << 10))


def resident() -> int:
    return _kibibytes("/proc/self/status", "VmRSS") << 10


def give_back() -> None:
    """Returns to the system what malloc and Tilery keep for reuse."""
    ty._core.drain_pool()
    ctypes.CDLL(None).malloc_trim(0)


def peak(call: Callable[[], object]) -> int:
    """The most bytes that the process holds during a call beyond what it held before. The result counts."""
    give_back()
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = _kibibytes("/proc/self/status", "VmRSS")
    result = call()
    most = _kibibytes("/proc/self/status", "VmHWM")
    del result
    return max(0, most - before) << 10
