"""The work that requests have put on queues.

A span is the `Origin` of a `Job` for each item that it puts. A job has a `Ticket` for each queue that it is put on.

The library makes most of these objects itself, as copies of the prototypes in _native_queues, and reads their slots.
So a flag must be a bool, and a slot that names a job, an origin or a line must never change.
"""

from __future__ import annotations

import time
from collections.abc import Collection
from contextvars import ContextVar
from typing import TYPE_CHECKING

from . import _metric_attributes, _step
from ._attribute_sets import METRIC_KEYS
from ._follow import Context, Lease, Span

if TYPE_CHECKING:
    import weakref

    from ._lines import Line

# The states of a ticket. The worker works for an active one. Only this state is false.
ACTIVE = 0
# The worker may or may not be done with a doubtful one, so its share goes to no request.
DOUBTFUL = 1
# The worker is taken to be done with a quiet one, unless it replies again.
QUIET = 2
# The worker is done with a closed one.
CLOSED = 3

# The job that the calling request has put last.
last_job: ContextVar[Job | None] = ContextVar("otelgpu_last_job", default=None)


class Origin(Lease):
    """A span that has put items on queues. It ends with the span, and then lets go of the span."""

    __slots__ = (
        "batch",
        "end_time",
        "span",
    )

    def __init__(self, span: Span) -> None:
        super().__init__()
        self.span = span
        # The time of the end, in nanoseconds since the epoch.
        self.end_time = 0
        # The batch that a worker has last begun with this span among its members.
        self.batch: Batch | None = None

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """Makes None of the origin in a span that is pickled or copied deeply. It leads to other requests' spans."""
        return type(None), ()

    def end(self) -> None:
        self.end_time = time.time_ns()
        super().end()
        self.span = None
        batch = self.batch
        self.batch = None
        if batch and all(not job or job.origin.ended or job.origin is UNTRACED for job in batch.jobs):
            batch.end()


class Batch(Lease):
    """The scope in which a worker works for several spans. It ends with the last of them at the latest."""

    __slots__ = ("jobs",)

    def __init__(self) -> None:
        super().__init__()
        self.jobs: Collection[Job | None] = ()


# The origin of the items that were put under no span.
UNTRACED = Origin(None)


class Job:
    """The work that one put asks for."""

    __slots__ = (
        "answered",
        "awaited",
        "carries_reply",
        "has_siblings",
        "is_waited_for",
        "member",
        "origin",
        "replied",
        "replies",
        "source",
    )

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.answered = False
        # Whether a worker has sent a reply, which may not have been the last.
        self.replied = False
        # Weak references to the futures, events and queues through which the job may be answered.
        self.replies: tuple[weakref.ref[object], ...] = ()
        # Whether one of the replies is in the item, and not only something that the request has waited for.
        self.carries_reply = False
        # Whether an answer is sure to come through one of the replies.
        self.awaited = False
        # Whether the request's thread has waited for a reply that is in the item.
        self.is_waited_for = False
        # Whether the request has other jobs open, so that what it waits for may be the reply of any of them.
        self.has_siblings = False
        # A context with the request's baggage. It is kept only for --metric-attributes.
        self.source: Context = {}
        # The job as a member of a batch, once it has been in one.
        self.member: bytes | None = None

    def is_open(self) -> bool:
        """Reports whether the job has not been answered, and its span has not ended."""
        return not (self.answered or self.origin.ended)

    def pack(self) -> bytes:
        """Returns the job as a member of a batch."""
        span = self.origin.span
        attributes = _metric_attributes.of_work(span, self.source) if METRIC_KEYS else b""
        return _step.prepare(span, None, attributes)


class Ticket:
    """A job in one queue, and then in the hands of the worker that has taken it from there."""

    __slots__ = (
        "job",
        "lent",
        "line",
        "loans",
        "may_be_borrowed",
        "relayed",
        "reply_count",
        "state",
        "taken_in_doubt",
    )

    def __init__(self, job: Job, line: Line) -> None:
        self.job = job
        self.line = line
        self.state: int = ACTIVE
        # The number of replies that the worker has sent, counting the times that it has passed the job on.
        self.reply_count = 0
        # Whether the worker has asked an event loop to send its replies, which are counted when it asks.
        self.relayed = False
        # Whether the worker has handed the job to a pool, a thread, a task or another queue.
        self.lent = False
        # The number of those pools' work items, threads and tasks that are still at work.
        self.loans = 0
        # Whether the worker has taken the job while it was not known whether earlier ones were done.
        self.taken_in_doubt = False
        # Whether the item may be a pool's, which the worker has only borrowed.
        self.may_be_borrowed = False
