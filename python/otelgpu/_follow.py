"""Tells the library what the calling thread works for.

That follows from three context variables: OpenTelemetry's, `inheritance` and
`enclosure`. Whatever changes one of them, or switches contexts, calls `sync`.
This module is imported only once the library has loaded.
"""

from __future__ import annotations

import atexit
import functools
import os
import struct
import sys
from _thread import get_ident
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from types import ModuleType
from typing import Any, NamedTuple, cast

from . import _chosen, _library
from ._imports import patch_on_import
from ._sets import KEYS

library = cast(_library.Library, _library.load())

# An opentelemetry.trace.Span, or None.
Span = Any
# An opentelemetry.context.Context.
Context = Mapping[str, Span]

_FLAGS = 24  # their offset in struct otelgpu_hook_span
_MAX_NAME = 255  # the library keeps no more
_pack_ids = struct.Struct(">16sQB").pack
_follow, _NO_PARENT = library.follow_unchecked, library.no_parent
_NO_CONTEXT: Context = {}
_get_context: Callable[[], Context] = lambda: _NO_CONTEXT  # noqa: E731
_span_key = ""
# These are called on every thread that is about to follow anything.
before_sync: list[Callable[[], None]] = []
# Follows the current span if that is simple, and reports whether it was. _plain sets it.
follow_plain: Callable[[], bool] = bool
_watching = False


class Lease:
    """Scopes of other threads, which end when the thread that they work for says so."""

    def __init__(self) -> None:
        self.over = False
        self._scopes: dict[int, int] = {}

    def add(self, scope: int) -> None:
        self._scopes[get_ident()] = scope
        if self.over:
            library.end(scope)

    def end(self) -> None:
        self.over = True
        for scope in self._scopes.copy().values():
            library.end(scope)


class Inheritance(NamedTuple):
    """A span from another thread, or None, which stands in for the span of the context `instead_of`."""

    span: Span
    instead_of: Context
    lease: Lease | None = None  # if the span is inferred
    until: tuple[object, Inheritance] | None = None  # the token whose detach ends it, and what holds then
    source: Context = _NO_CONTEXT  # whose baggage goes with the span


class Enclosure:
    """A scope that the work in a context is part of: a batch, or a backward pass's caller.

    The scope speaks for `span`, so that only a newer span is named beside it.
    """

    def __init__(self, scope: int, outer: Enclosure | None, lease: Lease | None = None) -> None:
        self.scope = scope  # zero once closed
        self.outer = outer
        self.lease = lease
        self.span, _ = effective_span()
        self.process = _process


inheritance: ContextVar[Inheritance | None] = ContextVar("otelgpu_inheritance", default=None)
enclosure: ContextVar[Enclosure | None] = ContextVar("otelgpu_enclosure", default=None)
# The span that the thread or process was started under, until it shows itself to be a worker.
origin: ContextVar[Span] = ContextVar("otelgpu_origin", default=None)
_process = object()


def current_context() -> Context:
    """Returns OpenTelemetry's current context."""
    return _get_context()


def context_getter() -> Callable[[], Context]:
    """Returns what current_context calls, for where a call more would count."""
    return _get_context


def current_span() -> Span:
    """Returns OpenTelemetry's current span."""
    return _get_context().get(_span_key)


def effective_span() -> tuple[Span, Lease | None]:
    """Returns the current or inherited span, which may have ended, and its lease if it is inferred."""
    context = _get_context()
    span = context.get(_span_key)
    heir = inheritance.get()
    # A context that only adds baggage, say, must not bring back the span that is stood in for.
    if heir is None or not (
        heir.instead_of is context or (span is not None and span is heir.instead_of.get(_span_key))
    ):
        return span, None
    if heir.lease and heir.lease.over:
        return None, None
    return heir.span, heir.lease


def baggage_context(span: Span) -> Context:
    """Returns the context whose baggage goes with the effective span. A worker's own may be another request's."""
    context, heir = _get_context(), inheritance.get()
    return context if heir is None or span is context.get(_span_key) else heir.source


def has_ended(span: Span) -> bool:
    """Reports whether span is known to have ended."""
    return getattr(span, "_otelgpu_ended", None) is True or type(getattr(span, "end_time", None)) is int


def reattached(heir: Inheritance, token: object) -> None:
    """Lets the context that heir stands in for count again, until token is detached.

    A worker may be handed the very context that it was started with.
    """
    inheritance.set(Inheritance(current_span(), heir.instead_of, None, (token, heir)))


def become_worker() -> None:
    """Hides the span that the thread was started under: what it takes from a queue may be anyone's."""
    heir = inheritance.get()
    if heir and heir.lease and not heir.lease.over:
        heir.lease.end()
    if (span := origin.get()) is not None:
        origin.set(None)
        if span is current_span():
            inheritance.set(Inheritance(None, _get_context()))


def open_enclosure() -> Enclosure | None:
    """Returns the innermost enclosure that is still open."""
    around = enclosure.get()
    while around and not (around.scope and around.process is _process):
        around = around.outer
    return around


def sync() -> None:
    """Makes the calling thread work for what its context says. It raises only what a signal handler does."""
    if not before_sync and follow_plain():
        return
    try:
        _sync()
    except Exception:
        if _library.retry(_sync, "the Python hook cannot read the current span"):
            raise
        _follow(None, _NO_PARENT)


def _sync() -> None:
    if before_sync:
        for function in before_sync:
            function()
        if follow_plain():
            return
    if KEYS or inheritance.get() is not None or enclosure.get() is not None:
        _sync_indirect()
    elif (span := _get_context().get(_span_key)) is None:
        _follow(None, _NO_PARENT)
    else:
        # A mock has every attribute, and ctypes would pass it on.
        packed = getattr(span, "_otelgpu_packed", None)
        _follow(packed if type(packed) is bytes else _pack(span), _NO_PARENT)


def _sync_indirect() -> None:
    span, lease = effective_span()
    around = open_enclosure()
    if span is None or (around and around.span is span):
        packed = None
    elif type(packed := getattr(span, "_otelgpu_packed", None)) is not bytes:
        packed = _pack(span)
    if packed and lease:
        packed = packed[:_FLAGS] + bytes([packed[_FLAGS] | _library.INFERRED]) + packed[_FLAGS + 1 :]
    if packed and KEYS:
        packed += _chosen.of_work(span, baggage_context(span))
    scope = library.follow(packed, around.scope if around else 0)
    if lease:
        lease.add(scope)
    if around and around.lease:
        around.lease.add(scope)


def _pack(span: Span) -> bytes | None:
    """Returns a struct otelgpu_hook_span, and keeps it with the span until that ends.

    The NUL that Python puts after all bytes ends its set, which is empty unless one is appended.
    """
    if has_ended(span):
        return None
    context = span.get_span_context()
    if context is None:
        return None
    trace_id, span_id, _, flags, state, is_valid = context[:6]  # quicker than its properties
    if not is_valid:
        return None
    name = getattr(span, "name", None) or getattr(span, "_otelgpu_name", None) or ""
    text = _text(str(name)[:_MAX_NAME], state.to_header() if state else "")
    packed = _pack_ids(trace_id.to_bytes(16, "big"), span_id, flags & _library.SAMPLED) + text
    try:
        span._otelgpu_packed = packed
        if has_ended(span):  # meanwhile, on another thread
            span._otelgpu_packed = None
    except AttributeError:
        pass
    return packed


@functools.lru_cache(maxsize=256)
def _text(name: str, state: str) -> bytes:
    return b"%b\0%b\0" % (_library.text(name), _library.text(state))


def read_spans_from(get_context: Callable[[], Context], key: str) -> None:
    """Says where OpenTelemetry keeps its current span."""
    global _get_context, _span_key
    _get_context, _span_key = get_context, key


def watch_switches() -> None:
    """Follows context switches and hand-overs between threads from now on."""
    global _watching
    if _watching:
        return
    _watching = True
    patch_on_import("contextvars", "_switches", "patch_contextvars")
    patch_on_import("asyncio.tasks", "_switches", "patch_eager_tasks")
    patch_on_import("uvloop", "_switches", "patch_uvloop")
    patch_on_import("greenlet", "_switches", "patch_greenlet")
    patch_on_import("concurrent.futures.thread", "_pools", "patch_thread_executor")
    patch_on_import("concurrent.futures.process", "_pools", "patch_process_executor")
    patch_on_import("multiprocessing.pool", "_pools", "patch_multiprocessing")
    patch_on_import("multiprocessing.connection", "_pools", "patch_connection")


def _after_fork() -> None:
    """Forgets the batches, which only the parent can end. That the child works for the span is a guess."""
    global _process
    _process = object()
    span, _ = effective_span()
    if current_span() is None and span is None:
        inheritance.set(None)
    else:
        inheritance.set(Inheritance(span, _get_context(), Lease(), source=baggage_context(span)))
    sync()


def _keep_globals() -> None:
    """Python ends by setting the globals of sys.modules to None, and a later `__del__` may call our wrappers."""
    for name, module in sys.modules.copy().items():
        if name.startswith("otelgpu._") and module:
            stand_in = sys.modules[name] = ModuleType(name)
            vars(stand_in).update(vars(module))


os.register_at_fork(after_in_child=_after_fork)
atexit.register(_keep_globals)
