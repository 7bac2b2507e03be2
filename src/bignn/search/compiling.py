"""How kernels are compiled and cached, and what the processor offers them."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import codegen, config
from numpy.typing import DTypeLike

_settings = vars(config)
_features = _settings["CPU_FEATURES"]
_features = codegen.get_host_cpu_features() if _features is None else _features
FEATURES = frozenset(name[1:] for name in _features.split(",") if name.startswith("+"))

CHECKED = bool(_settings["BOUNDSCHECK"])
AVX512 = {"avx512f", "avx512bw"} <= FEATURES
#: Whether one instruction multiplies and adds four pairs of bytes in each lane.
VNNI = ("avx512vnni" if AVX512 else "avxvnni") in FEATURES
#: Whether the scan can multiply bytes, with that instruction or with three of AVX2.
BYTE_PRODUCTS = "avx2" in FEATURES
#: Whether one instruction multiplies and adds two pairs of halves (bfloat16) in each lane.
HALF_PRODUCTS = AVX512 and "avx512bf16" in FEATURES
#: Whether there is a matrix unit for both. Using it takes the system's consent too.
AMX = VNNI and HALF_PRODUCTS and {"amx-tile", "amx-int8", "amx-bf16"} <= FEATURES

#: Constants that LLVM folds into an inlined loop, which takes a branch out of it. Numba would compile a
#: routine again for each of Python's own.
YES, NO = np.True_, np.False_

# Kernels allocate nothing, so they can do without reference counts, which cost more than a leaf does.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_UNWRAPPED: dict[str, Any] = {"no_cpython_wrapper": True}

# Numba's cache notices neither an edit to a callee in another file nor a change of bounds checking.
_sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_VERSION = hashlib.sha256(_sources + repr(CHECKED).encode()).hexdigest()[:12]


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that Python calls: compiled on first use, and cached where a folder is writable."""
    function.__qualname__ += f"_{_VERSION}"  # the cache file is named after it
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        return numba.njit(**_OPTIONS)(function)


def routine(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that only kernels call."""
    # Left unsaid, it would be inherited from an inline caller, and every copy would be compiled.
    return numba.njit(forceinline=False, **_OPTIONS, **_UNWRAPPED)(function)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """A routine in a hot loop, which is merged into its callers."""
    return numba.njit(forceinline=True, **_OPTIONS, **_UNWRAPPED)(function)


def spliced(function: Callable[..., Any]) -> Callable[..., Any]:
    """A long routine with one caller. Compiled by itself, it would be optimised again at each level above."""
    return numba.njit(inline="always", **_OPTIONS, **_UNWRAPPED)(function)


def frozen(array: np.ndarray, dtype: DTypeLike | None = None) -> np.ndarray:
    """A contiguous read-only view: arrays in memory and mapped from files then share one compilation."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def aligned(size: int, dtype: DTypeLike) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector load touches two."""
    raw = np.zeros(size * np.dtype(dtype).itemsize + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + len(raw) - 64].view(dtype)
