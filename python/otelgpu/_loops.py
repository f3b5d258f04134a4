"""Follows jobs through an event loop: into new tasks, and to the answers that a worker's thread asks it to send."""

from __future__ import annotations

import functools
import sys
from contextvars import ContextVar
from time import monotonic_ns
from types import CodeType, CoroutineType, FrameType
from typing import Any

from . import _answers, _library, _replies, _takes
from ._borrowers import task_start_time
from ._follow import current_span, inheritance, native, task_origin
from ._holding import Holding, active_holding
from ._jobs import Ticket
from ._lines import Line
from ._methods import replace_method

_MESSAGE = "the Python hook cannot follow an item through an event loop"
# The methods of futures, events and queues that send a reply.
_SIGNALS = "set_result", "set_exception", "set", "put_nowait"
# The most frames between wait_for and the call of create_task that it makes before Python 3.12.
_FRAMES_TO_WAIT_FOR = 4

# The code of asyncio.Queue.get, once _queues has patched that class.
get_code: CodeType | None = None
# In a task that does nothing but take an item for another, the list in which it leaves what it has taken.
_taken: ContextVar[list[tuple[Line, list[Ticket] | None, bool]] | None] = ContextVar("otelgpu_taken", default=None)


def patch_asyncio(base_events: Any) -> None:
    """Covers asyncio's own loops."""
    patch_loop_class(base_events.BaseEventLoop)


def patch_loop_class(loop_class: Any) -> None:
    """Covers a class of event loops."""
    original_create = loop_class.create_task
    original_call = loop_class.call_soon_threadsafe

    @functools.wraps(original_create)
    def create_task(self: Any, coro: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            if type(coro) is CoroutineType and coro.cr_code is get_code:
                return _create_getter(functools.partial(original_create, self, coro, *args, **kwargs))
            token = task_origin.set(current_span())
            time_token = task_start_time.set(monotonic_ns())
            try:
                task = original_create(self, coro, *args, **kwargs)
            finally:
                task_start_time.reset(time_token)
                task_origin.reset(token)
            holding = active_holding()
            if holding and holding.tickets:
                task.add_done_callback(holding.lend())
            return task
        finally:
            # An eager task's traceback keeps this frame, which must not keep the task.
            task = coro = None

    @functools.wraps(original_call)
    def call_soon_threadsafe(self: Any, *args: Any, **kwargs: Any) -> Any:
        if args and type(inheritance.get()) is Holding:
            try:
                _relay(*args)
            except Exception as error:
                _library.warn_or_raise(_MESSAGE, error)
        return original_call(self, *args, **kwargs)

    loop_class.create_task = create_task
    loop_class.call_soon_threadsafe = call_soon_threadsafe


def _relay(callback: Any, *args: object) -> None:
    """Counts a reply when a worker asks a loop to send it. The loop may run it only after the worker's next step."""
    if type(callback) is functools.partial:
        args = (*callback.args, *args)
        callback = callback.func
    owner = getattr(callback, "__self__", None)
    if _replies.kind_of(owner) >= _replies.FUTURE:
        if getattr(callback, "__name__", None) in _SIGNALS:
            _answers.signalled(owner, args[0] if args else None, relayed=True)
        return
    for argument in args:
        if _replies.kind_of(argument) == _replies.FUTURE:
            _answers.signalled(argument, relayed=True)


def patience_of(frame: FrameType | None) -> float:
    """Returns the timeout of a frame of asyncio.wait_for. For any other frame, the wait has no end."""
    if frame is None or frame.f_code.co_name != "wait_for":
        return _takes.FOREVER
    timeout = frame.f_locals.get("timeout")
    return timeout if isinstance(timeout, (int, float)) else _takes.FOREVER


def _create_getter(create: functools.partial[Any]) -> Any:
    """Creates a task that only takes an item. Whoever asks the task for its result becomes the item's worker."""
    patience = _takes.FOREVER
    frame = sys._getframe(1).f_back
    for _ in range(_FRAMES_TO_WAIT_FOR):
        patience = min(patience, patience_of(frame))
        frame = frame and frame.f_back
    taken: list[tuple[Line, list[Ticket] | None, bool]] = []
    token = _taken.set(taken)
    try:
        task = create()
    finally:
        _taken.reset(token)
    task_class = sys.modules["asyncio.tasks"].Task
    if isinstance(task, task_class):
        if type(vars(task_class).get("result")) is not _Result:
            replace_method(task_class, "result", _Result(task_class.result))
        task._otelgpu_take = taken, patience
    return task


class _Result:
    """Stands in for Task.result. Any task but a getter gets the method itself.

    A function that was stored on the getter could not keep it alive, as a bound method does, without making a cycle.
    """

    def __init__(self, original: Any) -> None:
        self._original = original

        @functools.wraps(original)
        def result(task: Any) -> Any:
            try:
                item = original(task)
                _hand_over(*task._otelgpu_take)
                return item
            finally:
                del task

        self._of_getter: Any = result

    def __get__(self, task: Any, owner: type | None = None) -> Any:
        if task is None:
            return self._original
        method = self._of_getter if hasattr(task, "_otelgpu_take") else self._original
        return method.__get__(task, type(task))


def _hand_over(taken: list[tuple[Line, list[Ticket] | None, bool]], patience: float) -> None:
    """Makes the caller the worker of what a getter has taken."""
    try:
        if taken:
            line, tickets, is_sentinel = taken.pop()
            _takes.note_taker(line)
            native.took(line, tickets, is_sentinel, patience)
    except Exception as error:
        _library.warn_or_raise(_MESSAGE, error)


def defers(line: Line, tickets: list[Ticket] | None, is_sentinel: bool) -> bool:
    """Reports whether the calling task takes an item for another. If so, it keeps the take for that task."""
    taken = _taken.get()
    if taken is None:
        return False
    taken.append((line, tickets, is_sentinel))
    return True
