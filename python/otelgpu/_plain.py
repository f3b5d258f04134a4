"""Leaves the commonest case to inject/src/python.c, where it costs a quarter as much.

What that does not find as expected, such as another version of the SDK, stays with `_follow`.
"""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from . import _follow
from ._sets import KEYS


def install(runtime: Any, sdk: Any, attached: Callable[..., object], detached: Callable[..., None]) -> None:
    """Replaces runtime's attach and detach. They call attached and detached for what is not plain."""
    api, current = sdk.trace_api, getattr(runtime, "_current_context", None)
    if KEYS or type(current) is not ContextVar or not _follow.library.finds_python():
        return
    try:
        known = (  # struct known
            None, True, 64, str,
            _follow.inheritance, _follow.enclosure, _follow.before_sync, attached, detached,
            current, api.Context, api.propagation._SPAN_KEY, "_context", api.SpanContext, api.DEFAULT_TRACE_STATE,
            sdk._Span, "_name", "_end_time",
            api.NonRecordingSpan, "_otelgpu_name", "_otelgpu_ended",
        )  # fmt: skip
        methods = runtime.get_current, runtime.attach.__wrapped__, runtime.detach.__wrapped__
        standard = all(map(_only_calls, methods, ("get", "set", "reset")))
    except AttributeError:
        return
    if standard:
        _follow.follow_plain, runtime.attach, runtime.detach = _follow.library.builtins(known)


def _only_calls(method: Any, name: str) -> bool:
    """Reports whether method does nothing but call the variable's method of that name."""
    return bool(method.__func__.__code__.co_names == ("_current_context", name))
