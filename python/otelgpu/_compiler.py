"""Keeps torch.compile from compiling the hook's own functions."""

from __future__ import annotations

import re
import sys
from types import CodeType, FunctionType
from typing import Any

torch: Any = sys.modules["torch"]


def can_ask_dynamo() -> bool:
    """Reports whether PyTorch has torch.compiler.is_dynamo_compiling, which came with 2.3.

    It goes by the version, since torch.compiler is imported after the modules that the hook patches.
    """
    version = getattr(sys.modules.get("torch.version"), "__version__", "")
    return not re.match(r"1\.|2\.[012]\.", version)


def hide_from_dynamo(code: CodeType) -> None:
    """Lets code, and the functions that it defines, run as they are when a compiled function calls them."""
    frames = torch._C._dynamo.eval_frame
    if hasattr(frames, "set_code_exec_strategy"):
        actions = frames._FrameAction
        frames.set_code_exec_strategy(code, frames._FrameExecStrategy(actions.SKIP, actions.DEFAULT))
    else:
        frames.skip_code(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            hide_from_dynamo(inner)


def hide_module_from_dynamo(name: str) -> None:
    """Does the same for each function and method that a module defines."""
    own = [item for item in vars(sys.modules[name]).values() if getattr(item, "__module__", None) == name]
    methods = [method for item in own if isinstance(item, type) for method in vars(item).values()]
    for item in own + methods:
        if isinstance(item, FunctionType):
            hide_from_dynamo(item.__code__)
