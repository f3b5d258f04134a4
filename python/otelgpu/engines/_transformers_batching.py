"""The adapter for the continuous batching of transformers, which `generate_batch` uses too.

A request's state is made on the caller's thread, and gets its member there. The state keeps the member when it is
copied for another sequence, or pickled for another rank. A step lasts from when the engine's thread fills the
batch's tensors until that thread turns to the next batch.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from .. import _follow, _step, _unfollowed
from . import _callers
from ._adapter import Adapter
from ._names import TRANSFORMERS_BATCHING
from ._transformers_generate import name_of

_adapter = Adapter(TRANSFORMERS_BATCHING)
_patched = False
# Several threads may each make their first manager at once.
_patching = threading.Lock()


class _Loop(threading.local):
    """What the calling thread does as a manager's thread. On another thread, such as for a warm-up, nothing runs."""

    running = False
    model = ""
    counts_tokens = True
    step: _step.Step | None = None


_loop = _Loop()


def patch(api: Any) -> None:
    """Waits for the first manager. Every model imports the module, and only one that uses it may be warned."""
    manager_class = getattr(api, "ContinuousBatchingManager", None)
    if manager_class:
        _adapter.after(manager_class, "__init__", _manager_made)


def _manager_made(_result: None, manager: Any, *_: Any, **__: Any) -> None:
    """Patches the engine the first time, and keeps a manager's queues from being followed."""
    global _patched
    with _patching:
        _patched = _patched or _patch_engine()
    for queue in manager.input_queue, manager.cancel_queue, manager.output_router.output_queue:
        _unfollowed.ignore_queue(queue)


def _patch_engine() -> bool:
    """Wraps the engine's methods, and reports whether they are all there."""
    api, input_outputs, requests = _adapter.imported_modules()
    if not _adapter.finds(api, input_outputs, requests):
        return False
    _adapter.after(requests.RequestState, "__post_init__", _request_made)
    _adapter.after(requests.RequestState, "create_equivalent_initial_request", _request_remade)
    _adapter.around(api.ContinuousBatchingManager, "_run_generation_loop", _begin_loop)
    _adapter.always_before(api.ContinuousBatchProcessor, "prepare_next_batch", _end_step)
    _adapter.before(input_outputs.ContinuousBatchingIOs, "prepare_batch_tensors", _begin_step)
    return True


def _request_made(_result: None, state: Any) -> None:
    """Gives a new request its caller's member."""
    state._otelgpu_member = _callers.current_member()
    state._otelgpu_prompt_length = len(state.initial_tokens)


def _request_remade(new_state: Any, state: Any) -> None:
    """Passes the member on to the state that replaces a preempted request's."""
    new_state._otelgpu_member = state._otelgpu_member


def _begin_loop(manager: Any) -> AbstractContextManager[None]:
    """Makes the calling thread a manager's, which works for no request outside its steps."""
    _unfollowed.ignore_thread()
    _follow.inheritance.set(_follow.Inheritance(None, _follow.current_context()))
    _follow.sync()
    _loop.model = name_of(manager.model)
    _loop.counts_tokens = bool(manager.is_tp_driver)
    return _running()


@contextmanager
def _running() -> Iterator[None]:
    """Marks the calling thread's loop as running, and ends its last step."""
    _loop.running = True
    try:
        yield
    finally:
        _loop.running = False
        _end_step()


def _begin_step(_tensors: Any, requests_in_batch: list[Any], *_: Any, **__: Any) -> None:
    """Puts the calling thread into the step of a batch. The requests' positions have yet to advance."""
    if not _loop.running:
        return
    # Each pass over the requests counts, so one pass gives them their phases too.
    members = [
        state._otelgpu_member
        if (state := scheduled.state).position_offset >= state._otelgpu_prompt_length
        else _step.with_phase(state._otelgpu_member, prefills=True)
        for scheduled in requests_in_batch
    ]
    _loop.step = _step.Step(
        members,
        [scheduled.query_length for scheduled in requests_in_batch],
        model=_loop.model,
        counts_tokens=_loop.counts_tokens,
    )
    _loop.step.resume()


def _end_step() -> None:
    """Ends the calling thread's step, if it has one."""
    if _loop.step:
        _loop.step.end()
        _loop.step = None
