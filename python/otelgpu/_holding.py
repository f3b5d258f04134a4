"""The jobs that a worker holds, for which inject/src/python_holding.c opens a scope."""

from __future__ import annotations

from _thread import get_ident
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from . import _borrowers
from ._follow import Context, EnclosingScope, Inheritance, Lease, Span, active_inheritance, follow_span, native
from ._jobs import ACTIVE, DOUBTFUL, Job, Origin, Ticket

if TYPE_CHECKING:
    from ._lines import Line

# The most jobs that share a worker's time. A worker that holds more works for none of them.
MAX_JOBS = 1024


class Holding(Inheritance):
    """What a worker holds after one take. It hides the span that the worker was started under.

    Each take makes a new holding, so a task or a work item keeps the jobs that were held when it was started.
    """

    __slots__ = (
        "away",
        "borrowed",
        "doubted",
        "home",
        "line",
        "listed",
        "patience",
        "starter",
        "thread",
        "tickets",
        "undone",
    )
    holds_items = True

    def __init__(self, context: Context, tickets: dict[Job, Ticket], line: Line, patience: float) -> None:
        super().__init__(None, context)
        # This dict never changes once the holding is in use.
        self.tickets = tickets
        # A list that begins with the same tickets, and is quicker to go through. The library makes it for a batch.
        self.listed: list[Ticket] | None = None
        # The line of the last take.
        self.line = line
        # The seconds for which the worker was ready to wait for the first of these jobs.
        self.patience = patience
        self.thread = get_ident()
        # The tickets that count as doubtful here, whatever their state. With none, this and the next must be ().
        self.doubted: Collection[Ticket] = ()
        # The tickets that do not count here for as long as they have loans.
        self.away: Collection[Ticket] = ()
        # The inheritance that holds while there are no jobs. A request's own helper thread or task has one.
        self.home: Inheritance | None = None
        # The number of calls of `task_done` that the jobs still lack.
        self.undone = 1
        # The request that the worker was started under, while its queue may be a pool.
        self.starter: Origin | None = None
        # If the last items may be a pool's, this holds the inheritance from before they were taken.
        self.borrowed: tuple[Inheritance | None] | None = None

    def for_context(self, context: Context) -> Holding:
        """Returns a copy for the calling thread, which stands in for the span of one of its contexts."""
        copy = Holding(context, self.tickets, self.line, self.patience)
        copy.doubted = self.doubted
        copy.away = [ticket for ticket in self.away if ticket.loans] or ()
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
        jobs: list[Job | None] = native.sharers(self)[0]
        return jobs

    def sharers_in_doubt(self) -> list[Job | None]:
        """Returns the sharers, if the worker does not simply work for all its jobs."""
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
        jobs, origin = native.sharers(self)
        if not jobs and self.home:
            self.source = self.home.source
            return self.home.span_and_lease()
        return (origin.span, origin) if origin else (None, None)

    def follow(self, enclosing: EnclosingScope | None) -> None:
        if enclosing:
            follow_span(None, None, enclosing)
        else:
            native.follow_jobs(self)

    def follow_home(self) -> None:
        """Makes the calling thread work for the span that it has while there are no jobs."""
        follow_span(*self.span_and_lease(), None)


def active_holding() -> Holding | None:
    """Returns the calling worker's holding, unless a context that it has attached wins over that."""
    inherited = active_inheritance()
    return inherited if type(inherited) is Holding else None
