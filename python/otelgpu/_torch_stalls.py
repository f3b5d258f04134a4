"""Reports where PyTorch holds a thread and can leave a GPU idle: in waiting for a data loader, and in compiling."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic_ns
from typing import Any

from . import _stalls
from ._compiler import can_ask_dynamo, hide_module_from_dynamo

torch: Any = sys.modules["torch"]


def _hide_from_dynamo() -> None:
    hide_module_from_dynamo(__name__)
    hide_module_from_dynamo(_stalls.__name__)


def patch_loader(module: Any) -> None:
    """Wraps the start of an epoch and the fetch of a batch. The argument is the module torch.utils.data.dataloader."""
    if not can_ask_dynamo():
        return
    _hide_from_dynamo()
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
            _stalls.report(_stalls.LOAD_DATA, name, start)

    return fetch


def patch_compiler(module: Any) -> None:
    """Wraps the context in which torch.compile does its work. The argument is the module torch._dynamo.callback.

    Callbacks that are registered there would not do, since torch.compiler.reset removes them.
    """
    _hide_from_dynamo()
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
            _stalls.report(_stalls.GRAPH_BUILD if records_graph else _stalls.COMPILE, b"torch.compile", start)

    handler.install_callbacks = install_callbacks
