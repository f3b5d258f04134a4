"""Tells the library what the calling thread works for.

The answer depends on three context variables: OpenTelemetry's, `inheritance` and
`enclosing_scope`. Whatever changes one of them, or switches contexts, calls `sync`.
This module is imported only once the library has loaded.
"""

from __future__ import annotations

import atexit
import functools
import os
import struct
import sys
from _thread import _local
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from types import ModuleType
from typing import Any, cast

from . import _library, _metric_attributes
from ._attribute_sets import METRIC_KEYS
from ._imports import patch_on_import

library = cast(_library.Library, _library.load())
native = library.native

# An opentelemetry.trace.Span, or None.
Span = Any
# An opentelemetry.context.Context.
Context = Mapping[str, Span]

# The offset of the flags in a struct otelgpu_hook_span.
_FLAGS_OFFSET = 24
# The library keeps no more than this many bytes of a span's name.
_MAX_NAME = 255
# Packs the trace id, the span id and the flags with which a struct otelgpu_hook_span begins.
_pack_ids = struct.Struct(">16sQB").pack
_follow_packed: Callable[[bytes | None, int], int] = native.follow
# Reports whether the calling thread, work item or task was started under a span, and so did not choose it.
was_started_under: Callable[[Span], bool] = native.was_started_under
_NO_PARENT = 0
_NO_CONTEXT: Context = {}

# Until read_spans_from has set these two, there is no current span.
_get_context: Callable[[], Context] = lambda: _NO_CONTEXT  # noqa: E731
_span_key = ""
# These functions are called on every thread that is about to follow anything.
before_sync: list[Callable[[], None]] = []
# Follows the current span if that is the simple case, and reports whether it was. _fast_path sets it.
# Until then it is bool, as the quickest function that returns False.
follow_fast: Callable[[], bool] = bool
# Whether watch_switches has been called.
_watching = False


class Lease:
    """The time for which other threads may work for a span or a backward pass.

    Ending the lease ends the scopes that those threads have opened under it.
    """

    __slots__ = ("ended", "first_scope", "first_thread", "other_scopes")

    def __init__(self) -> None:
        self.ended = False
        # Most leases have one thread, which then needs no dict.
        self.first_thread: int | None = None
        self.first_scope = 0
        # The scope of each further thread, by the thread's id.
        self.other_scopes: dict[int, int] | None = None

    def add(self, scope: int) -> None:
        """Records the calling thread's scope, and ends the scope at once if the lease has ended."""
        native.add_to_lease(self, scope)

    def end(self) -> None:
        """Ends the lease and the scope of each thread. Any thread may call it."""
        self.ended = True
        if self.first_scope:
            library.end(self.first_scope)
        if self.other_scopes:
            for scope in self.other_scopes.copy().values():
                library.end(scope)


class Inheritance:
    """A span from another thread, which stands in for the span of one context of this thread."""

    __slots__ = ("lease", "replaced_context", "source", "span", "until")

    # Whether the thread works for the items that it has taken from queues.
    holds_items = False

    def __init__(
        self, span: Span, replaced_context: Context, lease: Lease | None = None, source: Context = _NO_CONTEXT
    ) -> None:
        # The inherited span, or None if the context's own span is only to be hidden.
        self.span = span
        # The context whose span does not count.
        self.replaced_context = replaced_context
        # The lease is set if the span is inferred, and not known to be the right one.
        self.lease = lease
        # The context whose baggage goes with the span.
        self.source = source
        # The token whose detach ends this inheritance, and the inheritance that holds from then on.
        self.until: tuple[object, Inheritance] | None = None

    def span_and_lease(self) -> tuple[Span, Lease | None]:
        """Returns the span that is inherited now, and its lease if it is inferred."""
        if self.lease and self.lease.ended:
            return None, None
        return self.span, self.lease

    def follow(self, enclosing: EnclosingScope | None) -> None:
        """Makes the calling thread work for what it inherits, inside an enclosing scope if there is one."""
        follow_span(*self.span_and_lease(), enclosing)


class EnclosingScope:
    """A scope that the work in a context is part of: a batch, or a backward pass's caller.

    The scope already stands for `span`, so the library is told only of a span that starts inside it.
    """

    def __init__(self, scope: int, outer: EnclosingScope | None, lease: Lease | None = None) -> None:
        # The library's id of the scope, or zero once the scope is closed.
        self.scope = scope
        self.outer = outer
        self.lease = lease
        self.span, _ = effective_span()
        self.process = _process
        native.expect_enclosing_scopes()


class _ThreadOrigin(_local):
    """The span that a thread or its work item was started under. It holds in every context that the thread runs."""

    span: Span = None
    # The monotonic nanoseconds at which the program has started this thread under a span. A pool's thread has zero.
    start_time = 0


inheritance: ContextVar[Inheritance | None] = ContextVar("otelgpu_inheritance", default=None)
enclosing_scope: ContextVar[EnclosingScope | None] = ContextVar("otelgpu_enclosure", default=None)
# The span that the task was started under.
task_origin: ContextVar[Span] = ContextVar("otelgpu_origin", default=None)
thread_origin = _ThreadOrigin()
# This object is replaced after a fork, so that a child can tell its parent's scopes from its own.
_process = object()


def this_process() -> object:
    """Returns an object that is another one in a forked child."""
    return _process


def current_context() -> Context:
    """Returns OpenTelemetry's current context."""
    return _get_context()


def context_getter() -> Callable[[], Context]:
    """Returns what current_context calls, for paths where one more call would be too slow."""
    return _get_context


def current_span() -> Span:
    """Returns OpenTelemetry's current span."""
    return _get_context().get(_span_key)


def span_of(context: Context) -> Span:
    """Returns the span of one of OpenTelemetry's contexts."""
    return context.get(_span_key)


def active_inheritance() -> Inheritance | None:
    """Returns the inheritance, unless a context that has been attached since wins over it."""
    inherited = inheritance.get()
    if inherited is None:
        return None
    context = _get_context()
    if inherited.replaced_context is context:
        return inherited
    # A context that only adds baggage, say, must not bring back the span that is replaced.
    span = context.get(_span_key)
    has_replaced_span = span is not None and span is inherited.replaced_context.get(_span_key)
    return inherited if has_replaced_span else None


def effective_span() -> tuple[Span, Lease | None]:
    """Returns the current or inherited span, which may have ended, and its lease if it is inferred."""
    inherited = active_inheritance()
    if inherited is None:
        return _get_context().get(_span_key), None
    return inherited.span_and_lease()


def baggage_context(span: Span) -> Context:
    """Returns the context whose baggage goes with the effective span. A worker's own may be another request's."""
    context = _get_context()
    inherited = inheritance.get()
    return context if inherited is None or span is context.get(_span_key) else inherited.source


def has_ended(span: Span) -> bool:
    """Reports whether span is known to have ended."""
    return getattr(span, "_otelgpu_ended", None) is True or type(getattr(span, "end_time", None)) is int


def name_of(span: Span) -> str:
    """Returns as much of a span's name as the library keeps. It is empty if the name is not known."""
    name = getattr(span, "name", None) or getattr(span, "_otelgpu_name", None) or ""
    return str(name)[:_MAX_NAME]


def reattached(inherited: Inheritance, token: object) -> None:
    """Lets the context that an inheritance replaces count again, until token is detached.

    A worker may be handed the very context that it was started with.
    """
    attached = Inheritance(current_span(), inherited.replaced_context)
    attached.until = token, inherited
    inheritance.set(attached)


def make_way_for_batch() -> None:
    """Takes the calling thread away from a queue's items until the next sync, so that a batch is no part of them."""
    inherited = active_inheritance()
    if inherited and inherited.holds_items:
        follow_span(None, None, innermost_open_scope())


def innermost_open_scope() -> EnclosingScope | None:
    """Returns the innermost enclosing scope that is still open."""
    enclosing = enclosing_scope.get()
    while enclosing and not (enclosing.scope and enclosing.process is _process):
        enclosing = enclosing.outer
    return enclosing


def sync() -> None:
    """Makes the calling thread work for what its context says. It raises only what a signal handler does."""
    if not before_sync and follow_fast():
        return
    try:
        _sync()
    except Exception:
        if _library.retry(_sync, "the Python hook cannot read the current span"):
            raise
        _follow_packed(None, _NO_PARENT)


def _sync() -> None:
    """Does the work of sync that the fast path cannot do."""
    if before_sync:
        for function in before_sync:
            function()
        if follow_fast():
            return
    inherited = inheritance.get() and active_inheritance()
    enclosing = enclosing_scope.get() and innermost_open_scope()
    if inherited:
        inherited.follow(enclosing)
        return
    span = _get_context().get(_span_key)
    if span is None and enclosing is None:
        _follow_packed(None, _NO_PARENT)
    else:
        follow_span(span, None, enclosing)


def follow_span(span: Span, lease: Lease | None, enclosing: EnclosingScope | None) -> None:
    """Makes the calling thread work for a span, an enclosing scope, both or neither. With a lease it is inferred."""
    packed = None
    if span is not None and not (enclosing and enclosing.span is span):
        # A mock has every attribute.
        packed = getattr(span, "_otelgpu_packed", None)
        if type(packed) is not bytes:
            packed = _pack(span)
    if packed and lease:
        flags = packed[_FLAGS_OFFSET] | _library.INFERRED
        packed = packed[:_FLAGS_OFFSET] + bytes([flags]) + packed[_FLAGS_OFFSET + 1 :]
    if packed and METRIC_KEYS:
        packed += _metric_attributes.of_work(span, baggage_context(span))
    scope = _follow_packed(packed, enclosing.scope if enclosing else _NO_PARENT)
    if lease:
        lease.add(scope)
    if enclosing and enclosing.lease:
        enclosing.lease.add(scope)


def _pack(span: Span) -> bytes | None:
    """Returns a struct otelgpu_hook_span, and keeps it with the span until that ends.

    The NUL that Python puts after all bytes ends the struct's attribute set, which is empty unless one is appended.
    """
    if has_ended(span):
        return None
    context = span.get_span_context()
    if context is None:
        return None
    # A SpanContext is a tuple, and unpacking it is quicker than reading its properties.
    trace_id, span_id, _, flags, state, is_valid = context[:6]
    if not is_valid:
        return None
    text = _text(name_of(span), state.to_header() if state else "")
    packed = _pack_ids(trace_id.to_bytes(16, "big"), span_id, flags & _library.SAMPLED) + text
    try:
        span._otelgpu_packed = packed
        # Another thread may have ended the span meanwhile.
        if has_ended(span):
            span._otelgpu_packed = None
    except AttributeError:
        pass
    return packed


@functools.lru_cache(maxsize=256)
def _text(name: str, state: str) -> bytes:
    """Returns the name and the tracestate of a struct otelgpu_hook_span."""
    return b"%b\0%b\0" % (_library.text(name), _library.text(state))


def read_spans_from(get_context: Callable[[], Context], key: str) -> None:
    """Says where OpenTelemetry keeps its current span."""
    global _get_context, _span_key
    _get_context = get_context
    _span_key = key
    native.bind({"get_context": get_context, "span_key": key})


def watch_switches() -> None:
    """Follows context switches and hand-overs between threads from now on."""
    global _watching
    if _watching:
        return
    _watching = True
    patch_on_import("contextvars", "_switches", "patch_contextvars")
    patch_on_import("asyncio.tasks", "_switches", "patch_eager_tasks")
    patch_on_import("asyncio.base_events", "_loops", "patch_asyncio")
    patch_on_import("uvloop", "_switches", "patch_uvloop")
    patch_on_import("greenlet", "_switches", "patch_greenlet")
    patch_on_import("concurrent.futures.thread", "_pools", "patch_thread_executor")
    patch_on_import("concurrent.futures.process", "_pools", "patch_process_executor")
    patch_on_import("multiprocessing.pool", "_pools", "patch_multiprocessing")
    patch_on_import("multiprocessing.connection", "_receivers", "patch_connection")


def _after_fork() -> None:
    """Forgets the batches and hides the span. The child would not see them end, and may serve other requests."""
    global _process
    _process = object()
    inheritance.set(None if current_span() is None else Inheritance(None, _get_context()))
    sync()


def _keep_globals() -> None:
    """Puts copies of the hook's modules in sys.modules, so that the real ones keep their globals.

    Python ends by setting the globals of sys.modules to None, and a later `__del__` may call our wrappers.
    """
    for name, module in sys.modules.copy().items():
        if name.startswith(("otelgpu._", "otelgpu.engines._")) and module:
            stand_in = ModuleType(name)
            sys.modules[name] = stand_in
            vars(stand_in).update(vars(module))


native.bind(
    {
        "lease": Lease(),
        "inheritance": inheritance,
        "enclosing_scope": enclosing_scope,
        "before_sync": before_sync,
        "span_of": span_of,
        "active_inheritance": active_inheritance,
        "has_ended": has_ended,
        "follow_span": follow_span,
        "sync": sync,
        "task_origin": task_origin,
        "thread_origin": thread_origin,
        "span_attribute": sys.intern("span"),
    }
)
os.register_at_fork(after_in_child=_after_fork)
atexit.register(_keep_globals)
