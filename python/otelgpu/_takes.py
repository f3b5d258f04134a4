"""Decides what a worker works for after it has taken an item from a queue, or has found none.

A take's patience is the number of seconds for which the worker was ready to wait. inject/src/python_takes.c handles
each take, and calls these functions unless the worker is done with its earlier jobs or is yet to answer them all.
"""

from __future__ import annotations

from . import _answers, _borrowers
from ._follow import (
    Context,
    Inheritance,
    Span,
    active_inheritance,
    baggage_context,
    current_context,
    has_ended,
    inheritance,
    native,
    span_of,
    sync,
    was_started_under,
)
from ._holding import MAX_JOBS, Holding
from ._jobs import CLOSED, DOUBTFUL, QUIET, UNTRACED, Job, Ticket, last_job
from ._lines import Line
from ._puts import taken_from

FOREVER = float("inf")
# A worker with this much patience has nothing else to do, unless it is gathering a batch.
_IDLE_PATIENCE = 0.1
# The most queues that a thread or a task is remembered to have taken from.
_MAX_TAKEN_FROM = 8


def note_taker(line: Line) -> None:
    """Notes that the caller takes from a queue, so that what it puts there is not taken for new work."""
    earlier = taken_from.get()
    if line not in earlier:
        taken_from.set((line, *earlier[: _MAX_TAKEN_FROM - 1]))


def stop_holding(holding: Holding) -> None:
    """Takes its jobs from a worker whose thread an engine's adapter has marked."""
    inheritance.set(Inheritance(None, holding.replaced_context))
    sync()


def took_first(line: Line, tickets: list[Ticket] | None, patience: float) -> None:
    """Handles the take of one who has not been a worker so far."""
    context = current_context()
    inherited = active_inheritance()
    span = inherited.span_and_lease()[0] if inherited else span_of(context)
    job = tickets[0].job if tickets else None
    is_own_job = job is not None and span is not None and job.origin.span is span
    if inherited.until if inherited else _was_chosen(span):
        # A request that takes what it has put has filled a pool.
        if is_own_job and job and not job.awaited:
            line.clear()
        return
    if job and _predates(job, span):
        return
    if span is not None and not (job and job.carries_reply) and _borrowers.matches_put(line):
        return
    holding = native.hold(context, {}, line, tickets, patience)
    if span is not None and not has_ended(span):
        holding.starter = native.origin_of(span)
        if _borrowers.may_borrow(line, tickets, span):
            holding.borrowed = (inheritance.get(),)
    if is_own_job and job and (job.replied or not job.carries_reply):
        # This may be a part of the request, and no worker for others.
        holding.home = inherited or Inheritance(span, context, source=baggage_context(span))
    else:
        # A task that a request has started would else pass for that request when it waits.
        last_job.set(None)
    inheritance.set(holding)
    sync()


def _was_chosen(span: Span) -> bool:
    """Reports whether the caller has itself made span the current one."""
    return span is not None and not was_started_under(span) and not has_ended(span)


def _predates(job: Job, span: Span) -> bool:
    """Reports whether a job's span had ended before another began, as that of a start-up that fills a pool has."""
    start = getattr(span, "start_time", None)
    return not job.awaited and type(start) is int and 0 < job.origin.end_time <= start


def keep_home(old: Holding, new: Holding) -> None:
    """Lets a request's own helper keep its span for as long as it takes only that request's items."""
    home = old.home
    if home and all(job.origin.span is home.span for job in new.tickets):
        new.home = home


def loan_of(old: Holding, line: Line, tickets: list[Ticket] | None) -> tuple[Inheritance | None] | None:
    """Returns what a worker's next holding has as `borrowed`. Only one who has other work may be a borrower."""
    own_span = old.starter.span if old.starter else None
    has_other_work = old.borrowed or own_span is not None or (line is not old.line and old.sharers())
    if has_other_work and _borrowers.may_borrow(line, tickets, own_span):
        return old.borrowed or (old,)
    return None


def is_work(holding: Holding, line: Line, tickets: list[Ticket] | None) -> bool:
    """Reports whether an item from another queue than the last is a job, and not something that the worker borrows."""
    if not tickets:
        return line.carries_jobs and not holding.sharers()
    job = tickets[0].job
    if job.awaited and job not in holding.tickets:
        return True
    if job in holding.tickets and holding.tickets[job].state != CLOSED:
        line.clear()
        return False
    return (job.is_open() and job.origin is not UNTRACED) or not holding.sharers()


def _open_tickets(holding: Holding) -> list[Ticket]:
    """Returns the tickets of a holding that the worker may still work for."""
    return list(native.held_tickets(holding.tickets).values())


def add_to(old: Holding, context: Context, line: Line, tickets: list[Ticket] | None, patience: float) -> Holding:
    """Returns the holding of a worker that has taken an item before it was seen to be done with others."""
    held = _open_tickets(old)
    # A worker that gathers a batch is less patient for the later items than for the first.
    gathers = patience < old.patience and line is old.line
    waits = patience >= _IDLE_PATIENCE and not gathers
    if line.streams is None or old.line is not line or any(ticket.state == DOUBTFUL for ticket in held):
        _answers.settle_doubts(held, waits)
    has_finished_some = len(held) < len(old.tickets)
    kept = {ticket.job: ticket for ticket in held[-MAX_JOBS:] if _stays(ticket, waits, gathers, has_finished_some)}
    doubted = [] if gathers else [ticket for ticket in kept.values() if _is_unaccounted_for(ticket)]
    away = {ticket for ticket in kept.values() if ticket.loans and not ticket.reply_count}
    continues = any(ticket.state < QUIET for ticket in kept.values())
    if tickets and any(ticket.state == DOUBTFUL for ticket in kept.values()):
        for ticket in tickets:
            ticket.taken_in_doubt = True

    new: Holding = native.hold(context, kept, line, tickets, old.patience if continues else patience)
    new.doubted = set(doubted) or ()
    new.away = away or ()
    if continues:
        native.carry_undone(old, new)
    return new


def _stays(ticket: Ticket, waits: bool, gathers: bool, has_finished_some: bool) -> bool:
    """Reports whether a worker may still work for a job when it takes another."""
    job = ticket.job
    if waits and ticket.lent and not (ticket.reply_count and ticket.line.ends_streams):
        return False
    if ticket.reply_count:
        return not waits or (ticket.line.ends_streams and ticket.state < QUIET)
    if job.origin is UNTRACED and not any(reference() is not None for reference in job.replies):
        # Nothing will say when this one is done, so it goes with the first of its batch.
        return not (waits or has_finished_some)
    if job.awaited or _answers.expects_answer(ticket):
        return True
    return gathers or not (waits or ticket.lent)


def _is_unaccounted_for(ticket: Ticket) -> bool:
    """Reports whether the worker may have finished a job with no sign of that."""
    return not (ticket.job.awaited or ticket.reply_count or _answers.expects_answer(ticket))


def found_none(line: Line, patience: float) -> None:
    """Handles a take that has found the queue empty."""
    holding = inheritance.get()
    if type(holding) is not Holding or holding.line is not line or not holding.tickets:
        return
    held = _open_tickets(holding)
    gathers = patience < holding.patience
    waits = patience >= _IDLE_PATIENCE and not gathers
    _answers.settle_doubts(held, waits)
    has_finished_some = len(held) < len(holding.tickets)
    # A worker that has drained its queue goes on with all that it has taken, so none of that is doubted any more.
    kept = {ticket.job: ticket for ticket in held if _stays(ticket, waits, gathers, has_finished_some)}
    new = Holding(holding.replaced_context, kept, line, holding.patience)
    new.away = holding.away
    new.home = holding.home
    new.borrowed = holding.borrowed
    new.starter = holding.starter
    new.undone = holding.undone
    inheritance.set(new)
    sync()


def checked(line: Line, is_empty: bool) -> None:
    """Handles a call of a queue's `empty`."""
    if is_empty:
        found_none(line, 0)
    else:
        line.checked_by = inheritance.get()
