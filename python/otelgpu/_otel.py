"""Follows OpenTelemetry Python's current span.

The hook keeps five attributes on the SDK's span classes: `_otelgpu_name` is the name of a span that is not
sampled, `_otelgpu_ended` says that the span has ended, `_otelgpu_leases` are the leases of the threads that
inherited it, `_otelgpu_origin` is the lease of the items that it has put on queues, and `_otelgpu_packed`
caches its packed form.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from . import _fast_path, _follow, _metric_attributes, _queues, _receivers, _service, _threads
from ._attribute_sets import METRIC_KEYS
from ._follow import Span, inheritance, sync

# The code flags of a function with *args or **kwargs: CO_VARARGS and CO_VARKEYWORDS.
_STARRED = 0x04 | 0x08


def _runtime() -> Any:
    """Returns the object that attach and detach go through. Programs import those two by name."""
    module = sys.modules["opentelemetry.context"]
    # Older versions make the object on first use.
    module.get_current()
    return module._RUNTIME_CONTEXT


def _attached(context: object, token: object) -> object:
    """Follows a context that has just been attached, and returns its token."""
    inherited = inheritance.get()
    if inherited is not None and inherited.replaced_context is context:
        _follow.reattached(inherited, token)
    sync()
    return token


def _detached(token: object) -> None:
    """Follows the context that is current again after token has been detached."""
    inherited = inheritance.get()
    if inherited is not None and inherited.until:
        ending_token, previous = inherited.until
        if ending_token is token:
            inheritance.set(previous)
    sync()


def patch_api(trace: Any) -> None:
    """Wraps the attaching and detaching of contexts. The argument is the module opentelemetry.trace."""
    runtime = _runtime()
    original_attach = runtime.attach
    original_detach = runtime.detach

    @functools.wraps(original_attach)
    def attach(context: object) -> object:
        return _attached(context, original_attach(context))

    @functools.wraps(original_detach)
    def detach(token: object) -> None:
        original_detach(token)
        _detached(token)

    standard = type(runtime).__name__ == "ContextVarsRuntimeContext"
    get_context = runtime._current_context.get if standard else runtime.get_current
    _follow.read_spans_from(get_context, trace.propagation._SPAN_KEY)
    runtime.attach = attach
    runtime.detach = detach
    _follow.watch_switches()
    sync()


def patch_sdk(sdk: Any) -> None:
    """Wraps the start, renaming and end of spans. The argument is the module opentelemetry.sdk.trace."""
    # No closure keeps the module: Python would then clear its globals before the last `__del__`.
    sampled = sdk.Span
    unsampled = sdk.trace_api.NonRecordingSpan

    def will_end(span: Span) -> bool:
        # Nothing in this process ends the span that stands in for a remote parent.
        return isinstance(span, sampled) or (type(span) is unsampled and span._otelgpu_name is not None)

    for span_class in sampled, unsampled:
        for mark in "name", "ended", "leases", "origin", "packed":
            setattr(span_class, "_otelgpu_" + mark, None)
        _watch_name(span_class, will_end)
        _watch_end(span_class, will_end, sdk.trace_api.propagation._SPAN_KEY, has_end_time=span_class is sampled)
    _watch_start(sdk.Tracer, unsampled)
    _service.watch_providers(sdk.TracerProvider, sdk.trace_api)
    _threads.patch(will_end)
    _queues.patch(will_end)
    _receivers.patch()
    if METRIC_KEYS:
        _metric_attributes.patch_sdk(sdk)
    _fast_path.install(_runtime(), sdk, _attached, _detached)


def _wrap(original: Any, exact: Any, general: Any) -> Any:
    """Returns the wrapper exact if it has original's parameters, and else the slower general one."""

    def parameters(function: Any) -> object:
        code = function.__code__
        return code.co_varnames[: code.co_argcount], code.co_kwonlyargcount, code.co_flags & _STARRED

    if type(original) is not type(exact) or parameters(original) != parameters(exact):
        return functools.wraps(original)(general)
    exact.__defaults__ = original.__defaults__
    return functools.wraps(original)(exact)


def _watch_start(tracer_class: Any, unsampled: Any) -> None:
    """Wraps the start of a span, to keep the name of one that is not sampled and to learn the service."""
    original = tracer_class.start_span

    def general(self: Any, name: str, *args: Any, **kwargs: Any) -> Span:
        span = original(self, name, *args, **kwargs)
        if type(span) is unsampled:
            # Metrics count the work of a span that is not sampled too, under its name.
            span._otelgpu_name = name
        if not _service.sent:
            _service.send(self)
        return span

    def exact(
        self: Any,
        name: str,
        context: Any,
        kind: Any,
        attributes: Any,
        links: Any,
        start_time: Any,
        record_exception: Any,
        set_status_on_exception: Any,
    ) -> Span:
        span = original(
            self, name, context, kind, attributes, links, start_time, record_exception, set_status_on_exception
        )
        if type(span) is unsampled:
            span._otelgpu_name = name
        if not _service.sent:
            _service.send(self)
        return span

    tracer_class.start_span = _wrap(original, exact, general)


def _watch_name(span_class: Any, will_end: Callable[[Span], bool]) -> None:
    """Wraps the renaming of a span, for a server that names its span once it knows the route."""
    original = span_class.update_name

    @functools.wraps(original)
    def update_name(self: Span, name: str) -> None:
        original(self, name)
        if will_end(self):
            self._otelgpu_name = name
            self._otelgpu_packed = None
            sync()

    span_class.update_name = update_name


def _watch_end(span_class: Any, will_end: Callable[[Span], bool], key: str, has_end_time: bool) -> None:
    """Wraps the end of a span, so that no thread goes on working for it."""
    original = span_class.end
    get_context = _follow.context_getter()

    def ended(span: Span) -> None:
        if will_end(span):
            span._otelgpu_ended = True
            span._otelgpu_packed = None
            for lease in (span._otelgpu_leases or set()).copy():
                lease.end()
            if span._otelgpu_origin:
                span._otelgpu_origin.end()
            if _follow.effective_span()[0] is span:
                sync()

    def general(self: Span, *args: Any, **kwargs: Any) -> None:
        try:
            original(self, *args, **kwargs)
        finally:
            ended(self)

    # Most spans end with nothing to tell the library. The span is marked as ended before the checks, so
    # that a thread that is about to pack or lease it sees the end.
    def exact(self: Span, end_time: int | None) -> None:
        try:
            original(self, end_time)
        finally:
            if not has_end_time and self._otelgpu_name is not None:
                self._otelgpu_ended = True
            is_followed = self._otelgpu_packed or self._otelgpu_leases or self._otelgpu_origin
            if is_followed or end_time is not None or get_context().get(key) is self:
                ended(self)

    span_class.end = _wrap(original, exact, general)
