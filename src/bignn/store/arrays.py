"""Files of plain arrays, end to end. A file is written once, under a name that no other has had."""

import ctypes
import math
import mmap
import os
import re
import uuid
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

#: Each array starts on a cache line.
ALIGNMENT = 64
#: The names of all the files that a writer makes, but for the manifest and the lock.
OWN_FILE = re.compile(r"[0-9a-f]{32}\.(pack|scratch)")


class ModelError(ValueError):
    """A model folder cannot be read or written. The message gives the cause."""


def need(condition: object, cause: str) -> None:
    if not condition:
        raise ValueError(cause)


def new_name(ending: str) -> str:
    return f"{uuid.uuid4().hex}.{ending}"


class ArrayFile(NamedTuple):
    name: str
    crc32: int
    arrays: dict[str, tuple[str, tuple[int, ...]]]  # the type and the shape of each, in the file's order

    def offsets(self) -> list[int]:
        """Where each array starts, and the file ends."""
        offsets = [0]
        for dtype, shape in self.arrays.values():
            size = np.dtype(dtype).itemsize * math.prod(shape)
            offsets.append(offsets[-1] + size + -size % ALIGNMENT)
        return offsets

    def open(self, folder: Path) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The file's bytes and its arrays, mapped. They outlive the file, and hold no descriptor."""
        offsets = self.offsets()
        with pa.memory_map(str(folder / self.name)) as file:
            need(file.size() == offsets[-1], f"it has {file.size():,} bytes, not {offsets[-1]:,}")
            data = np.frombuffer(file.read_buffer(), np.uint8)
        places = zip(self.arrays.items(), offsets, strict=False)
        return data, {name: np.ndarray(shape, dtype, data, at) for (name, (dtype, shape)), at in places}


def page_out(data: np.ndarray) -> None:
    """Stop a mapped file's pages counting as this process's memory, for which Dask would kill a worker."""
    if os.name == "posix":
        ctypes.CDLL(None).madvise(
            data.ctypes.data_as(ctypes.c_void_p), ctypes.c_size_t(len(data)), mmap.MADV_DONTNEED
        )


def write_arrays(folder: Path, arrays: Mapping[str, np.ndarray | None], scratch: bool = False) -> ArrayFile:
    """Write those that are not None. Unless the file is `scratch`, it has a checksum and reaches the disk."""
    name, checksum, table = new_name("scratch" if scratch else "pack"), 0, {}
    with (folder / name).open("xb") as file:
        for key, array in arrays.items():
            if array is not None:
                array = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
                table[key] = array.dtype.str, array.shape
                for data in (array.reshape(-1).view(np.uint8).data, bytes(-array.nbytes % ALIGNMENT)):
                    file.write(data)
                    checksum = 0 if scratch else zlib.crc32(data, checksum)
        if not scratch:
            file.flush()
            os.fsync(file.fileno())
    return ArrayFile(name, checksum, table)
