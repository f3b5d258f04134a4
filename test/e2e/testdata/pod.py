"""A pod's program. It describes itself in one line, and serves requests on the fake driver until its input ends."""

import ctypes
import json
import os
import select
import sys

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

KERNEL_MICROSECONDS = 5000
PAUSE_SECONDS = 0.05

driver = ctypes.CDLL("libcuda.so.1")


def load_kernel() -> ctypes.c_void_p:
    context = ctypes.c_void_p()
    module = ctypes.c_void_p()
    kernel = ctypes.c_void_p()
    assert driver.cuInit(0) == 0
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxSetCurrent(context) == 0
    assert driver.cuModuleLoadData(ctypes.byref(module), b"image") == 0
    assert driver.cuModuleGetFunction(ctypes.byref(kernel), module, b"gemm") == 0
    return kernel


def serve(kernel: ctypes.c_void_p) -> str:
    """Serves one request, and returns the id of its span."""
    arguments = ctypes.pointer(ctypes.pointer(ctypes.c_int64(KERNEL_MICROSECONDS)))
    with trace.get_tracer("pod").start_as_current_span("infer") as span:
        assert driver.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, arguments, None) == 0
        assert driver.cuCtxSynchronize() == 0
        return f"{span.get_span_context().span_id:016x}"


def main() -> None:
    trace.set_tracer_provider(TracerProvider())
    kernel = load_kernel()
    description = {
        "FirstSpan": serve(kernel),
        "Env": dict(os.environ),
        "SiteCustomize": getattr(sys.modules.get("sitecustomize"), "__file__", ""),
    }
    print(json.dumps(description), flush=True)
    while not select.select([sys.stdin], [], [], PAUSE_SECONDS)[0]:
        serve(kernel)


main()
