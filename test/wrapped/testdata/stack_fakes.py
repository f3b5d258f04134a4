"""Launches kernels on the fakes, and notes what stack each should get. A kernel's grid is its number."""

import ctypes
import itertools
import json
import os
import sys

_GRAPH_LAUNCH = 401  # the fake CUPTI's id of cuGraphLaunch
_LIGHT = os.environ.get("OTELGPU_MODE") == "light"

# The last records are read after Python has freed its own memory.
_strdup = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)(("strdup", ctypes.CDLL(None)))
NAME = ctypes.c_void_p(_strdup(b"kernel"))
_path = "libcuda.so.1" if _LIGHT else os.environ["FAKE_CUPTI"]
fake = ctypes.CDLL(_path)
with_gil = ctypes.PyDLL(_path)
_function = ctypes.c_void_p()
_grids = itertools.count(1)


def start():
    assert fake.cuInit(0) == 0
    if _LIGHT:
        context = ctypes.c_void_p()
        module = ctypes.c_void_p()
        assert fake.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
        assert fake.cuCtxSetCurrent(context) == 0
        assert fake.cuModuleLoadData(ctypes.byref(module), b"image") == 0
        assert fake.cuModuleGetFunction(ctypes.byref(_function), module, b"kernel") == 0


def frames_from(frame):
    """Returns a frame and its callers as Python itself describes them, outermost first."""
    frames = []
    while frame:
        code = frame.f_code
        frames.append(f"{getattr(code, 'co_qualname', code.co_name)}:{frame.f_lineno}")
        frame = frame.f_back
    return frames[::-1]


def launch(library=fake):
    """Launches a kernel, and returns its grid."""
    grid = next(_grids)
    if _LIGHT:
        arguments = ctypes.pointer(ctypes.pointer(ctypes.c_int64(1)))
        assert library.cuLaunchKernel(_function, grid, 1, 1, 1, 1, 1, 0, None, arguments, None) == 0
    else:
        library.fake_launch(NAME, grid)
    return grid


def launch_graph():
    grid = next(_grids)
    fake.fake_launch_by(_GRAPH_LAUNCH, NAME, grid)
    return grid


def expect(grid, **wanted):
    os.write(1, json.dumps({"grid": grid, **wanted}).encode() + b"\n")


def launch_here(library=fake):
    """Launches a kernel that should get the caller's frames, with this function and launch inside them."""
    expect(launch(library), frames=frames_from(sys._getframe(1)))
