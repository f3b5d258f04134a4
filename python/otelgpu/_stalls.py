"""Reports the calls of Python that hold a thread and can leave a GPU idle, and times JAX's and Triton's compilers."""

from __future__ import annotations

import functools
from time import monotonic_ns
from typing import Any

from . import _library

# The values of activity.CallKind.
GRAPH_BUILD = 6
COMPILE = 7
LOAD_DATA = 9

# A call that takes less than this many nanoseconds is no stall. A data loader's batch that was ready takes less.
_SHORTEST_STALL = 100_000

# The events with which JAX ends each stage of a compilation, and the names of our calls for them.
_JAX_STAGES = {
    "/jax/core/compile/jaxpr_trace_duration": b"JAX tracing",
    "/jax/core/compile/jaxpr_to_mlir_module_duration": b"JAX lowering",
    "/jax/core/compile/backend_compile_duration": b"XLA compilation",
}


def report(kind: int, name: bytes, start: int) -> None:
    """Reports a call that has just ended, unless it was short."""
    library = _library.load()
    if library and monotonic_ns() - start >= _SHORTEST_STALL:
        library.call(kind, name, start)


def patch_jax(monitoring: Any) -> None:
    """Listens to JAX's compilations. The argument is the module jax.monitoring."""
    monitoring.register_event_duration_secs_listener(_jax_event_ended)


def _jax_event_ended(event: str, duration: float, /, **_: object) -> None:
    """JAX calls this on the thread that did the work, as soon as that is done. The duration is in seconds."""
    name = _JAX_STAGES.get(event)
    if name:
        report(COMPILE, name, monotonic_ns() - int(duration * 1e9))


def patch_triton(compiler: Any) -> None:
    """Wraps Triton's compile, before its other modules import that. The argument is triton.compiler.compiler.

    A kernel's launch calls it only for a variant that the process does not have yet.
    """
    original = compiler.compile

    @functools.wraps(original)
    def timed_compile(*args: Any, **kwargs: Any) -> Any:
        start = monotonic_ns()
        try:
            return original(*args, **kwargs)
        finally:
            report(COMPILE, b"triton.compile", start)

    compiler.compile = timed_compile
