"""A pytest plugin that runs AMX machine code on a processor without AMX.

Each instruction traps as illegal. The handler decodes it, makes the processor's checks, does its work with
NumPy and steps over it. So what is tested is the compiler's output, but not the hardware or its speed.
"""

import ctypes
import os
import signal
import threading
import traceback
from collections import Counter

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

#: Where Linux saves each register in a signal's context, in the order of their numbers in an instruction.
SLOTS, RIP = (13, 14, 12, 11, 15, 10, 9, 8, 0, 1, 2, 3, 4, 5, 6, 7), 16
#: By opcode and prefix.
NAMES = {(0x49, 0): "ldtilecfg", (0x49, 3): "tilezero", (0x4B, 3): "tileloadd", (0x4B, 2): "tilestored"}
NAMES |= {(0x5E, prefix): "tdpb" + signs + "d" for prefix, signs in enumerate(["uu", "us", "su", "ss"])}
NAMES[0x5C, 2] = "tdpbf16ps"
BYTES = {"s": np.int8, "u": np.uint8}

executed = Counter()


class Unit(threading.local):
    tiles = None  # until this thread configures them


unit = Unit()


def memory(address, size):
    return np.frombuffer((ctypes.c_uint8 * size).from_address(address), np.uint8)


def operand(code, registers):
    """A memory operand's address and scaled index, and the length of the instruction."""
    mode, base, index, length = code[4] >> 6, code[4] & 7, 0, 5
    if base == 4:
        number = code[5] >> 3 & 7 | (~code[1] >> 3 & 8)
        base, index, length = code[5] & 7, (number != 4) * registers[SLOTS[number]] << (code[5] >> 6), 6
    assert mode or base != 5, "no base register"
    end = length + (0, 1, 4)[mode]
    offset = int.from_bytes(code[length:end], "little", signed=True)
    return registers[SLOTS[base | (~code[1] >> 2 & 8)]] + offset, index, end


def configure(config):
    widths, heights = config[16:32].view(np.uint16), config[48:56]
    assert config[0] == 1 and not (config[1:16].any() or config[32:48].any() or config[56:].any())
    assert 0 < widths.min() <= widths.max() <= 64 and 0 < heights.min() <= heights.max() <= 16
    assert not (widths % 4).any()
    unit.tiles = [np.zeros(shape, np.uint8) for shape in zip(heights, widths, strict=True)]


def flushed(numbers):
    """The unit takes subnormal numbers for zero."""
    return numbers * ~(np.abs(numbers) < 2.0**-126)


def multiply(name, sums, left, right):
    assert len({id(sums), id(left), id(right)}) == 3
    assert sums.shape == (len(left), right.shape[1]) and left.shape[1] == 4 * len(right)
    if name == "tdpbf16ps":
        left, right = (
            flushed((t.view(np.uint16).astype(np.uint32) << 16).view(np.float32)) for t in (left, right)
        )
        sums = sums.view(np.float32)
    else:
        left, right = left.view(BYTES[name[4]]).astype(np.int32), right.view(BYTES[name[5]])
        sums = sums.view(np.int32)
    columns = right.reshape(len(right), sums.shape[1], -1).transpose(0, 2, 1).reshape(left.shape[1], -1)
    sums[:] = flushed(sums + np.einsum("ij,jk", left, columns))


def execute(registers):
    """Run the instruction that trapped, and return its length."""
    code = memory(registers[RIP], 10).tobytes()
    assert code[0] == 0xC4 and code[1] & 31 == 2, code.hex()
    name = "tilerelease" if code[2:5] == b"\x78\x49\xc0" else NAMES[code[3], code[2] & 3]
    executed[name] += 1
    if name == "tilerelease":
        unit.tiles = None
        return 5
    if name == "ldtilecfg":
        address, index, length = operand(code, registers)
        configure(memory(address + index, 64))
        return length
    tile = unit.tiles[code[4] >> 3 & 7]
    if name in ("tileloadd", "tilestored"):
        address, stride, length = operand(code, registers)
        lines = as_strided(memory(address, 1), tile.shape, (stride, 1))
        np.copyto(*((tile, lines) if name == "tileloadd" else (lines, tile)))
        return length
    if name == "tilezero":
        tile[:] = 0
    else:
        multiply(name, tile, unit.tiles[code[4] & 7], unit.tiles[~code[2] >> 3 & 15])
    return 5


@ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
def handler(_number, _details, context):
    registers = (ctypes.c_int64 * 23).from_address(context + 40)
    try:
        registers[RIP] += execute(registers)
    except BaseException:  # a fault, as on the processor
        traceback.print_exc()
        os._exit(70)


def install():
    action = (ctypes.c_uint64 * 19)(ctypes.cast(handler, ctypes.c_void_p).value)
    action[17] = 4  # SA_SIGINFO, after the 128 bytes of the mask
    assert ctypes.CDLL(None).sigaction(signal.SIGILL, action, None) == 0


@pytest.fixture(scope="session", autouse=True)
def emulating():
    from bignn.search import matrix

    install()
    matrix.allowed = lambda: True
    yield
    assert (
        executed["tdpbsud"] and executed["tdpbf16ps"] and executed["ldtilecfg"] == executed["tilerelease"]
    ), executed
