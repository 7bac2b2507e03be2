"""How much memory a job may take."""

import numbers
import re
from pathlib import Path

import psutil

_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}
#: Working in turns gains little from more than this.
_STREAMING = 10**9
LEAST = 2**16


def parse_memory(memory: int | str | None) -> int | None:
    """Bytes, from a number or from text such as "2GB", "512 MiB" or "1.5g"."""
    if memory is None:
        return None
    size = float(memory) if isinstance(memory, numbers.Real) else 0.0
    if isinstance(memory, str) and (
        parts := re.fullmatch(r"(\d*\.?\d+) *([kmgt]?)(i?)b?", memory.strip().lower())
    ):
        size = float(parts[1]) * (1024 if parts[3] else 1000) ** _UNITS[parts[2]]
    if not LEAST <= size < 2**62:
        raise ValueError(f"memory must be a size such as '2GB', or bytes from {LEAST:,} up, not {memory!r}")
    return int(size)


def allowance(memory: int | None, at_once: float) -> int:
    """The bytes given; or by default a quarter of the machine's, if that does the whole job `at_once`."""
    if memory is not None:
        return memory
    total, limit = psutil.virtual_memory().total, Path("/sys/fs/cgroup/memory.max")  # a container's
    if limit.is_file() and (text := limit.read_text().strip()).isdigit():
        total = min(total, int(text))
    return total // 4 if at_once <= total // 4 else min(total // 4, _STREAMING)
