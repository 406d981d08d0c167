import contextlib
import ctypes
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import spindrift

ROOT = Path(__file__).resolve().parents[2]
PATIENCE = 60


@contextlib.contextmanager
def fails(status, text=None):
    with pytest.raises(spindrift.Error, match=text) as caught:
        yield
    assert caught.value.status is spindrift.Status[status]


def refused(text):
    return fails("INVALID_ARGUMENT", text)


def start(program, *arguments):
    """In an interpreter of its own, which has imported spindrift and has `node`, on the loopback interface."""
    prelude = "import os, sys, spindrift\nnode = spindrift.Node(port='udp', telemetry=False, peer_timeout='10s')\n"
    command = [sys.executable, "-c", prelude + textwrap.dedent(program), *arguments]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def output_of(process):
    try:
        output, errors = process.communicate(timeout=PATIENCE)
    finally:
        process.kill()
    assert (process.returncode, errors) == (0, "")
    return output


class _Tensor(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("dimensions", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.c_void_p),
        ("byte_offset", ctypes.c_uint64),
    ]


_Release = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class _Versioned(ctypes.Structure):
    _fields_ = [
        ("version", ctypes.c_uint32 * 2),
        ("owner", ctypes.c_void_p),
        ("release", _Release),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    ]


_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class Tensor:
    """A DLPack 1.0 tensor over an array, with what Debian's NumPy cannot describe. It counts its loans."""

    every = []  # a capsule does not keep its tensor alive

    def __init__(self, array, code=1, device=1, flags=0, major=1, skip=0):
        def release(_):
            self.loans -= 1

        self.array = array
        self.loans = 0
        shape = (ctypes.c_int64 * 1)(array.size - skip)
        width = array.itemsize
        tensor = _Tensor(array.ctypes.data, (device, 0), 1, code, 8 * width, 1, shape, None, skip * width)
        self.managed = _Versioned((major, 0), None, _Release(release), flags, tensor)
        self.every.append(self)

    def __dlpack__(self, *, max_version, copy):
        assert max_version[0] == 1 and copy is False
        self.loans += 1
        return _new_capsule(ctypes.addressof(self.managed), b"dltensor_versioned", None)


class OnlyDlpack:
    """Hides an array's buffer interface."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__
