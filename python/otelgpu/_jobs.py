"""The work that requests have put on queues.

A span is the `Origin` of a `Job` for each item that it puts. A job has a `Ticket` for each queue that it is put on.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING

from . import _metric_attributes, _step
from ._attribute_sets import METRIC_KEYS
from ._follow import Context, Lease, Span, has_ended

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
# Reports whether the hook will see a span end. _queues sets it.
will_end: Callable[[Span], bool] = lambda _: False  # noqa: E731


class Origin(Lease):
    """A span that has put items on queues. It ends with the span, and then lets go of the span."""

    # The time of the end, in nanoseconds since the epoch.
    end_time = 0
    # The batch that a worker has last begun with this span among its members.
    batch: Batch | None = None

    def __init__(self, span: Span) -> None:
        # This repeats the constructor of Lease, since calling it would take as long as all the rest.
        self.ended = False
        self._scopes = {}
        self.span = span

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """Makes None of the origin in a span that is pickled or copied deeply. It leads to other requests' spans."""
        return type(None), ()

    def end(self) -> None:
        self.end_time = time.time_ns()
        super().end()
        self.span = None
        batch = self.batch
        self.batch = None
        if batch and all(origin.ended for origin in batch.origins):
            batch.end()


class Batch(Lease):
    """The scope in which a worker works for several spans. It ends with the last of them at the latest."""

    def __init__(self, origins: list[Origin]) -> None:
        super().__init__()
        self.origins = origins
        for origin in origins:
            origin.batch = self


# The origin of the items that were put under no span.
UNTRACED = Origin(None)


def origin_of(span: Span) -> Origin:
    """Returns the origin of the items that are put under a span, which may be None."""
    origin = getattr(span, "_otelgpu_origin", None)
    if type(origin) is Origin:
        return UNTRACED if origin.ended else origin
    if span is None or not will_end(span):
        return UNTRACED
    origin = Origin(span)
    span._otelgpu_origin = origin
    if has_ended(span):
        origin.end()
        return UNTRACED
    return origin


class Job:
    """The work that one put asks for."""

    answered = False
    # Whether a worker has sent a reply, which may not have been the last.
    replied = False
    # Weak references to the futures, events and queues through which the job may be answered.
    replies: tuple[weakref.ref[object], ...] = ()
    # Whether one of the replies is in the item, and not only something that the request has waited for.
    carries_reply = False
    # Whether an answer is sure to come through one of the replies.
    awaited = False
    # Whether the request's thread has waited for a reply that is in the item.
    is_waited_for = False
    # Whether the request has other jobs open, so that what it waits for may be the reply of any of them.
    has_siblings = False
    # A context with the request's baggage. It is kept only for --metric-attributes.
    source: Context = {}  # noqa: RUF012
    # The result of pack, once it has been called.
    member = b""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin

    def is_open(self) -> bool:
        """Reports whether the job has not been answered, and its span has not ended."""
        return not (self.answered or self.origin.ended)

    def pack(self) -> bytes:
        """Returns the job as a member of a batch."""
        span = self.origin.span
        attributes = _metric_attributes.of_work(span, self.source) if METRIC_KEYS else b""
        self.member = _step.prepare(span, None, attributes)
        return self.member


class Ticket:
    """A job in one queue, and then in the hands of the worker that has taken it from there."""

    state = ACTIVE
    # The number of replies that the worker has sent, counting the times that it has passed the job on.
    reply_count = 0
    # Whether the worker has asked an event loop to send its replies, which are counted when it asks.
    relayed = False
    # Whether the worker has handed the job to a pool, a thread, a task or another queue.
    lent = False
    # The number of those pools' work items, threads and tasks that are still at work.
    loans = 0
    # Whether the worker has taken the job while it was not known whether earlier ones were done.
    taken_in_doubt = False
    # Whether the item may be a pool's, which the worker has only borrowed.
    may_be_borrowed = False

    def __init__(self, job: Job, line: Line) -> None:
        self.job = job
        self.line = line
