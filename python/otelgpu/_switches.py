"""Follows a thread from one context to another: tasks, callbacks and greenlets.

A traceback keeps the frames of these wrappers, and a failed task keeps its traceback. So
they drop their arguments on the way out, or the task's tensors would wait for the collector.
"""

from __future__ import annotations

import contextvars
import ctypes
import functools
import sys
from collections.abc import Callable
from typing import Any

from . import _loops, _receivers
from ._follow import before_sync, sync
from ._methods import replace_method

# The original Context.run.
_run_in: Callable[..., Any] = contextvars.Context.run
# Py_TPFLAGS_IMMUTABLETYPE, the flag of a type whose attributes cannot be assigned.
_IMMUTABLE_TYPE = 1 << 8
# Between the header of a type object and its tp_flags lie ob_size and 18 more fields of a pointer's size.
_FIELDS_BEFORE_FLAGS = 19


def patch_contextvars(module: Any) -> None:
    """Covers asyncio's callbacks and task steps, asyncio.to_thread and anyio's worker threads."""
    # Before 3.12, interpreters share the type. Each further wrapper would double the calls.
    if getattr(_run_in, "__globals__", {}).get("__name__") == __name__:
        raise RuntimeError("another interpreter of this process has replaced Context.run")

    @functools.wraps(_run_in)
    def run(self: contextvars.Context, /, *args: Any, **kwargs: Any) -> Any:
        try:
            _run_in(self, sync)
            return _run_in(self, *args, **kwargs)
        finally:
            del self, args, kwargs
            sync()

    replace_method(module.Context, "run", run)
    if getattr(module.Context().run, "__func__", None) is not run:
        replace_method(module.Context, "run", _run_in)
        raise RuntimeError("Context.run cannot be replaced")


def patch_eager_tasks(tasks: Any) -> None:
    """Covers an eager task's first step, for which the C constructor switches contexts itself."""
    task = getattr(tasks, "_CTask", None)
    if sys.version_info < (3, 12) or task is None:
        return
    original = task.__init__

    @functools.wraps(original)
    def initialize(self: Any, /, *args: Any, **kwargs: Any) -> None:
        eager = kwargs.get("eager_start")
        try:
            if eager and isinstance(kwargs.get("context"), contextvars.Context):
                _run_in(kwargs["context"].copy(), sync)
            original(self, *args, **kwargs)
        finally:
            del self, args, kwargs
            if eager:
                sync()

    # Only a real assignment updates the type's tp_init, so allow one.
    flags_offset = object.__basicsize__ + _FIELDS_BEFORE_FLAGS * ctypes.sizeof(ctypes.c_void_p)
    flags = ctypes.c_ulong.from_address(id(task) + flags_offset)
    if flags.value != task.__flags__:
        raise RuntimeError("type objects have an unknown layout")
    immutable = flags.value & _IMMUTABLE_TYPE
    flags.value &= ~immutable
    try:
        task.__init__ = initialize
    finally:
        flags.value |= immutable


class _Callback:
    """A callback of uvloop, which enters and leaves its context from C."""

    __slots__ = ("_callback", "_loop")

    def __init__(self, loop: Any, callback: Callable[..., object]) -> None:
        self._loop = loop
        self._callback = callback

    def __call__(self, *args: Any) -> None:
        loop = self._loop
        try:
            sync()
            self._callback(*args)
        finally:
            del self, args
            _run_in(loop._otelgpu_outer.copy(), sync)

    # uvloop describes callbacks in its messages.
    def __getattr__(self, name: str) -> Any:
        return getattr(self._callback, name)

    def __repr__(self) -> str:
        return repr(self._callback)


def patch_uvloop(uvloop: Any) -> None:
    """Covers uvloop, by wrapping each callback that is given to a loop."""
    loop = uvloop.Loop
    original_run = loop.run_forever

    @functools.wraps(original_run)
    def run_forever(self: Any) -> None:
        if not self.is_running():
            self._otelgpu_outer = contextvars.copy_context()
        try:
            original_run(self)
        finally:
            sync()

    def wrapping(original: Callable[..., Any], position: int) -> Callable[..., Any]:
        @functools.wraps(original)
        def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            if len(args) > position:
                if type(args[position]) is not _Callback:
                    args = (*args[:position], _Callback(self, args[position]), *args[position + 1 :])
            elif "callback" in kwargs:
                kwargs["callback"] = _Callback(self, kwargs["callback"])
            return original(self, *args, **kwargs)

        return method

    loop._otelgpu_outer = contextvars.Context()
    loop.run_forever = run_forever
    # call_at goes through call_later, and protocols are called through Context.run.
    callback_positions = {"call_soon": 0, "call_soon_threadsafe": 0, "call_later": 1, "add_reader": 1, "add_writer": 1}
    for name, position in callback_positions.items():
        setattr(loop, name, wrapping(getattr(loop, name), position))
    _loops.patch_loop_class(loop)
    _receivers.patch_loop_class(loop)


class _SwitchTracer:
    """A trace function of greenlet that follows each switch, and then calls the program's own."""

    def __init__(self, previous: Callable[[str, object], object] | None) -> None:
        self._previous = previous

    def __call__(self, event: str, greenlets: object) -> None:
        sync()
        if self._previous is not None:
            self._previous(event, greenlets)


def patch_greenlet(greenlet: Any) -> None:
    """Covers greenlets, each of which has a context of its own."""
    gettrace = greenlet.gettrace
    settrace = greenlet.settrace

    # Each thread has a trace function of its own.
    def trace_this_thread() -> None:
        tracer = gettrace()
        if type(tracer) is not _SwitchTracer:
            settrace(_SwitchTracer(tracer))

    trace_this_thread()
    before_sync.append(trace_this_thread)
