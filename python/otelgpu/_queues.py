"""Wraps the queues of `queue` and `asyncio`, and the futures and events through which their items are answered.

A traceback keeps the frames of these wrappers, so those that may raise drop their arguments on the way out.
"""

from __future__ import annotations

import functools
import queue
import sys
import threading
from collections.abc import Callable
from typing import Any

from . import _answers, _jobs, _library, _loops, _native_queues, _replies, _takes
from ._follow import Span, inheritance, native, sync
from ._holding import Holding
from ._imports import patch_on_import
from ._lines import Line, lines
from ._methods import replace_method
from ._takes import FOREVER

_MESSAGE = "the Python hook cannot follow an item through a queue"
_putting = native.putting
_turn_to = native.turn_to
_take_tickets = native.take_tickets
_took = native.took
_took_item = native.took_item
# This holds the queue of asyncio whose get_nowait is running. It only spares `empty` the look at its caller.
# An item of a list is quicker to set than a global.
_taking_from: list[object] = [None]


def patch(will_end: Callable[[Span], bool]) -> None:
    """Patches queues, futures and events. Only the items of a span whose end will be seen are followed."""
    _native_queues.bind(will_end)
    # gevent may have replaced the queues with its own, which are not followed.
    for queue_class in {queue.Queue, queue.SimpleQueue, getattr(queue, "_PySimpleQueue", queue.Queue)}:
        if queue_class.__module__ in ("queue", "_queue"):
            _patch_thread_queue(queue_class)
    _patch_signal(threading.Event, "set")
    _patch_wait(threading.Event, "wait")
    patch_on_import("concurrent.futures._base", "_queues", "patch_concurrent_futures")
    patch_on_import("asyncio.queues", "_queues", "patch_asyncio")


def patch_concurrent_futures(module: Any) -> None:
    """Covers concurrent.futures.Future."""
    _patch_signal(module.Future, "set_result")
    _patch_signal(module.Future, "set_exception")
    _patch_wait(module.Future, "result")


def patch_asyncio(queues: Any) -> None:
    """Covers asyncio's queues, events and futures. The argument is the module asyncio.queues."""
    queue_class = queues.Queue
    _patch_put_nowait(queue_class)
    _patch_asyncio_take(queue_class)
    _patch_empty(queue_class)
    _patch_task_done(queue_class)
    _patch_signal(queues.locks.Event, "set")
    future_class = sys.modules["asyncio.futures"].Future
    _patch_signal(future_class, "set_result")
    _patch_signal(future_class, "set_exception")


def _patch_thread_queue(queue_class: Any) -> None:
    """Covers a class of the module queue, with its subclasses."""
    _patch_put(queue_class)
    _patch_get(queue_class)
    _patch_empty(queue_class)
    if hasattr(queue_class, "task_done"):
        _patch_task_done(queue_class)
    if queue_class.__module__ == "_queue":
        # Unlike those of the other classes, these two do not call put and get.
        _patch_put_nowait(queue_class)
        get = queue_class.get

        @functools.wraps(queue_class.get_nowait)
        def get_nowait(self: Any) -> Any:
            return get(self, False)

        replace_method(queue_class, "get_nowait", get_nowait)


def _patch_put(queue_class: Any) -> None:
    """Wraps a thread's put. The item gets its tickets first, since a worker may take it at once."""
    original = queue_class.put

    @functools.wraps(original)
    def put(self: Any, item: object, block: bool = True, timeout: float | None = None) -> Any:
        try:
            line = _putting(self, item)
        except Exception as error:
            line = None
            _library.warn_or_raise(_MESSAGE, error)
        try:
            return original(self, item, block, timeout)
        except BaseException:
            _withdraw(line, id(item))
            del item
            raise

    replace_method(queue_class, "put", put)


def _patch_put_nowait(queue_class: Any) -> None:
    """Wraps put_nowait as _patch_put wraps put. One wrapper with stars for both would be slower."""
    original = queue_class.put_nowait

    @functools.wraps(original)
    def put_nowait(self: Any, item: object) -> Any:
        try:
            line = _putting(self, item)
        except Exception as error:
            line = None
            _library.warn_or_raise(_MESSAGE, error)
        try:
            return original(self, item)
        except BaseException:
            _withdraw(line, id(item))
            del item
            raise

    replace_method(queue_class, "put_nowait", put_nowait)


def _withdraw(line: Line | None, item_id: int) -> None:
    """Drops the tickets of an item that a queue has refused, if it has got any."""
    if line:
        line.withdraw(item_id)


def _patch_get(queue_class: Any) -> None:
    """Wraps the method through which a thread takes an item."""
    original = queue_class.get

    @functools.wraps(original)
    def get(self: Any, block: bool = True, timeout: float | None = None) -> Any:
        try:
            line = _turn_to(self, True)
        except Exception as error:
            line = None
            _library.warn_or_raise(_MESSAGE, error)
        if line is None:
            return original(self, block, timeout)
        patience = 0 if not block else FOREVER if timeout is None else timeout
        try:
            item = original(self, block, timeout)
        except queue.Empty:
            _guarded(_takes.found_none, line, patience)
            raise
        try:
            if not _took_item(line, item, patience):
                # The caller's span may have ended during the wait.
                sync()
        except Exception as error:
            _library.warn_or_raise(_MESSAGE, error)
        return item

    replace_method(queue_class, "get", get)


def _patch_asyncio_take(queue_class: Any) -> None:
    """Wraps get_nowait, with which `get` ends too. That leaves `get` the coroutine function that it is."""
    original = queue_class.get_nowait
    get_code = queue_class.get.__code__
    getframe = sys._getframe

    @functools.wraps(original)
    def get_nowait(self: Any) -> Any:
        line = _turn_to(self, False)
        if line is None:
            return original(self)
        try:
            _taking_from[0] = self
            item = original(self)
        except Exception:
            _guarded(_takes.found_none, line, 0)
            raise
        finally:
            _taking_from[0] = None
        try:
            caller = getframe(1)
            if caller.f_code is not get_code:
                _took_item(line, item, 0)
                return item
            tickets = _take_tickets(line, item)
            if not _loops.defers(line, tickets, item is None):
                _took(line, tickets, item is None, _loops.patience_of(caller.f_back))
        except Exception as error:
            _library.warn_or_raise(_MESSAGE, error)
        return item

    queue_class.get_nowait = get_nowait
    _loops.get_code = get_code


def _patch_empty(queue_class: Any) -> None:
    """Wraps `empty`, with which a worker may avoid waiting."""
    original = queue_class.empty
    # The methods of asyncio's queue call it too.
    own_globals = getattr(original, "__globals__", None)

    @functools.wraps(original)
    def empty(self: Any) -> Any:
        if self is _taking_from[0]:
            return original(self)
        is_empty = original(self)
        caller = sys._getframe().f_back
        if caller and caller.f_globals is not own_globals:
            line = lines.get(id(self))
            if line:
                _guarded(_takes.checked, line, is_empty)
        return is_empty

    replace_method(queue_class, "empty", empty)


def _patch_task_done(queue_class: Any) -> None:
    """Wraps task_done."""
    original = queue_class.task_done

    @functools.wraps(original)
    def task_done(self: Any) -> None:
        original(self)
        _guarded(_answers.task_done, lines.get(id(self)))

    queue_class.task_done = task_done


def _patch_signal(reply_class: Any, name: str) -> None:
    """Wraps a method that sets a future or an event."""
    original = getattr(reply_class, name)
    known = _replies.by_id

    @functools.wraps(original)
    def signal(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if id(self) in known or (type(inheritance.get()) is Holding and not _is_asyncios_own_call()):
            _guarded(_answers.signalled, self)
        try:
            return original(self, *args, **kwargs)
        finally:
            del self, args, kwargs

    replace_method(reply_class, name, signal)


def _is_asyncios_own_call() -> bool:
    """Reports whether asyncio has called the caller, as it does to wake a task that waits for a lock or a queue."""
    caller = sys._getframe(1).f_back
    return caller is None or str(caller.f_globals.get("__name__")).startswith("asyncio.")


def _patch_wait(reply_class: Any, name: str) -> None:
    """Wraps a method with which a thread waits for a future or an event."""
    original = getattr(reply_class, name)

    @functools.wraps(original)
    def wait(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if _jobs.last_job.get():
            _guarded(_answers.waiting, self)
        try:
            return original(self, *args, **kwargs)
        finally:
            del self, args, kwargs
            # Another thread may have answered one of a worker's jobs meanwhile.
            if type(inheritance.get()) is Holding:
                sync()

    setattr(reply_class, name, wait)


def _guarded(function: Callable[..., object], *args: object) -> None:
    """Calls function, and turns an exception of its own into a warning."""
    try:
        function(*args)
    except Exception as error:
        _library.warn_or_raise(_MESSAGE, error)
