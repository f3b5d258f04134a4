"""Decides when a worker has answered a job. The wrappers in _queues and _loops call these functions."""

from __future__ import annotations

from . import _replies
from ._follow import inheritance, native, sync
from ._holding import Holding
from ._jobs import ACTIVE, CLOSED, DOUBTFUL, QUIET, Job, Ticket, last_job
from ._replies import FUTURE, QUEUE


def waiting(reply: object) -> None:
    """Notes that the caller is about to wait for a future, an event or a queue, which may be its job's reply."""
    job = _replies.job_of(reply)
    if job:
        job.awaited = job.awaited or job.carries_reply
        own_job = last_job.get()
        if job.carries_reply and own_job and own_job.origin is job.origin:
            job.is_waited_for = True
        return
    job = last_job.get()
    if job and job.is_open() and not (job.carries_reply or job.has_siblings):
        native.register_reply(reply, job)


def signalled(reply: object, message: object = None, relayed: bool = False) -> bool:
    """Notes that a future or an event is about to be set, or a message put on a queue.

    With relayed, the caller only asks an event loop to do so. It reports whether the object is a job's reply.
    """
    holding = inheritance.get()
    tickets = holding.tickets if type(holding) is Holding else None
    job = _replies.job_of(reply)
    if job is None and tickets:
        job = _job_that_waits(reply, tickets)
    if job is None:
        return False
    kind = _replies.kind_of(reply)
    ticket = tickets.get(job) if tickets else None
    if ticket is None:
        # Anyone may finish a future. But an event that another than the worker sets may ask it to stop, say.
        if kind == FUTURE and job.carries_reply:
            job.answered = True
        return True
    if ticket.relayed and not relayed:
        return True
    ticket.relayed = relayed
    ticket.line.answers_known_replies = True
    job.replied = True
    if kind == FUTURE or job.is_waited_for or not job.carries_reply:
        # What a borrower does to an event or a queue of a pool's item proves nothing.
        ticket.line.has_workers = True
    if kind == FUTURE:
        job.answered = True
        _replies.by_id.pop(id(reply), None)
    elif kind == QUEUE and _replies.is_last(message):
        ticket.line.ends_streams = ticket.line.ends_streams or ticket.reply_count > 0
        job.answered = True
    elif not count_reply(ticket, likely_last=kind != QUEUE):
        return True
    sync()
    return True


def _job_that_waits(reply: object, tickets: dict[Job, Ticket]) -> Job | None:
    """Returns the held job whose request waits for an object of asyncio that was in no item."""
    if _replies.kind_of(reply) != FUTURE and len(_replies.waiting_futures(reply)) != 1:
        return None
    for context in _replies.waiting_contexts(reply):
        job: Job | None = context.get(last_job)
        if job and job in tickets and not (job.carries_reply or job.has_siblings) and native.register_reply(reply, job):
            tickets[job].line.answers_other_replies = True
            return job
    return None


def count_reply(ticket: Ticket, likely_last: bool) -> bool:
    """Counts a reply that may be one of several, and reports whether that has changed the ticket's state."""
    line = ticket.line
    before = ticket.state
    if before == CLOSED:
        return False
    ticket.reply_count += 1
    if ticket.reply_count > 1:
        line.streams = True
    if line.streams:
        ticket.state = ACTIVE
    elif likely_last or line.streams is False:
        ticket.state = QUIET
    else:
        ticket.state = DOUBTFUL
    return ticket.state != before


def settle_doubts(tickets: list[Ticket], waits: bool) -> None:
    """Learns whether one reply is all that a job gets, when the worker turns to its queue again.

    A worker that streams replies to all its jobs in each step, and does not wait for others while it has some.
    """
    doubtful = [ticket for ticket in tickets if ticket.state == DOUBTFUL]
    if not doubtful:
        return
    line = doubtful[0].line
    if line.streams is None:
        passed_over = any(not ticket.reply_count and not ticket.taken_in_doubt for ticket in tickets)
        overtaken = any(ticket.taken_in_doubt for ticket in doubtful)
        if not (waits or passed_over or overtaken):
            return
        line.streams = False
    for ticket in doubtful:
        ticket.state = ACTIVE if line.streams else QUIET


def task_done(line: object) -> None:
    """Notes a call of a queue's task_done. It does not say which item is done, so only the last call counts."""
    holding = inheritance.get()
    if type(holding) is not Holding or holding.line is not line:
        return
    holding.line.has_workers = True
    holding.undone -= 1
    if holding.undone > 0:
        return
    for ticket in holding.tickets.values():
        # A worker may call task_done as soon as it has an item, so a reply is the better sign.
        if not (ticket.loans or expects_answer(ticket)):
            ticket.state = CLOSED
    sync()


def expects_answer(ticket: Ticket) -> bool:
    """Reports whether the hook can count on seeing the worker answer."""
    job = ticket.job
    if job.awaited:
        return True
    if not job.replies:
        return ticket.line.answers_other_replies and job.origin.span is not None
    if ticket.line.answers_known_replies:
        return True
    return job.carries_reply and any(_replies.waiting_futures(reference()) for reference in job.replies)
