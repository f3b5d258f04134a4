"""Leaves the commonest case to inject/src/python_spans.c, where it costs a quarter as much.

Whatever that file does not find as expected, such as another version of the SDK, stays with `_follow`.
"""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from . import _follow
from ._attribute_sets import METRIC_KEYS


def install(runtime: Any, sdk: Any, attached: Callable[..., object], detached: Callable[..., None]) -> None:
    """Replaces runtime's attach and detach by built-in functions, which call attached and detached in other cases."""
    current_context = getattr(runtime, "_current_context", None)
    if METRIC_KEYS or type(current_context) is not ContextVar:
        return
    try:
        api = sdk.trace_api
        # These are the OBJECTS_OF_SPANS in inject/src/python_hook.h.
        references = {
            "str_type": str,
            "attached": attached,
            "detached": detached,
            "current_context": current_context,
            "context_type": api.Context,
            "span_context_attribute": "_context",
            "span_context_type": api.SpanContext,
            "empty_trace_state": api.DEFAULT_TRACE_STATE,
            "sampled_type": sdk._Span,
            "sampled_name_attribute": "_name",
            "sampled_end_attribute": "_end_time",
            "unsampled_type": api.NonRecordingSpan,
            "unsampled_name_attribute": "_otelgpu_name",
            "unsampled_end_attribute": "_otelgpu_ended",
        }
        methods = runtime.get_current, runtime.attach.__wrapped__, runtime.detach.__wrapped__
        is_standard = all(map(_only_calls, methods, ("get", "set", "reset")))
    except AttributeError:
        return
    if is_standard:
        native = _follow.native
        native.bind(references)
        _follow.follow_fast = native.follow_current
        runtime.attach = native.attach
        runtime.detach = native.detach


def _only_calls(method: Any, name: str) -> bool:
    """Reports whether method does nothing but call the context variable's method of that name."""
    return bool(method.__func__.__code__.co_names == ("_current_context", name))
