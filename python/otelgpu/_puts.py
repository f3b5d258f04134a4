"""Decides whose work an item is, when it is put on a queue. inject/src/python_puts.c handles a request's own put."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar

from . import _answers, _borrowers, _replies
from ._follow import Context, Inheritance, Span, baggage_context, inheritance, native, sync
from ._holding import MAX_JOBS, Holding
from ._jobs import CLOSED, Job, Ticket
from ._lines import Line
from ._replies import BREADTH

# The last few queues that the calling thread or task has tried to take from.
taken_from: ContextVar[tuple[Line, ...]] = ContextVar("otelgpu_taken_from", default=())
# The most objects of a level that are looked at in a worker's item, for each job that the worker holds.
_BREADTH_PER_JOB = 16
# Returns the ticket of a new job of a span, or None if the item is no job.
_of_request: Callable[[Line, object, Span], list[Ticket] | None] = native.tickets_of_request


def tickets_of_inheritor(line: Line, item: object, inherited: Inheritance) -> list[Ticket] | None:
    """Returns the tickets of an item that is put under an inherited span or by a worker, or None if it is no job."""
    if type(inherited) is Holding:
        return _of_worker(line, item, inherited)
    return _of_request(line, item, inherited.span_and_lease()[0])


def source_of(span: Span) -> Context:
    """Returns a context with the baggage that goes with a span, which does not keep the span alive."""
    return {key: value for key, value in baggage_context(span).items() if value is not span}


def give_back(line: Line, item: object) -> None:
    """Handles the put of one who takes from the same queue. If it is the very item, the queue is a pool."""
    if id(item) == line.last_taken:
        line.clear()


def _of_worker(line: Line, item: object, holding: Holding) -> list[Ticket] | None:
    """Returns the tickets with which a worker passes jobs on, or None if the item is no job."""
    held = holding.tickets
    replies = native.find_replies(item, BREADTH + _BREADTH_PER_JOB * min(len(held), MAX_JOBS))
    named = {job: held[job] for job in map(_replies.job_of, replies) if job and job in held}
    if _ends_loan(line, holding, list(named.values()), bool(replies)):
        return None
    if named:
        return _pass_on(line, list(named.values()))
    if line in taken_from.get():
        give_back(line, item)
        return None
    jobs = holding.sharers()
    if not jobs:
        return _of_request(line, item, holding.span_and_lease()[0])
    is_whole_batch = type(item) is list and len(item) == len(jobs)
    if len(jobs) > 1 and not is_whole_batch:
        # The item may be for any of the jobs.
        return _of_request(line, item, None)
    tickets = []
    for job in filter(None, jobs):
        held[job].lent = True
        tickets.append(Ticket(_follow_up(job, replies if len(jobs) == 1 else []), line))
    line.carries_jobs = True
    return tickets


def _ends_loan(line: Line, holding: Holding, named: list[Ticket], has_replies: bool) -> bool:
    """Reports whether a put shows that the queue is a pool. If so, the caller works for what it did before its take."""
    candidates = named if has_replies else holding.tickets.values()
    loans = [ticket for ticket in candidates if ticket.line is line and _borrowers.is_unproven(ticket)]
    if not loans and (has_replies or line.has_workers or not (holding.borrowed and holding.line is line)):
        return False
    line.clear()
    for ticket in loans:
        ticket.state = CLOSED
    if holding.borrowed:
        inheritance.set(holding.borrowed[0])
    sync()
    return True


def _follow_up(job: Job, replies: list[object]) -> Job:
    """Returns the job of an item that a worker puts for a job. It is a job of its own if it has its own replies."""
    if not replies:
        return job
    follow_up = Job(job.origin)
    follow_up.source = job.source
    native.add_replies(follow_up, replies)
    return follow_up


def _pass_on(line: Line, tickets: list[Ticket]) -> list[Ticket]:
    """Returns the next tickets of jobs that go to a pipeline's next stage, or back to where they came from."""
    for ticket in tickets:
        if ticket.line is line:
            ticket.state = CLOSED
        else:
            # A stage may pass each job on once, or once for each of its tokens.
            _answers.count_reply(ticket, likely_last=False)
    sync()
    line.carries_jobs = True
    return [Ticket(ticket.job, line) for ticket in tickets]
