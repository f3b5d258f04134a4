"""Knows the futures, events and queues through which jobs may be answered. No code of the program's is run.

inject/src/python_replies.c searches an item for them, and has the numbers of the kinds too.
"""

from __future__ import annotations

import weakref
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from ._jobs import Job

# What a search does with an object. It looks inside a holder, and inside a collection unless that is long.
_SKIPPED = 1
_HOLDER = 2
_COLLECTION = 3
_FUNCTION = 4
# An item that is a record of a log is no job, and says nothing about one.
LOG_RECORD = 5
# The remaining kinds are replies.
FUTURE = 6
EVENT = 7
QUEUE = 8

# The kinds of classes and their subclasses, by the top package and the name.
_KINDS_BY_NAME = {
    ("_asyncio", "Task"): _SKIPPED,
    ("asyncio", "Task"): _SKIPPED,
    ("asyncio", "AbstractEventLoop"): _SKIPPED,
    ("threading", "Thread"): _SKIPPED,
    ("torch", "Module"): _SKIPPED,
    ("torch", "Tensor"): _SKIPPED,
    ("opentelemetry", "Span"): _SKIPPED,
    ("opentelemetry", "Context"): _SKIPPED,
    ("_contextvars", "Context"): _SKIPPED,
    ("logging", "LogRecord"): LOG_RECORD,
    ("concurrent", "Future"): FUTURE,
    ("_asyncio", "Future"): FUTURE,
    ("asyncio", "Future"): FUTURE,
    ("threading", "Event"): EVENT,
    ("asyncio", "Event"): EVENT,
    ("queue", "Queue"): QUEUE,
    ("queue", "_PySimpleQueue"): QUEUE,
    ("_queue", "SimpleQueue"): QUEUE,
    ("asyncio", "Queue"): QUEUE,
}
_SKIPPED_CLASSES = (str, bytes, int, float, type(None), type, ModuleType, CodeType, FrameType)
# The most classes whose kind is remembered.
_MAX_KINDS = 512
# The most objects that are looked at in an item that a request puts.
BREADTH = 64
# The table of replies is swept when it has this many entries, or twice as many as the last sweep left.
MIN_SWEEP_SIZE = 1024
# The names of the fields with which a streamed reply says that it is the last.
_LAST_FIELDS = "finished", "done", "finish_reason"

kinds: dict[type, int] = {}
# For the id of each reply, a weak reference to it and its job. The job is None if several jobs share the object.
by_id: dict[int, tuple[weakref.ref[object], Job | None]] = {}


def kind_of(value: object) -> int:
    """Returns the kind of an object."""
    value_class = type(value)
    kind = kinds.get(value_class)
    if kind is None:
        if len(kinds) >= _MAX_KINDS:
            kinds.clear()
        kind = _classify(value_class)
        kinds[value_class] = kind
    return kind


def _classify(value_class: type) -> int:
    """Returns the kind of a class's instances."""
    if value_class in (tuple, list, dict, set):
        return _COLLECTION
    if value_class is FunctionType:
        return _FUNCTION
    if issubclass(value_class, _SKIPPED_CLASSES):
        return _SKIPPED
    for base in value_class.__mro__:
        kind = _KINDS_BY_NAME.get((str(base.__module__).partition(".")[0], base.__name__))
        if kind:
            return kind
    return _HOLDER


def job_of(reply: object) -> Job | None:
    """Returns the open job that an object is a reply of, if there is one."""
    entry = by_id.get(id(reply))
    if entry is None or entry[0]() is not reply:
        return None
    job = entry[1]
    return job if job and job.is_open() else None


def gives_way(reference: weakref.ref[object], earlier: Job | None, job: Job) -> bool:
    """Reports whether an earlier job leaves its reply to a new one. If not, the earlier one loses the reply too."""
    if earlier is None:
        return False
    if earlier.replied and earlier.origin is job.origin:
        earlier.answered = True
    if not earlier.is_open():
        return True
    earlier.replies = tuple(other for other in earlier.replies if other is not reference)
    if not earlier.replies:
        earlier.awaited = False
        earlier.carries_reply = False
    return False


def sweep() -> int:
    """Forgets the replies that are gone, or whose jobs are over. It returns the size at which to do so again."""
    for key, (reference, job) in by_id.copy().items():
        if reference() is None or (job and not job.is_open()):
            by_id.pop(key, None)
    return max(MIN_SWEEP_SIZE, 2 * len(by_id))


def waiting_futures(reply: object) -> Any:
    """Returns the futures of the tasks that wait for an event or a queue of asyncio."""
    members = getattr(reply, "__dict__", None) or {}
    return members.get("_getters") or members.get("_waiters") or ()


def waiting_contexts(reply: object) -> list[Any]:
    """Returns the contexts of the tasks that wait for a future, an event or a queue of asyncio."""
    futures = (reply,) if kind_of(reply) == FUTURE else waiting_futures(reply)
    # A task that waits has left a callback with its context.
    return [context for future in futures for _, context in getattr(future, "_callbacks", None) or ()]


def is_last(message: object) -> bool:
    """Reports whether something that is put on a reply queue marks the end of a stream."""
    message_class = type(message)
    if message is None or message is ... or message_class is object:
        return True
    if issubclass(message_class, (BaseException, type)):
        return True
    if message_class is str:
        return message == "[DONE]"
    try:
        fields: Any = message if message_class is dict else object.__getattribute__(message, "__dict__")
    except AttributeError:
        return False
    values = [fields.get(name) for name in _LAST_FIELDS]
    return any(value is True or (type(value) is str and value != "") for value in values)
