"""Gives a pool's work item what its submitter works for, and hides the span that a worker was started under."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ._attribute_sets import METRIC_KEYS
from ._follow import (
    Inheritance,
    baggage_context,
    current_context,
    current_span,
    effective_span,
    enclosing_scope,
    inheritance,
    innermost_open_scope,
    sync,
    thread_origin,
)
from ._holding import active_holding
from ._unfollowed import ignore_queue


def patch_thread_executor(module: Any) -> None:
    """Covers concurrent.futures.ThreadPoolExecutor."""
    original = module.ThreadPoolExecutor.submit

    @functools.wraps(original)
    def submit(self: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        # This subclass pickles its work items.
        if not any(base.__name__ == "InterpreterPoolExecutor" for base in type(self).__mro__):
            function = _bind_to_caller(function)
        ignore_queue(getattr(self, "_work_queue", None))
        future = original(self, function, *args, **kwargs)
        holding = active_holding()
        if holding:
            future.add_done_callback(holding.lend())
        return future

    module.ThreadPoolExecutor.submit = submit
    module._worker = _without_inherited_span(module._worker)


def patch_process_executor(module: Any) -> None:
    """Covers the workers of concurrent.futures.ProcessPoolExecutor."""
    module._process_worker = _without_inherited_span(module._process_worker)


def patch_multiprocessing(module: Any) -> None:
    """Covers multiprocessing's ThreadPool, and the workers of all its pools."""

    def binding(original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def method(self: Any, func: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            for name in "_taskqueue", "_inqueue", "_outqueue":
                ignore_queue(getattr(self, name, None))
            holding = active_holding()
            if holding:
                # These pools do not say when the work is done, so the loan counts as returned at once.
                holding.lend()(None)
            return original(self, _bind_to_caller(func), *args, **kwargs)

        return method

    for name in "apply_async", "_map_async", "imap", "imap_unordered":
        setattr(module.ThreadPool, name, binding(getattr(module.ThreadPool, name)))
    module.worker = _without_inherited_span(module.worker)


def _bind_to_caller(function: Callable[..., Any]) -> Callable[..., Any]:
    """Returns function, made to work for what the calling thread works for now."""
    holding = active_holding()
    span, lease = effective_span()
    enclosing = innermost_open_scope()
    if span is None and enclosing is None and holding is None:
        return function
    source = baggage_context(span) if METRIC_KEYS else {}
    starter = current_span()

    def item(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        context = current_context()
        inherited = holding.for_context(context) if holding else Inheritance(span, context, lease, source)
        inheritance_token = inheritance.set(inherited)
        scope_token = enclosing_scope.set(enclosing)
        thread_origin.span = starter
        thread_origin.start_time = 0
        try:
            sync()
            return function(*args, **kwargs)
        finally:
            # A traceback keeps this frame, and the arguments may keep the exception: that would be a cycle.
            del function, args, kwargs
            thread_origin.span = None
            enclosing_scope.reset(scope_token)
            inheritance.reset(inheritance_token)
            sync()

    return functools.partial(item, function)


def _without_inherited_span(original: Callable[..., Any]) -> Callable[..., Any]:
    """Hides the span that a worker was started under, if it got a copy: it goes on to serve others."""

    @functools.wraps(original)
    def worker(*args: Any, **kwargs: Any) -> Any:
        inheritance.set(Inheritance(None, current_context()))
        enclosing_scope.set(None)
        sync()
        return original(*args, **kwargs)

    return worker
