"""Puts PyTorch's backward pass, which launches from threads of its own, in its caller's scope.

PyTorch has one such thread for each device, and it takes nodes from all passes in any order. So only
one pass at a time gets the device threads. Any other pass runs on the thread that called it.
"""

from __future__ import annotations

import functools
import itertools
import os
import sys
from _thread import allocate_lock, get_ident
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

from . import _library
from ._compiler import hide_from_dynamo
from ._follow import EnclosingScope, Lease, enclosing_scope, library, sync

torch: Any = sys.modules["torch"]

# The id that PyTorch gives as the current pass outside any backward pass.
_NO_PASS = -1
# The one pass that runs on the device threads holds this lock.
_device_threads = allocate_lock()
# The threads that are inside a call of backward.
_callers: set[int] = set()

# Each of these is called once, when the program's next backward pass begins.
before_first_pass: list[Callable[[], None]] = []

# A trainer's passes are alike. So if this many have all kept to one device thread, the next are expected to.
_PASSES_TO_LEARN = 8
# One in so many of its passes is still searched for nodes on other devices.
_PASSES_PER_SEARCH = 256
# Counts a trainer's passes. It is None in other programs, and once a pass has used several device threads.
_alike_passes: Iterator[int] | None = None


def patch(autograd: Any) -> None:
    """Wraps the function through which every backward pass enters the autograd engine."""
    original = getattr(autograd, "_engine_run_backward", None)
    if original is None:
        _library.warn("kernels of the backward pass will lack their span: that needs PyTorch 2.3 or later")
        return
    current_pass = torch._C._current_graph_task_id
    is_multithreading = torch._C._is_multithreading_enabled

    @functools.wraps(original)
    def run_backward(t_outputs: Sequence[Any], *args: Any, **kwargs: Any) -> Any:
        if before_first_pass:
            _prepare_for_passes()
        if current_pass() != _NO_PASS or not torch.cuda.is_initialized():
            return original(t_outputs, *args, **kwargs)
        with ExitStack() as cleanup:
            _callers.add(get_ident())
            cleanup.callback(_callers.discard, get_ident())
            # Compiled autograd and AOTAutograd's tracing have switched multithreading off.
            if is_multithreading() and not _claim_device_threads(t_outputs, cleanup):
                cleanup.enter_context(autograd.set_multithreading_enabled(False))
            return original(t_outputs, *args, **kwargs)

    functions: list[Any] = [
        run_backward,
        _prepare_for_passes,
        _claim_device_threads,
        _hook_nodes,
        _make_prehook,
        _one_device_thread,
        _all_on_gpus,
        _count_contexts,
        _is_leaf,
        _walk,
    ]
    for function in functions:
        hide_from_dynamo(function.__code__)
    autograd._engine_run_backward = run_backward
    autograd.graph._engine_run_backward = run_backward
    os.register_at_fork(after_in_child=_after_fork)


def expect_alike_passes() -> None:
    """Says that the program trains."""
    global _alike_passes
    _alike_passes = itertools.count(1)


def _prepare_for_passes() -> None:
    """Calls what waits for a pass. Another thread may begin its pass meanwhile."""
    waiting = before_first_pass.copy()
    before_first_pass.clear()
    for function in waiting:
        function()


def _claim_device_threads(outputs: Sequence[Any], cleanup: ExitStack) -> bool:
    """Makes the device threads work for the calling thread until cleanup, and reports whether it could."""
    if not _device_threads.acquire(blocking=False):
        return False
    cleanup.callback(_device_threads.release)
    scope = library.current()
    if not scope:
        return True
    try:
        return _hook_nodes(outputs, scope, cleanup)
    except Exception:
        message = "the Python hook cannot follow the backward pass to its threads"
        if _library.retry(functools.partial(_hook_nodes, outputs, scope, cleanup), message):
            raise
        return False


def _hook_nodes(outputs: Sequence[Any], scope: int, cleanup: ExitStack) -> bool:
    """Hooks the nodes at which a device thread may enter the pass, and reports whether it could."""
    with torch._C.DisableTorchFunction():
        roots = [output.grad_fn if isinstance(output, torch.Tensor) else output.node for output in outputs]
        roots_suffice = _one_device_thread(outputs)
    # A leaf's node outlives the pass, and asking for it is an operation that a tracer would record.
    if any(root is None or _is_leaf(root) for root in roots):
        return False
    hook = _make_prehook(scope, cleanup)
    nodes = roots if roots_suffice else _walk(roots)
    for node in nodes:
        cleanup.callback(node.register_prehook(hook).remove)
    return True


def _make_prehook(scope: int, cleanup: ExitStack) -> Callable[[object], None]:
    """Returns a node's prehook that makes the thread it runs on work for scope until cleanup."""
    lease = Lease()
    joined: dict[int, EnclosingScope] = {}

    def join(_gradients: object) -> None:
        global _alike_passes
        # A caller has a scope of its own, and another pass may share this node.
        thread = get_ident()
        if thread not in joined and thread not in _callers and not lease.ended:
            joined[thread] = EnclosingScope(scope, None, lease)
            enclosing_scope.set(joined[thread])
            sync()
            if len(joined) > 1:
                _alike_passes = None

    def end() -> None:
        lease.end()
        for enclosing in joined.copy().values():
            enclosing.scope = 0

    cleanup.callback(end)
    return join


def _one_device_thread(outputs: Sequence[Any]) -> bool:
    """Reports whether the pass begins on the only device thread that it can use, or is expected to use.

    The ranks of a job often have an idle context on another GPU, and hooking every node takes microseconds for each.
    """
    if not _all_on_gpus(outputs):
        return False
    if _count_contexts() <= 1:
        return True
    passes = _alike_passes
    number = next(passes) if passes else 0
    return number > _PASSES_TO_LEARN and number % _PASSES_PER_SEARCH != 0


def _all_on_gpus(outputs: Sequence[Any]) -> bool:
    return all(isinstance(output, torch.Tensor) and output.is_cuda for output in outputs)


def _count_contexts() -> int:
    return sum(1 for device in range(torch.cuda.device_count()) if torch._C._cuda_hasPrimaryContext(device))


def _is_leaf(node: Any) -> bool:
    """Reports whether node accumulates the gradient of a leaf tensor."""
    return type(node).__name__ == "AccumulateGrad"


def _walk(roots: list[Any]) -> Iterator[Any]:
    """Yields the graph's nodes but for the leaves', which other threads' passes may be running."""
    seen = set(roots)
    waiting = list(roots)
    while waiting:
        node = waiting.pop()
        yield node
        for following, _ in node.next_functions:
            if following is not None and following not in seen and not _is_leaf(following):
                seen.add(following)
                waiting.append(following)


def _after_fork() -> None:
    """Forgets the passes of the parent, whose threads the child does not have."""
    global _device_threads
    _device_threads = allocate_lock()
    _callers.clear()
