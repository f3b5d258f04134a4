"""Reports where PyTorch holds a thread and can leave a GPU idle: in waiting for a data loader, and in compiling."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic_ns
from typing import Any

from . import _library
from ._compiler import can_ask_dynamo, hide_module_from_dynamo

torch: Any = sys.modules["torch"]

# The values of activity.CallKind.
_GRAPH_BUILD = 6
_COMPILE = 7
_LOAD_DATA = 9

# A batch that was ready takes less than this many nanoseconds to fetch.
_SHORTEST_STALL = 100_000


def patch_loader(module: Any) -> None:
    """Wraps the start of an epoch and the fetch of a batch. The argument is the module torch.utils.data.dataloader."""
    if not can_ask_dynamo():
        return
    hide_module_from_dynamo(__name__)
    loader = module.DataLoader
    iterator = module._BaseDataLoaderIter
    loader.__iter__ = _wrap_fetch(loader.__iter__, b"DataLoader.__iter__")
    iterator.__next__ = _wrap_fetch(iterator.__next__, b"DataLoader.__next__")


def _wrap_fetch(original: Callable[[Any], Any], name: bytes) -> Callable[[Any], Any]:
    @functools.wraps(original)
    def fetch(self: Any) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return original(self)
        start = monotonic_ns()
        try:
            return original(self)
        finally:
            _report(_LOAD_DATA, name, start)

    return fetch


def patch_compiler(module: Any) -> None:
    """Wraps the context in which torch.compile does its work. The argument is the module torch._dynamo.callback.

    Callbacks that are registered there would not do, since torch.compiler.reset removes them.
    """
    handler = module.CompilationCallbackHandler
    original = getattr(handler, "install_callbacks", None)
    if original is None:
        # An older PyTorch has no such context. Its compilations show as gaps without a cause.
        return

    @contextmanager
    @functools.wraps(original)
    def install_callbacks(self: Any, *args: Any, **kwargs: Any) -> Iterator[Any]:
        records_graph = bool(args) and getattr(args[0], "name", "") == "CUDAGRAPH_RECORDING"
        start = monotonic_ns()
        try:
            with original(self, *args, **kwargs) as entered:
                yield entered
        finally:
            _report(_GRAPH_BUILD if records_graph else _COMPILE, b"torch.compile", start)

    hide_module_from_dynamo(__name__)
    handler.install_callbacks = install_callbacks


def _report(kind: int, name: bytes, start: int) -> None:
    """Reports a call that has just ended, unless it was short."""
    library = _library.load()
    if library and monotonic_ns() - start >= _SHORTEST_STALL:
        library.call(kind, name, start)
