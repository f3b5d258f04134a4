"""What the hook knows of each queue. Neither the queue nor its items are changed or kept alive."""

from __future__ import annotations

import time
import weakref
from collections import deque
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._jobs import Ticket

# A line may have this many more entries than its queue has items, for the puts and takes that are under way.
_SLACK = 1024


class Line:
    """The tickets of the items in one queue, and what the queue's workers have shown of their habits."""

    # Whether the queue's items are never followed.
    ignored = False
    # Whether requests put work on the queue.
    carries_jobs = False
    # Whether the queue has proved to be no pool.
    has_workers = False
    # Whether a worker has answered through an object that was known to be a job's reply.
    answers_known_replies = False
    # Whether a worker has answered through an asyncio object that was in no item.
    answers_other_replies = False
    # Whether a job gets several replies, or None until that is known.
    streams: bool | None = None
    # Whether a worker has sent a reply that says that it is the last.
    ends_streams = False
    # The id of the item that was taken last.
    last_taken = 0
    # What the caller of the queue's `empty` was working for, if it was told of an item that is yet to be taken.
    checked_by: object = False

    def __init__(self, queue: object, last_in_first_out: bool) -> None:
        # The monotonic nanoseconds of the first put or take.
        self.first_use = time.monotonic_ns()
        key = id(queue)
        forget = lines.pop
        self._queue = weakref.ref(queue, lambda _: forget(key, None))
        self._last_in_first_out = last_in_first_out
        # An item lives while it is in the queue, so its id is its key. One object may be there several times.
        self._first: dict[int, list[Ticket]] = {}
        self._later: dict[int, deque[list[Ticket]]] = {}

    def add(self, queue: Any, key: int, tickets: list[Ticket]) -> None:
        """Notes the tickets of an item that is about to be put."""
        if len(self._first) > _SLACK and len(self._first) > queue.qsize() + _SLACK:
            self.clear()
        if self._first.setdefault(key, tickets) is tickets:
            return
        later = self._later.setdefault(key, deque())
        later.append(tickets)
        # An item that left unseen, as by `queue.queue.clear()`, has left its id to this one.
        if not getattr(queue, "full", bool)():
            for _ in range(len(later) - queue.qsize()):
                self._pop(key, newest=False)

    def withdraw(self, key: int) -> None:
        """Undoes `add` for an item that the queue has refused."""
        self._pop(key, newest=True)

    def take(self, key: int) -> list[Ticket] | None:
        """Returns the tickets of an item that has been taken, if it has any."""
        self.last_taken = key
        if not self._later:
            return self._first.pop(key, None)
        return self._pop(key, self._last_in_first_out)

    def clear(self) -> None:
        """Forgets whose the items are."""
        self.carries_jobs = False
        self.has_workers = False
        self._first.clear()
        self._later.clear()

    def _pop(self, key: int, newest: bool) -> list[Ticket] | None:
        """Removes and returns the newest or the oldest tickets of an object."""
        later = self._later.get(key)
        try:
            if not later:
                return self._first.pop(key, None)
            if newest:
                return later.pop()
            oldest = self._first.get(key)
            self._first[key] = later.popleft()
            return oldest
        except IndexError:
            # Another worker has taken the same object meanwhile.
            return self._first.pop(key, None)
        finally:
            if not later:
                self._later.pop(key, None)


# The line of each queue that is alive, by the queue's id.
lines: dict[int, Line] = {}


def line_of(queue: object) -> Line:
    """Returns the line of a queue, which it makes the first time."""
    line = lines.get(id(queue))
    if line is None:
        last_in_first_out = any(base.__name__ == "LifoQueue" for base in type(queue).__mro__)
        line = lines.setdefault(id(queue), Line(queue, last_in_first_out))
    return line
