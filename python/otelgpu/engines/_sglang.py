"""The adapter for SGLang, whose tokenizer and schedulers are processes of their own. Each rank is a scheduler.

A request's member travels with its time statistics, which SGLang sends along whether or not its tracing is on.
"""

from __future__ import annotations

from typing import Any

from .. import _step
from . import _callers
from ._adapter import Adapter
from ._names import SGLANG

# The key of the member in the statistics' pickled state. The value is text, since that state may become JSON.
_MEMBER_KEY = "otelgpu_member"

_adapter = Adapter(SGLANG)


def patch_tokenizer(module: Any) -> None:
    """Wraps the method that each request enters by."""
    if _adapter.finds(module):
        _adapter.before(module.TokenizerManager, "generate_request", _note_headers)


def patch_statistics(module: Any) -> None:
    """Wraps the statistics. SGLang copies an attribute from one kind to another only if the other has it."""
    if _adapter.finds(module):
        module.ReqTimeStatsBase._otelgpu_member = _step.UNTRACED
        _adapter.after(module.APIServerReqTimeStats, "set_created_time", _request_arrived)
        _adapter.after(module.ReqTimeStatsBase, "__getstate__", _add_member)
        _adapter.after(module.ReqTimeStatsBase, "__setstate__", _read_member)


def patch_scheduler(module: Any) -> None:
    """Wraps the scheduler, which may put off a step's sampling until it has dealt with the step before."""
    if _adapter.finds(module):
        _adapter.step_of_two_calls(
            module.Scheduler, "run_batch", "launch_batch_sample_if_needed", _make_step, _samples_later
        )


def _note_headers(_manager: Any, obj: Any, request: Any = None, *_: Any, **__: Any) -> None:
    _callers.note_headers(getattr(obj, "external_trace_header", None) or getattr(request, "headers", None))


def _request_arrived(_result: None, statistics: Any, *_: Any, **__: Any) -> None:
    """Gives a request its member. If SGLang traces the request, it has just started its span."""
    trace = statistics.trace_ctx
    if trace.tracing_enable:
        statistics._otelgpu_member = _step.member(trace.root_span, like=_callers.current_member())
    else:
        statistics._otelgpu_member = _callers.member()


def _add_member(state: dict[str, Any], statistics: Any) -> None:
    if statistics._otelgpu_member != _step.UNTRACED:
        state[_MEMBER_KEY] = _step.to_text(statistics._otelgpu_member)


def _read_member(_result: None, statistics: Any, state: dict[str, Any]) -> None:
    if _MEMBER_KEY in state:
        statistics._otelgpu_member = _step.from_text(state[_MEMBER_KEY])


def _make_step(scheduler: Any, batch: Any, *_: Any, **__: Any) -> _step.Step | None:
    """Returns the step of a batch, or None for one that computes nothing for a request."""
    members = [request.time_stats._otelgpu_member for request in batch.reqs]
    mode = batch.forward_mode
    settings = scheduler.server_args
    if mode.is_decode():
        tokens = [settings.speculative_num_draft_tokens or 1] * len(members)
        decoding = len(members)
    elif mode.is_extend():
        tokens = batch.extend_lens
        # A mixed batch has its decoding requests at the end.
        decoding = len(batch.decoding_reqs) if mode.is_mixed() else 0
    else:
        return None
    # A split prefill runs one batch a few layers at a time.
    is_repeated = mode.is_split_prefill() and batch.split_index > 0
    return _step.Step(
        members,
        tokens,
        b"\1" * (len(members) - decoding) + bytes(decoding),
        model=settings.served_model_name,
        counts_tokens=_is_first_rank(scheduler) and not is_repeated,
    )


def _is_first_rank(scheduler: Any) -> bool:
    """Reports whether a scheduler is the first of those that run the same requests."""
    ranks = getattr(scheduler, "ps", scheduler)
    return not (ranks.attn_tp_rank or ranks.attn_cp_rank or ranks.pp_rank)


def _samples_later(result: Any) -> bool:
    return getattr(result, "delay_sample_func", None) is not None
