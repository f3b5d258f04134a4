"""Waits for the program's first optimizer. Until then it is no trainer, and nothing else of PyTorch's is wrapped."""

from __future__ import annotations

import functools
from typing import Any

from . import _library
from ._compiler import can_ask_dynamo, hide_module_from_dynamo


def patch(module: Any) -> None:
    """Wraps the method that each new or unpickled optimizer calls. The argument is the module torch.optim.optimizer."""
    if not can_ask_dynamo():
        return
    original = module.Optimizer._patch_step_function
    has_failed = False

    @functools.wraps(original)
    def patch_step_function(self: Any) -> None:
        nonlocal has_failed
        original(self)
        if has_failed or module.torch.compiler.is_dynamo_compiling():
            return
        try:
            _watch(self)
        except Exception:
            if _library.retry(functools.partial(_watch, self), "the Python hook cannot find training steps"):
                raise
            has_failed = True

    module.Optimizer._patch_step_function = patch_step_function
    hide_module_from_dynamo(__name__)


def _watch(optimizer: Any) -> None:
    from . import _training

    _training.watch(optimizer)
