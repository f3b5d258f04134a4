"""The adapter for the functions under Ray Serve's `@serve.batch`. They have no tokens, so shares are equal.

The two methods that run a batch are given the futures of its requests. Ray Serve may attach the first request's
context around them. A step that begins inside that context overrides it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import _step, _unfollowed
from . import _callers
from ._adapter import Adapter
from ._names import RAY_SERVE

_adapter = Adapter(RAY_SERVE)


def patch(batching: Any) -> None:
    """Wraps the queue of batches."""
    if _adapter.finds(batching):
        _adapter.before(batching._BatchQueue, "put", _request_queued)
        _adapter.around_coroutine(batching._BatchQueue, "_assign_func_results", _make_step)
        _adapter.around_coroutine(batching._BatchQueue, "_consume_func_generator", _make_step)


def _request_queued(batch_queue: Any, request: Any) -> None:
    _unfollowed.ignore_queue(batch_queue.queue)
    request.future._otelgpu_member = _callers.current_member()


def _make_step(_batch_queue: Any, _call: Any, futures: Sequence[Any], *_: Any, **__: Any) -> _step.Step:
    return _step.Step([getattr(future, "_otelgpu_member", _step.UNTRACED) for future in futures], name="batch")
