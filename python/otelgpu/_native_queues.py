"""Gives the library what its built-in functions need to follow items through queues."""

from __future__ import annotations

import gc
from collections.abc import Callable
from typing import Any

from . import _answers, _borrowers, _jobs, _lines, _puts, _replies, _step, _takes
from ._attribute_sets import METRIC_KEYS
from ._follow import Span, native
from ._holding import MAX_JOBS, Holding
from ._jobs import Batch, Job, Origin, Ticket
from ._lines import Line


def bind(will_end: Callable[[Span], bool]) -> None:
    """Binds the names that inject/src/python_hook.h lists. Only a span whose end will be seen gets an origin."""
    # The library fills in these parts of its copies.
    unset: Any = None
    prototypes = {
        "origin": Origin(unset),
        "batch": Batch(),
        "job": Job(unset),
        "ticket": Ticket(unset, unset),
        "holding": Holding(unset, unset, unset, unset),
        # The library makes no lines.
        "line": object.__new__(Line),
    }
    values = {
        "breadth": _replies.BREADTH,
        "max_jobs": MAX_JOBS,
        "slack": _lines.SLACK,
        "sweep_size": _replies.MIN_SWEEP_SIZE,
        "zero": 0,
        "empty_tuple": (),
        "closed": _jobs.CLOSED,
        "forever": _takes.FOREVER,
        "tuple_type": tuple,
        "origin_attribute": "_otelgpu_origin",
        "untraced": _jobs.UNTRACED,
        "untraced_member": _step.UNTRACED,
        "last_job": _jobs.last_job,
        "lines": _lines.lines,
        "kinds": _replies.kinds,
        "replies_by_id": _replies.by_id,
        "taken_from": _puts.taken_from,
    }
    functions = {
        "get_referents": gc.get_referents,
        "will_end": will_end,
        "end_origin": Origin.end,
        "pack_job": Job.pack,
        "member_tail": _step.tail_of_plain_member,
        "line_of": _lines.line_of,
        "drop_stale": Line.drop_stale,
        "add_again": Line.add_again,
        "take_one_of_several": Line.take_one_of_several,
        "kind_of": _replies.kind_of,
        "gives_way": _replies.gives_way,
        "sweep": _replies.sweep,
        "signalled": _answers.signalled,
        "waiting": _answers.waiting,
        "tickets_of_inheritor": _puts.tickets_of_inheritor,
        "note_put": _borrowers.note_put,
        "give_back": _puts.give_back,
        "source_of": _puts.source_of if METRIC_KEYS else None,
        "note_taker": _takes.note_taker,
        "stop_holding": _takes.stop_holding,
        "took_first": _takes.took_first,
        "is_work": _takes.is_work,
        "loan_of": _takes.loan_of,
        "add_to": _takes.add_to,
        "keep_home": _takes.keep_home,
        "sharers_in_doubt": Holding.sharers_in_doubt,
        "follow_home": Holding.follow_home,
    }
    native.bind({**prototypes, **values, **functions})
