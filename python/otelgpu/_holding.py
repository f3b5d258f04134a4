"""The jobs that a worker holds, and the scope in which it works for them."""

from __future__ import annotations

from _thread import get_ident
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from . import _borrowers, _follow, _step
from ._follow import Context, EnclosingScope, Inheritance, Lease, Span, active_inheritance, follow_span, library
from ._jobs import ACTIVE, DOUBTFUL, UNTRACED, Batch, Job, Origin, Ticket

if TYPE_CHECKING:
    from ._lines import Line

# The most jobs that share a worker's time. A worker that holds more works for none of them.
MAX_JOBS = 1024


class Holding(Inheritance):
    """What a worker holds after one take. It hides the span that the worker was started under.

    Each take makes a new holding, so a task or a work item keeps the jobs that were held when it was started.
    """

    holds_items = True
    # The tickets that count as doubtful here, whatever their state.
    doubted: Collection[Ticket] = ()
    # The tickets that do not count here for as long as they have loans.
    away: Collection[Ticket] = ()
    # The inheritance that holds while there are no jobs. A request's own helper thread or task has one.
    home: Inheritance | None = None
    # The number of calls of `task_done` that the jobs still lack.
    undone = 0
    # The request that the worker was started under, while its queue may be a pool.
    starter: Origin | None = None
    # If the last items may be a pool's, this holds the inheritance from before they were taken.
    borrowed: tuple[Inheritance | None] | None = None

    def __init__(self, context: Context, tickets: dict[Job, Ticket], line: Line, patience: float) -> None:
        self.replaced_context = context
        self.tickets = tickets
        # The line of the last take.
        self.line = line
        # The seconds for which the worker was ready to wait for the first of these jobs.
        self.patience = patience
        self.thread = get_ident()

    def for_context(self, context: Context) -> Holding:
        """Returns a copy for the calling thread, which stands in for the span of one of its contexts."""
        copy = Holding(context, self.tickets, self.line, self.patience)
        copy.doubted = self.doubted
        copy.away = [ticket for ticket in self.away if ticket.loans]
        copy.home = self.home
        return copy

    def lend(self) -> Callable[[object], None]:
        """Notes that the jobs are handed to a helper, and returns the function to call when the helper is done."""
        tickets = [ticket for ticket in self.tickets.values() if not (ticket.loans and ticket in self.away)]
        # A callback that the worker has given to an event loop has the worker's holding, but is not the worker.
        if self.thread != get_ident():
            tickets = []
        for ticket in tickets:
            ticket.lent = True
            ticket.loans += 1

        def give_back(_: object) -> None:
            while tickets:
                tickets.pop().loans -= 1

        return give_back

    def sharers(self) -> list[Job | None]:
        """Returns the jobs that share the worker's time now, with None for each that is doubtful."""
        if not (self.away or self.doubted):
            active: list[Job | None] = [
                job
                for job, ticket in self.tickets.items()
                if not (ticket.state or ticket.may_be_borrowed or job.answered or job.origin.ended)
            ]
            if len(active) == len(self.tickets):
                return active
        tickets = [
            ticket
            for job, ticket in self.tickets.items()
            if ticket.state <= DOUBTFUL and not (job.answered or job.origin.ended)
        ]
        if self.away:
            tickets = [ticket for ticket in tickets if not (ticket.loans and ticket in self.away)]
        doubted = {*self.doubted, *filter(_borrowers.is_unproven, tickets)}
        jobs = [None if ticket.state != ACTIVE or ticket in doubted else ticket.job for ticket in tickets]
        if any(jobs):
            return jobs
        # If the worker is done with all of them, it has no work to launch. So any work shows that it is not done.
        return [None if ticket in doubted else ticket.job for ticket in tickets]

    def span_and_lease(self) -> tuple[Span, Lease | None]:
        return self._only_span(self.sharers())

    def follow(self, enclosing: EnclosingScope | None) -> None:
        if enclosing:
            follow_span(None, None, enclosing)
            return
        jobs = self.sharers()
        span, lease = self._only_span(jobs)
        if span is not None:
            follow_one(span, lease)
            return
        origins = [job.origin for job in jobs if job and job.origin is not UNTRACED]
        if not origins or len(jobs) > MAX_JOBS:
            follow_span(None, None, None)
            return
        members = b"".join([(job.member or job.pack()) if job else _step.UNTRACED for job in jobs])
        Batch(origins).add(library.follow_requests(members, len(members), len(jobs)))

    def _only_span(self, jobs: list[Job | None]) -> tuple[Span, Lease | None]:
        """Returns the span and the lease that all the jobs have, if they have the same."""
        if not jobs and self.home:
            self.source = self.home.source
            return self.home.span_and_lease()
        first = jobs[0] if jobs else None
        if first is None or first.origin is UNTRACED:
            return None, None
        origin = first.origin
        for job in reversed(jobs):
            if job is None or job.origin is not origin:
                return None, None
        self.source = first.source
        return origin.span, origin


def follow_one(span: Span, lease: Lease | None) -> None:
    """Makes the calling thread work for one span, which is inferred if it has a lease."""
    scope = _follow.follow_inferred(span) if lease else None
    if scope is None or lease is None:
        follow_span(span, lease, None)
    else:
        lease.add(scope)


def active_holding() -> Holding | None:
    """Returns the calling worker's holding, unless a context that it has attached wins over that."""
    inherited = active_inheritance()
    return inherited if type(inherited) is Holding else None
