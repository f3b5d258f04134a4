"""The adapter for vLLM V1, whose front end, scheduler and workers may each be a process of its own.

The front end adds a request's member to its trace headers, which vLLM takes to the scheduler. The scheduler adds
each step's members to its output, which vLLM pickles for the workers. `_vllm_spans` looks after vLLM's own span.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any

from .. import _follow, _step
from . import _callers, _vllm_spans
from ._adapter import Adapter
from ._names import VLLM

# The trace header that holds a request's member.
_MEMBER_HEADER = "otelgpu-member"

_adapter = Adapter(VLLM)
# Joins what a dict has for each key of another, or else a default.
_join_values: Callable[[Mapping[str, bytes], dict[str, int], bytes], bytes] = _follow.native.join_values


def patch_tracing(tracing: Any) -> None:
    """Wraps the one function that sees a request's HTTP headers while vLLM's tracing is off."""
    if _adapter.finds(tracing):
        _adapter.before(tracing, "contains_trace_headers", _callers.note_headers)


def patch_front_end(module: Any) -> None:
    """Wraps the output processor, which learns of each request on its caller's task, just before it is sent."""
    if _adapter.finds(module):
        _adapter.before(module.OutputProcessor, "add_request", _request_arrived)
        _vllm_spans.patch(_adapter, module)


def patch_scheduler(module: Any) -> None:
    """Wraps the scheduler."""
    if _adapter.finds(module):
        _adapter.before(module.Scheduler, "add_request", _request_queued)
        _adapter.after(module.Scheduler, "schedule", _step_scheduled)


def patch_worker(module: Any) -> None:
    """Wraps the worker. In later releases execute_model may return None, and leave the rest to sample_tokens."""
    if _adapter.finds(module):
        _adapter.step_of_two_calls(
            module.Worker, "execute_model", "sample_tokens", _make_step, lambda output: output is None
        )


def _request_arrived(processor: Any, request: Any, *_: Any, **__: Any) -> None:
    """Adds the member to a copy of a request's headers, which its caller may use for other requests too."""
    headers = dict(request.trace_headers or {})
    headers.pop(_MEMBER_HEADER, None)
    span = _vllm_spans.start(processor, request, headers)
    member = _step.member(span, like=_callers.current_member()) if span else _callers.member(headers)
    if member != _step.UNTRACED:
        headers[_MEMBER_HEADER] = _step.to_text(member)
    if headers or request.trace_headers:
        request.trace_headers = headers


class _Requests:
    """What the adapter knows of one scheduler's requests. With it, a step need not look at those that only decode."""

    def __init__(self) -> None:
        self._members: dict[str, _step.Member] = {}
        # The ids of the requests that have not been seen past their prompts.
        self._prefilling: set[str] = set()
        # The ids and the joined members of the last step, unless a member has changed since.
        self._last_step: tuple[list[str], bytes] | None = None

    def add(self, request_id: str, member: _step.Member, unfinished: Collection[str]) -> None:
        """Notes a new request. From time to time it forgets those that have finished."""
        if len(self._members) > 2 * len(unfinished):
            for finished in self._members.keys() - unfinished:
                del self._members[finished]
                self._prefilling.discard(finished)
        self._set_member(request_id, member, prefills=True)
        self._prefilling.add(request_id)

    def members(self, scheduled: dict[str, int]) -> bytes:
        """Returns the members of a step's requests, joined."""
        ids = list(scheduled)
        if self._last_step is None or self._last_step[0] != ids:
            self._last_step = ids, _join_values(self._members, scheduled, _step.UNTRACED)
        return self._last_step[1]

    def _set_member(self, request_id: str, member: _step.Member, prefills: bool) -> None:
        self._members[request_id] = _step.with_phase(member, prefills)
        self._last_step = None

    def phases(self, output: Any, requests: Mapping[str, Any]) -> bytes:
        """Returns a byte for each request of a step, which is 1 if the request is computed again.

        The member of one that is in its prompt says so itself, until this method sees it past that.
        """
        scheduled = output.num_scheduled_tokens
        prefill = set()
        before = len(self._prefilling)
        for request_id in scheduled.keys() & self._prefilling:
            request = requests[request_id]
            # The computed tokens include this step's.
            if request.num_computed_tokens <= request.num_prompt_tokens:
                prefill.add(request_id)
            else:
                self._prefilling.remove(request_id)
                self._set_member(request_id, self._members[request_id], prefills=False)
        if len(self._prefilling) < min(before, len(scheduled)):
            # A set that has shrunk in place would stay as slow to go through as it was.
            self._prefilling = self._prefilling.copy()
        other_tokens = sum(scheduled.values()) - sum(map(scheduled.get, prefill))
        if other_tokens <= len(scheduled) - len(prefill):
            return bytes(len(scheduled))
        # Past its prompt, a request has several tokens if they are guesses or are computed again.
        guessing = output.scheduled_spec_decode_tokens
        return bytes(tokens > 1 and one not in guessing for one, tokens in scheduled.items())


def _requests_of(scheduler: Any) -> _Requests:
    if not hasattr(scheduler, "_otelgpu_requests"):
        scheduler._otelgpu_requests = _Requests()
    requests: _Requests = scheduler._otelgpu_requests
    return requests


def _request_queued(scheduler: Any, request: Any) -> None:
    """Reads a request's member. A front end that runs without otelgpu sends only the W3C headers."""
    headers = request.trace_headers or {}
    if _MEMBER_HEADER in headers:
        member = _step.from_text(headers[_MEMBER_HEADER])
    else:
        member = _step.member(headers.get("traceparent"), headers.get("tracestate"))
    _requests_of(scheduler).add(request.request_id, member, scheduler.requests.keys())


def _step_scheduled(output: Any, scheduler: Any, *_: Any, **__: Any) -> None:
    """Adds the members and their phases to a step, in the order of its num_scheduled_tokens."""
    requests = _requests_of(scheduler)
    output._otelgpu_prefill = requests.phases(output, scheduler.requests)
    output._otelgpu_members = requests.members(output.num_scheduled_tokens)


def _make_step(worker: Any, scheduler_output: Any, *_: Any, **__: Any) -> _step.Step | None:
    """Returns a worker's step, or None if it has no requests or is a warm-up that no scheduler has made."""
    members = getattr(scheduler_output, "_otelgpu_members", None)
    if not members:
        return None
    tokens = scheduler_output.num_scheduled_tokens
    return _step.Step(
        _step.JoinedMembers(len(tokens), members),
        tokens,
        scheduler_output._otelgpu_prefill,
        model=worker.model_config.served_model_name,
        counts_tokens=_is_first_rank(worker),
    )


def _is_first_rank(worker: Any) -> bool:
    """Reports whether a worker is the first of those that run the same steps."""
    config = worker.parallel_config
    context_ranks = getattr(config, "prefill_context_parallel_size", 1)
    return bool(worker.rank % (config.tensor_parallel_size * config.pipeline_parallel_size * context_ranks) == 0)
