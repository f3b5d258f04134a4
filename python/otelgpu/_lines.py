"""What the hook knows of each queue. Neither the queue nor its items are changed or kept alive."""

from __future__ import annotations

import functools
import time
import weakref
from collections import deque
from typing import TYPE_CHECKING, Any

from ._follow import native

if TYPE_CHECKING:
    from ._jobs import Ticket

# A line may have this many more entries than its queue has items, for the puts and takes that are under way.
SLACK = 1024


class Line:
    """The tickets of the items in one queue, and what the queue's workers have shown of their habits."""

    __slots__ = (
        "_last_in_first_out",
        "_queue",
        "answers_known_replies",
        "answers_other_replies",
        "carries_jobs",
        "checked_by",
        "ends_streams",
        "first",
        "first_use",
        "has_workers",
        "ignored",
        "last_taken",
        "later",
        "queue_id",
        "streams",
    )

    def __init__(self, queue: object, last_in_first_out: bool) -> None:
        # The monotonic nanoseconds of the first put or take.
        self.first_use = time.monotonic_ns()
        self.queue_id = id(queue)
        forget = functools.partial(native.forget_line, lines, self.queue_id)
        self._queue = weakref.ref(queue, lambda _: forget())
        self._last_in_first_out = last_in_first_out
        # An item lives while it is in the queue, so its id is its key. One object may be there several times.
        self.first: dict[int, list[Ticket]] = {}
        self.later: dict[int, deque[list[Ticket]]] = {}
        # Whether the queue's items are never followed.
        self.ignored = False
        # Whether requests put work on the queue.
        self.carries_jobs = False
        # Whether the queue has proved to be no pool.
        self.has_workers = False
        # Whether a worker has answered through an object that was known to be a job's reply.
        self.answers_known_replies = False
        # Whether a worker has answered through an asyncio object that was in no item.
        self.answers_other_replies = False
        # Whether a job gets several replies, or None until that is known.
        self.streams: bool | None = None
        # Whether a worker has sent a reply that says that it is the last.
        self.ends_streams = False
        # The id of the item that was taken last.
        self.last_taken = 0
        # What the caller of the queue's `empty` was working for, if it was told of an item that is yet to be taken.
        self.checked_by: object = False

    def drop_stale(self, queue: Any) -> None:
        """Forgets all tickets if many of their items have left the queue unseen."""
        if len(self.first) > queue.qsize() + SLACK:
            self.clear()

    def add_again(self, queue: Any, key: int, tickets: list[Ticket]) -> None:
        """Notes the tickets of an item that is about to be put, and whose id already has some."""
        later = self.later.setdefault(key, deque())
        later.append(tickets)
        # An item that left unseen, as by `queue.queue.clear()`, has left its id to this one.
        if not getattr(queue, "full", bool)():
            for _ in range(len(later) - queue.qsize()):
                self._pop(key, newest=False)

    def withdraw(self, key: int) -> None:
        """Drops the tickets of an item that the queue has refused."""
        self._pop(key, newest=True)

    def take_one_of_several(self, key: int) -> list[Ticket] | None:
        """Returns the tickets of an item that has been taken, while some object is in the queue several times."""
        return self._pop(key, self._last_in_first_out)

    def clear(self) -> None:
        """Forgets whose the items are."""
        self.carries_jobs = False
        self.has_workers = False
        self.first.clear()
        self.later.clear()

    def _pop(self, key: int, newest: bool) -> list[Ticket] | None:
        """Removes and returns the newest or the oldest tickets of an object."""
        later = self.later.get(key)
        try:
            if not later:
                return self.first.pop(key, None)
            if newest:
                return later.pop()
            oldest = self.first.get(key)
            self.first[key] = later.popleft()
            return oldest
        except IndexError:
            # Another worker has taken the same object meanwhile.
            return self.first.pop(key, None)
        finally:
            if not later:
                self.later.pop(key, None)


# The line of each queue that is alive, by the queue's id. The library remembers some, so only it may remove one.
lines: dict[int, Line] = {}


def line_of(queue: object) -> Line:
    """Returns the line of a queue, which it makes the first time."""
    line = lines.get(id(queue))
    if line is None:
        last_in_first_out = any(base.__name__ == "LifoQueue" for base in type(queue).__mro__)
        line = lines.setdefault(id(queue), Line(queue, last_in_first_out))
    return line
