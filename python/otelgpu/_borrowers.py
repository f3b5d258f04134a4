"""Tells a request's own task or thread, which uses a queue as a semaphore or a pool, from a worker for others."""

from __future__ import annotations

import sys
from _thread import get_ident
from contextvars import ContextVar

from . import _replies
from ._follow import task_origin, thread_origin
from ._jobs import UNTRACED, Job, Ticket, last_job
from ._lines import Line

# The most puts that a thread or a task is remembered to have made.
_MAX_PUTS = 8
# The most queues for which a thread or a task is remembered to have taken what may be a pool's item.
_MAX_FILLERS = 8

# The monotonic nanoseconds at which the task was started.
task_start_time: ContextVar[int] = ContextVar("otelgpu_task_start", default=0)
# The line and the maker of each of the last puts that no take has matched. A new task has those of its starter too.
_puts: ContextVar[tuple[tuple[Line, int], ...]] = ContextVar("otelgpu_puts", default=())
# The line and the id of the origin of each of the last takes that may have been from a pool.
_fillers: ContextVar[tuple[tuple[Line, int], ...]] = ContextVar("otelgpu_fillers", default=())


def _caller() -> int:
    """Returns a number for the calling task, or else for the calling thread."""
    asyncio = sys.modules.get("asyncio")
    loop = getattr(asyncio, "_get_running_loop", bool)()
    task = getattr(asyncio, "current_task", bool)(loop) if loop else None
    return id(task) if task else get_ident()


def note_put(line: Line) -> None:
    """Notes that the caller puts an item with no reply, which may be a semaphore's token."""
    _puts.set(((line, _caller()), *_puts.get()[: _MAX_PUTS - 1]))


def matches_put(line: Line) -> bool:
    """Reports whether the caller's take makes up for a put of its own. Each put is matched once."""
    puts = list(_puts.get())
    own = line, _caller()
    if own not in puts:
        return False
    puts.remove(own)
    _puts.set(tuple(puts))
    return True


def may_borrow(line: Line, tickets: list[Ticket] | None, own_span: object) -> bool:
    """Reports whether one who has other work may have taken an item with which another request has filled a pool.

    If so, it marks the item's tickets. It is no pool once the same caller has taken the items of two other requests.
    """
    if not tickets or line.has_workers:
        return False
    job = tickets[0].job
    if job.origin is UNTRACED:
        return False
    # A request starts a worker before it turns to the queue, whereas a pool is older than its borrowers.
    is_task = task_origin.get() is not None
    start_time = task_start_time.get() if is_task else thread_origin.start_time
    is_like_a_worker = 0 < start_time < line.first_use and not job.has_siblings
    if job.origin.span is own_span:
        if is_like_a_worker:
            _note_filler(line, job)
        return False
    # A new thread may get a job before its starter has put one. A task cannot.
    if is_like_a_worker and not is_task:
        return False
    if dict(_fillers.get()).get(line, id(job.origin)) != id(job.origin) or is_waited_for(job):
        line.has_workers = True
        return False
    _note_filler(line, job)
    for ticket in tickets:
        ticket.may_be_borrowed = True
    return True


def _note_filler(line: Line, job: Job) -> None:
    fillers = {**dict(_fillers.get()), line: id(job.origin)}
    _fillers.set(tuple(fillers.items())[-_MAX_FILLERS:])


def is_unproven(ticket: Ticket) -> bool:
    """Reports whether a ticket's item may still turn out to be a pool's."""
    return ticket.may_be_borrowed and not ticket.line.has_workers and not is_waited_for(ticket.job)


def is_waited_for(job: Job) -> bool:
    """Reports whether a request waits for a reply that is in its item, as no one does who has only filled a pool."""
    if job.is_waited_for or not job.carries_reply:
        return job.is_waited_for
    for reference in job.replies:
        reply = reference()
        if _replies.kind_of(reply) == _replies.FUTURE and hasattr(reply, "_done_callbacks"):
            # This is a future of concurrent.futures, which `wait` and `asyncio.wrap_future` leave their marks on.
            if vars(reply).get("_done_callbacks") or vars(reply).get("_waiters"):
                return True
            continue
        for context in _replies.waiting_contexts(reply):
            waiters_job = context.get(last_job)
            if waiters_job and waiters_job.origin is job.origin:
                return True
    return False
