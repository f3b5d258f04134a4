"""Decides whose work an item is, when it is put on a queue."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any

from . import _answers, _borrowers, _replies
from ._attribute_sets import METRIC_KEYS
from ._follow import Span, active_inheritance, baggage_context, current_span, inheritance, sync, was_started_under
from ._holding import MAX_JOBS, Holding
from ._jobs import CLOSED, UNTRACED, Job, Ticket, last_job, origin_of
from ._lines import Line
from ._replies import BREADTH, FUTURE, LOG_RECORD, find, kind_of, kinds

# The last few queues that the calling thread or task has tried to take from.
taken_from: ContextVar[tuple[Line, ...]] = ContextVar("otelgpu_taken_from", default=())
# The most objects of a level that are looked at in a worker's item, for each job that the worker holds.
_BREADTH_PER_JOB = 16


def putting(queue: Any, line: Line, item: object) -> bool:
    """Notes an item that is about to be put on a queue, and reports whether it has given the item tickets."""
    inherited = active_inheritance()
    if (inherited is not None or id(queue) in _replies.by_id) and _answers.signalled(queue, item):
        return False
    # None is a sentinel or an empty place in a pool.
    if item is None or (type(item) is not tuple and kind_of(item) == LOG_RECORD):
        return False
    if inherited is None:
        tickets = _of_request(line, item, current_span())
    elif type(inherited) is Holding:
        tickets = _of_worker(line, item, inherited)
    else:
        tickets = _of_request(line, item, inherited.span_and_lease()[0])
    if tickets is None:
        return False
    line.add(queue, id(item), tickets)
    return True


def _of_request(line: Line, item: object, span: Span) -> list[Ticket] | None:
    """Returns the ticket of a new job, or None if the item is no job."""
    origin = origin_of(span)
    if origin is UNTRACED and not line.carries_jobs:
        return None
    replies = find(item, BREADTH)
    if not replies and span is not None and (was_started_under(span) or span is not current_span()):
        _borrowers.note_put(line)
    if line in taken_from.get() and FUTURE not in map(kind_of, replies):
        _give_back(line, item)
        return None
    line.carries_jobs = True
    job = Job(origin)
    if METRIC_KEYS:
        job.source = {key: value for key, value in baggage_context(span).items() if value is not span}
    for reply in replies:
        _add_reply(job, reply)
    if not job.carries_reply:
        earlier = last_job.get()
        if earlier and earlier.origin is origin and earlier.is_open() and not earlier.replied:
            earlier.has_siblings = True
            job.has_siblings = True
    last_job.set(job)
    return [Ticket(job, line)]


def _add_reply(job: Job, reply: object) -> None:
    """Gives a job a reply that is in its item."""
    if _replies.register(reply, job):
        job.carries_reply = True
        if (kinds.get(type(reply)) or kind_of(reply)) == FUTURE:
            job.awaited = True


def _give_back(line: Line, item: object) -> None:
    """Handles the put of one who takes from the same queue. If it is the very item, the queue is a pool."""
    if id(item) == line.last_taken:
        line.clear()


def _of_worker(line: Line, item: object, holding: Holding) -> list[Ticket] | None:
    """Returns the tickets with which a worker passes jobs on, or None if the item is no job."""
    held = holding.tickets
    replies = find(item, BREADTH + _BREADTH_PER_JOB * min(len(held), MAX_JOBS))
    named = {job: held[job] for job in map(_replies.job_of, replies) if job and job in held}
    if _ends_loan(line, holding, list(named.values()), bool(replies)):
        return None
    if named:
        return _pass_on(line, list(named.values()))
    if line in taken_from.get():
        _give_back(line, item)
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
    for reply in replies:
        _add_reply(follow_up, reply)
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
