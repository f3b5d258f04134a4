"""Wraps the calls of PyTorch that a training step is made of, and reports them to the thread's `Loop`.

No hook of PyTorch's is used, because torch.compile would trace it and guard on it. A wrapper that torch.compile
traces calls only the original.
"""

from __future__ import annotations

import atexit
import functools
import inspect
import os
import sys
import threading
import weakref
from collections.abc import Callable
from time import monotonic_ns
from typing import Any

from . import _backward, _compiler, _library, _process_exit, _training_loop, _training_trace
from ._training_loop import GRAPH, OPTIMIZER, Loop, optimizers

torch: Any = sys.modules["torch"]

_Function = Callable[..., Any]

# The id that PyTorch gives as the current pass outside any backward pass.
_NO_PASS = -1
# PyTorch's own ranges begin like this. They repeat the parts, or come for each layer.
_PYTORCH_RANGES = (
    "Optimizer.",
    "enumerate(",
    "ProfilerStep#",
    "DataParallel.",
    "DistributedDataParallel.",
    "FullyShardedDataParallel.",
    "FSDP::",
)

_is_traced = torch.compiler.is_dynamo_compiling
_compilation = torch._guards.CompileContext.try_get
_current_pass = torch._C._current_graph_task_id
_profiler_type = torch._C._autograd._profiler_type
_NVTX = torch._C._profiler.ActiveProfilerType.NVTX


class _Thread(threading.local):
    """What is kept for each thread."""

    loop: Loop | None = None
    # The ids of the optimizers that have updated inside the present update or capture, or None outside those.
    updated: list[int] | None = None
    # Whether the present update has been given a closure.
    has_closure = False
    # Whether that closure is taken to be running.
    is_in_closure = False
    # The `enable_grad` under which the optimizer has called the closure, if any.
    closure_guard: object = None
    is_capturing = False
    is_setting_mode = False


_thread = _Thread()
# The ids of the optimizers that have updated inside the present backward pass, on any thread.
_updated_in_backward: set[int] = set()
# For each CUDA graph that holds updates, the ids of their optimizers in order.
_graphs: weakref.WeakKeyDictionary[Any, list[int]] = weakref.WeakKeyDictionary()
_installed = False


def watch(optimizer: Any) -> None:
    """Follows a new optimizer, and with the first one all the other calls."""
    _install()
    key = id(optimizer)
    optimizers[key] = weakref.ref(optimizer, functools.partial(optimizers.pop, key))
    optimizer_class = type(optimizer)
    if not getattr(optimizer_class.step, "_otelgpu_watched", False):
        optimizer_class.step = _wrap_step(optimizer_class.step)
    _thread.loop = _thread.loop or Loop()


def _install() -> None:
    global _installed
    if _installed:
        return
    autograd = torch.autograd
    loaders = torch.utils.data.dataloader
    graph = torch.cuda.CUDAGraph
    wrappers: list[tuple[Any, str, Callable[[_Function], _Function]]] = [
        (autograd, "_engine_run_backward", _wrap_backward),
        (autograd.graph, "_engine_run_backward", _wrap_backward),
        (loaders.DataLoader, "__iter__", functools.partial(_wrap_fetch, data_set="dataset", gets_batch=False)),
        (loaders._BaseDataLoaderIter, "__next__", functools.partial(_wrap_fetch, data_set="_dataset", gets_batch=True)),
        (torch.amp.GradScaler, "step", _wrap_scaler),
        (torch.enable_grad, "__enter__", _wrap_grad_entry),
        (torch.enable_grad, "__exit__", _wrap_grad_exit),
        (torch.nn.Module, "train", _wrap_train),
        (autograd.profiler.record_function, "__enter__", _wrap_range_entry),
        (autograd.profiler.record_function, "__exit__", _wrap_range_exit),
        (graph, "capture_begin", _wrap_capture_begin),
        (graph, "capture_end", _wrap_capture_end),
        (graph, "replay", _wrap_replay),
    ]
    # If one name is missing, nothing has been replaced.
    replacements = [(holder, name, wrap(getattr(holder, name))) for holder, name, wrap in wrappers]
    for module in __name__, _training_loop.__name__, _training_trace.__name__:
        _compiler.hide_module_from_dynamo(module)
    _installed = True
    for holder, name, replacement in replacements:
        setattr(holder, name, replacement)
    _backward.expect_alike_passes()
    atexit.register(_stop)
    _process_exit.before_exit.append(_stop)
    os.register_at_fork(after_in_child=_after_fork)


def _idle_loop() -> Loop | None:
    """Returns the thread's loop, unless the call at hand is inside another part or is not really being run."""
    if _thread.is_capturing or _current_pass() != _NO_PASS or _compilation() is not None:
        return None
    loop = _thread.loop
    if loop is None:
        loop = Loop()
        _thread.loop = loop
    return loop if loop.part is None else None


def _wrap_fetch(original: _Function, data_set: str, gets_batch: bool) -> _Function:
    """Wraps a method of a loader or its iterator, which has its data set in the attribute of that name."""

    @functools.wraps(original)
    def fetch(self: Any) -> Any:
        loop = None if _is_traced() else _idle_loop()
        if loop is None:
            return original(self)
        got_batch = False
        loop.begin_fetch(id(getattr(self, data_set, None)), begins_epoch=not gets_batch)
        try:
            result = original(self)
            got_batch = gets_batch
            return result
        finally:
            loop.end_fetch(got_batch)

    return fetch


def _wrap_backward(original: _Function) -> _Function:
    @functools.wraps(original)
    def run_backward(*args: Any, **kwargs: Any) -> Any:
        loop = None if _is_traced() else _idle_loop()
        if loop is None:
            return original(*args, **kwargs)
        loop.begin_backward()
        try:
            return original(*args, **kwargs)
        finally:
            updated = _updated_in_backward.copy()
            _updated_in_backward.clear()
            loop.end_backward(updated)
            if _thread.closure_guard is None:
                _end_closure()

    return run_backward


def _wrap_step(original: _Function) -> _Function:
    # An optimizer of the program's may take a function for any other purpose.
    parameters = list(inspect.signature(original).parameters)
    closure_is_first = parameters[1:2] == ["closure"]
    code = getattr(inspect.unwrap(original), "__code__", None)
    enables_grad = code is not None and "enable_grad" in code.co_names

    @functools.wraps(original)
    def step(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if _is_traced():
            return original(self, *args, **kwargs)
        call = functools.partial(original, self, *args, **kwargs)
        closure = args[0] if closure_is_first and args else kwargs.get("closure")
        if callable(closure) and not _thread.has_closure:
            call = functools.partial(_call_with_closure, call, enables_grad)
        return _update(id(self), [id(self)], OPTIMIZER, call)

    step._otelgpu_watched = True  # type: ignore[attr-defined]
    return step


def _wrap_scaler(original: _Function) -> _Function:
    """Wraps GradScaler.step, which ends a step even if it leaves the optimizer out."""

    @functools.wraps(original)
    def step(self: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        if _is_traced():
            return original(self, optimizer, *args, **kwargs)
        return _update(id(optimizer), [], OPTIMIZER, functools.partial(original, self, optimizer, *args, **kwargs))

    return step


def _update(optimizer: int, updated: list[int], part: int, call: Callable[[], Any]) -> Any:
    """Makes a call that stands for an optimizer's update, and in which those in updated are known to update."""
    if _thread.updated is not None:
        _thread.updated += updated
        return call()
    loop = _idle_loop()
    if loop is None:
        if _current_pass() != _NO_PASS:
            _updated_in_backward.update(updated)
        return call()
    loop.begin_update(part, optimizer)
    try:
        _thread.updated = updated
        result = call()
    except BaseException:
        loop.fail_part()
        raise
    finally:
        _thread.updated = None
    loop.end_update(optimizer, (optimizer, *updated), skipped=not updated and optimizer in optimizers)
    return result


def _call_with_closure(call: Callable[[], Any], enables_grad: bool) -> Any:
    """Makes an update whose closure's passes are parts of their own.

    The optimizer gets the program's own closure, so its calls are not seen. Most optimizers make them under
    `enable_grad`. Any other is taken to call the closure first, and to have it back after the backward pass.
    """
    try:
        _thread.has_closure = True
        if not enables_grad:
            _begin_closure()
        return call()
    finally:
        _thread.has_closure = False
        _end_closure()


def _begin_closure() -> None:
    loop = _thread.loop
    if loop and loop.part == OPTIMIZER:
        _thread.is_in_closure = True
        loop.begin_closure()


def _end_closure() -> None:
    if _thread.is_in_closure and _thread.loop:
        _thread.is_in_closure = False
        _thread.closure_guard = None
        _thread.loop.end_closure()


def _wrap_grad_entry(original: _Function) -> _Function:
    @functools.wraps(original)
    def enter(self: Any) -> Any:
        if not _is_traced() and _thread.has_closure and _thread.closure_guard is None:
            _begin_closure()
            if _thread.is_in_closure and _idle_loop():
                _thread.closure_guard = self
        return original(self)

    return enter


def _wrap_grad_exit(original: _Function) -> _Function:
    @functools.wraps(original)
    def leave(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not _is_traced() and _thread.closure_guard is self:
            _end_closure()
        return original(self, *args, **kwargs)

    return leave


def _wrap_train(original: _Function) -> _Function:
    """Wraps Module.train, which `eval` calls too, and which calls itself for each child."""

    @functools.wraps(original)
    def train(self: Any, mode: bool = True) -> Any:
        if _is_traced() or _thread.is_setting_mode or _thread.loop is None:
            return original(self, mode)
        loop = _idle_loop()
        if loop and _thread.updated is None:
            loop.set_mode(id(self), mode is not False)
        try:
            _thread.is_setting_mode = True
            return original(self, mode)
        finally:
            _thread.is_setting_mode = False

    return train


def _wrap_range_entry(original: _Function) -> _Function:
    @functools.wraps(original)
    def enter(self: Any) -> Any:
        result = original(self)
        loop = None if _is_traced() else _thread.loop
        if loop and _is_shown(self.name):
            loop.trace.enter_range(id(self), _library.text(self.name), monotonic_ns())
        return result

    return enter


def _is_shown(name: str) -> bool:
    """Reports whether a range is the program's, is really being run, and does not come through NVTX anyway."""
    if not isinstance(name, str) or name.startswith(_PYTORCH_RANGES):
        return False
    return not _thread.is_capturing and _compilation() is None and _profiler_type() != _NVTX


def _wrap_range_exit(original: _Function) -> _Function:
    @functools.wraps(original)
    def leave(self: Any, exc_type: Any, exc_value: Any, traceback: Any) -> Any:
        loop = None if _is_traced() else _thread.loop
        if loop:
            loop.trace.exit_range(id(self), monotonic_ns())
        return original(self, exc_type, exc_value, traceback)

    return leave


def _wrap_capture_begin(original: _Function) -> _Function:
    """Wraps the start of a CUDA graph's capture. What is captured does not run, and so is no step."""

    @functools.wraps(original)
    def capture_begin(*args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        # Inside an update, torch.compile may capture the optimizer's kernels. That update runs them too.
        if _thread.updated is None:
            _thread.is_capturing = True
            _thread.updated = []
        return result

    return capture_begin


def _wrap_capture_end(original: _Function) -> _Function:
    @functools.wraps(original)
    def capture_end(self: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return original(self, *args, **kwargs)
        finally:
            if _thread.is_capturing:
                _end_capture(self)

    return capture_end


def _end_capture(graph: Any) -> None:
    updated = _thread.updated
    _thread.updated = None
    _thread.is_capturing = False
    _graphs.pop(graph, None)
    if updated:
        _graphs[graph] = updated
        _stop()


def _wrap_replay(original: _Function) -> _Function:
    @functools.wraps(original)
    def replay(self: Any) -> Any:
        updated = None if _is_traced() else _graphs.get(self)
        if not updated:
            return original(self)
        return _update(updated[-1], updated.copy(), GRAPH, functools.partial(original, self))

    return replay


def _stop() -> None:
    """Ends the calling thread's step."""
    if _thread.loop:
        _thread.loop.stop()


def _after_fork() -> None:
    """Leaves the present step to the parent. The child has no reader yet, so nothing of that step is reported."""
    _stop()
    _thread.loop = None
    _thread.updated = None
