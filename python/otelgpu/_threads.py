"""Infers the span of a thread that was started to do one request's work."""

from __future__ import annotations

import functools
import queue
import sys
import threading
import time
from collections.abc import Callable

from . import _library
from ._follow import (
    Inheritance,
    Lease,
    Span,
    baggage_context,
    current_context,
    current_span,
    effective_span,
    has_ended,
    inheritance,
    library,
    sync,
    thread_origin,
)
from ._holding import Holding, active_holding
from ._unfollowed import MARK


def patch(will_end: Callable[[Span], bool]) -> None:
    """Patches the start of threads. Only a span whose end will be seen is inherited."""
    queue_class = queue.Queue
    original_start = threading.Thread.start

    def prepare(thread: threading.Thread) -> None:
        if not _is_the_programs_own(thread):
            return
        # Once gevent has replaced the queue, a worker cannot be told from one request's thread.
        if queue.Queue is not queue_class or queue_class.__module__ != "queue" or queue_class.__name__ != "Queue":
            return
        may_inherit = not thread.daemon and not getattr(thread, MARK, False)
        holding = active_holding()
        span, _ = effective_span()
        if holding and may_inherit:
            _run_first(thread, _holding_for(holding, current_span()))
        elif span is not None:
            _run_first(thread, _span_for(thread, span, inherit=may_inherit and will_end(span)))
        else:
            _run_first(thread, _span_for(thread, current_span(), inherit=False))

    @functools.wraps(original_start)
    def start(self: threading.Thread) -> None:
        try:
            prepare(self)
        except Exception:
            if _library.retry(lambda: prepare(self), "the Python hook cannot follow a new thread"):
                raise
        original_start(self)

    threading.Thread.start = start  # type: ignore[method-assign]


def _is_the_programs_own(thread: threading.Thread) -> bool:
    """Reports whether thread is yet to start, and no executor's."""
    maker = getattr(getattr(thread, "_target", None) or thread, "__module__", None) or ""
    return thread.ident is None and not maker.startswith("concurrent.futures.")


def _run_first(thread: threading.Thread, begin: Callable[[], Callable[[], None] | None]) -> None:
    """Wraps thread's run method. The thread gives the library its name, calls begin, and at its end the result."""
    original = thread.run
    run_is_instance_attribute = "run" in vars(thread)

    def run() -> None:
        if run_is_instance_attribute:
            vars(thread)["run"] = original
        else:
            vars(thread).pop("run", None)
        library.name_thread(_library.text(thread.name))
        finish = begin()
        try:
            original()
        finally:
            if finish:
                finish()

    vars(thread)["run"] = run


def _holding_for(holding: Holding, starter: Span) -> Callable[[], Callable[[], None]]:
    """Returns the function with which a new thread begins to work for the items that its starter holds."""
    give_back = holding.lend()

    def begin() -> Callable[[], None]:
        thread_origin.span = starter
        inheritance.set(holding.for_context(current_context()))
        sync()
        return lambda: give_back(None)

    return begin


def _span_for(thread: threading.Thread, span: Span, inherit: bool) -> Callable[[], Callable[[], None] | None]:
    """Returns the function with which a new thread learns the span, or None, that it was started under.

    With inherit, the thread works for that span until either ends. Without it, the thread may still get
    the span from ThreadingInstrumentor.
    """
    source = baggage_context(span)
    start_time = 0 if span is None else time.monotonic_ns()
    starter = current_span()
    # A free-threaded Python copies the context into every thread, unasked.
    copied = getattr(sys.flags, "thread_inherit_context", False) and getattr(thread, "_context", None) is None

    def begin() -> Callable[[], None] | None:
        thread_origin.span = starter
        thread_origin.start_time = start_time
        given = current_span()
        if not inherit or not (given is None or given is span):
            if copied:
                inheritance.set(Inheritance(None, current_context()))
                sync()
            return None
        lease = Lease()
        leases: set[Lease] = span.__dict__.setdefault("_otelgpu_leases", set())
        leases.add(lease)
        if has_ended(span):
            lease.end()
        inheritance.set(Inheritance(span, current_context(), lease, source))
        sync()

        def finish() -> None:
            leases.discard(lease)
            lease.end()

        return finish

    return begin
