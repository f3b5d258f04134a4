"""Gives stacks the path of the nn.Module that is running, and ties a backward pass to its forward pass.

No hook is added to any module, and no Python object is replaced, so torch.compile sees no difference. The library
finds the running modules in the thread's frames. It asks for their name once, from inside a built-in function that
PyTorch calls at the start of each module.
"""

from __future__ import annotations

import _thread
import ctypes
import functools
import os
import sys
import weakref
from types import BuiltinFunctionType
from typing import Any, cast

from . import _backward, _library, _stacks
from ._compiler import hide_module_from_dynamo

library = cast(_library.Library, _library.load())
torch: Any = sys.modules["torch"]

# The most modules that are searched for one step of a path.
_MAX_SEARCH = 4096
# The same, for a module that its caller has most likely just made.
_SHORT_SEARCH = 16
# The most modules that are remembered.
_MAX_KNOWN = 1 << 16
# torch.compile keeps the module that it has wrapped under this name.
_COMPILED = "_orig_mod"

# The fields of struct otelgpu_hook_autograd.
_AUTOGRAD_SYMBOLS = (
    "_ZN2at14RecordFunction15currentThreadIdEv",
    "_ZN2at15sequence_number4peekEv",
    "_ZN5torch8autograd16get_current_nodeEv",
)
# The seconds that the program's first backward pass may wait for the check of autograd.
_CHECK_LIMIT = 10
_NO_BACKWARD = "kernels of the backward pass will lack their layer, since this PyTorch's autograd cannot be read"

# For the address of each module that has been called: a weak reference, the path that it last had in a model, and the
# very list that was then its caller's path.
_known: dict[int, tuple[weakref.ref[Any], list[str], list[str] | None]] = {}
# The first module that no caller held, by its caller's class and its own path.
_unheld: dict[tuple[str, ...], weakref.ref[Any]] = {}


def patch(_torch: object) -> None:
    """Begins to watch the calls of modules and the nodes of autograd."""
    if not _stacks.start():
        return
    # A layer may be named inside a compiled function.
    hide_module_from_dynamo(__name__)
    hide_module_from_dynamo(_library.__name__)
    if not _watch_modules():
        _library.warn("stacks will lack their layer, since this PyTorch calls its modules in an unknown way")
    try:
        symbols = ctypes.CDLL(torch._C.__file__, os.RTLD_NOLOAD)
        functions = [ctypes.cast(symbols[name], ctypes.c_void_p) for name in _AUTOGRAD_SYMBOLS]
    except (OSError, AttributeError) as error:
        _library.warn(_NO_BACKWARD, error)
        return
    library.start_autograd((ctypes.c_void_p * len(functions))(*functions))
    _backward.before_first_pass.append(_check_autograd)


def _watch_modules() -> bool:
    module = torch.nn.Module
    call = module.__call__.__code__
    builtin = torch._C._get_tracing_state
    has_module_first = call.co_varnames[:1] == ("self",) and "self" not in call.co_cellvars
    reaches_builtin = "_get_tracing_state" in module._call_impl.__code__.co_names
    is_known = has_module_first and reaches_builtin and type(builtin) is BuiltinFunctionType
    return is_known and bool(library.watch_modules(call, builtin, _name))


def _name(*modules: Any) -> bytes:
    """Returns the name of the innermost of some modules that call each other, which come outermost first."""
    try:
        return _library.text(".".join(_find_paths(modules)[-1]) or _class_name(modules[-1]))
    except RecursionError:
        return b""
    except Exception as error:
        _library.warn_or_raise("some stacks will lack their layer", error)
        return b""


def _find_paths(modules: tuple[Any, ...]) -> list[list[str]]:
    """Returns the path of each module, and has the library told when one of them is freed."""
    if len(_known) >= _MAX_KNOWN:
        for address in _known.copy():
            library.forget_module(address, None)
        _known.clear()
    paths: list[list[str]] = []
    for depth, module in enumerate(modules):
        reference, path, found_under = _known.get(id(module), (None, [], None))
        if reference is None or reference() is not module:
            # The callback is not written in Python, where a signal's handler could run and lose its exception.
            reference = weakref.ref(module, functools.partial(library.forget_module, id(module)))
            path = []
            found_under = None
        # A part of a model keeps its path when it is called by itself, as under activation checkpointing.
        if depth and found_under is not paths[-1]:
            path = _path_under(modules[:depth], paths, module)
            found_under = paths[-1]
        _known[id(module)] = reference, path, found_under
        paths.append(path)
    return paths


def _path_under(callers: tuple[Any, ...], paths: list[list[str]], module: Any) -> list[str]:
    """Returns a module's path through the nearest of its callers that holds it. One that none holds goes by class."""
    by_class = [*paths[-1], _class_name(module)]
    place = (_class_name(callers[-1]), *by_class)
    # Code such as nn.ReLU()(x) makes a module at each call, and a search of the whole model takes milliseconds.
    earlier = _unheld.get(place)
    is_made_for_call = earlier is not None and earlier() is None
    limit = _SHORT_SEARCH if is_made_for_call else _MAX_SEARCH
    for caller, path in zip(reversed(callers), reversed(paths)):
        steps = _search(caller, module, limit)
        if steps is not None:
            return path + [step for step in steps if step != _COMPILED]
    if len(_unheld) >= _MAX_KNOWN:
        _unheld.clear()
    _unheld.setdefault(place, weakref.ref(module))
    return by_class


def _search(holder: Any, wanted: Any, limit: int) -> tuple[str, ...] | None:
    """Returns the shortest path from a module to one that it holds, or None. It looks into limit modules at most."""
    if holder is wanted:
        return ()
    queue: list[tuple[Any, tuple[str, ...]]] = [(holder, ())]
    for module, steps in queue:
        children = _children(module)
        for name, child in children:
            if child is wanted and _is_named_module(name, child):
                return (*steps, name)
        room = limit - len(queue)
        queue.extend((child, (*steps, name)) for name, child in children[:room] if _is_named_module(name, child))
    return None


def _children(module: Any) -> list[tuple[Any, Any]]:
    """Returns the names and modules that a module holds, unchecked, without running any of the program's code."""
    children = object.__getattribute__(module, "__dict__").get("_modules")
    return list(dict.items(children)) if isinstance(children, dict) else []


def _is_named_module(name: object, child: object) -> bool:
    return type(name) is str and issubclass(type(child), torch.nn.Module)


def _class_name(module: Any) -> str:
    for name, child in _children(module):
        if _is_named_module(name, child) and name == _COMPILED:
            return type(child).__name__
    return type(module).__name__


def _check_autograd() -> None:
    """Runs a tiny backward pass in which the library checks what it assumes of autograd's nodes.

    The pass has a thread of its own, to which none of the program's modes, profilers and sequence numbers apply.
    """
    # Compiled autograd applies to all threads, and would compile the pass.
    compiled = sys.modules.get("torch._dynamo.compiled_autograd")
    if getattr(compiled, "compiled_autograd_enabled", False):
        _backward.before_first_pass.append(_check_autograd)
        return
    done = _thread.allocate_lock()
    done.acquire()
    try:
        _thread.start_new_thread(_run_check, (done,))
    except RuntimeError as error:
        _library.warn(_NO_BACKWARD, error)
        return
    done.acquire(timeout=_CHECK_LIMIT)


def _run_check(done: _thread.LockType) -> None:
    results = []
    try:
        value = torch.ones(1, device="cpu", dtype=torch.float32, requires_grad=True)
        # These make the last node's sequence number differ from its other small numbers.
        for _ in range(5):
            value.neg()
        result = value.neg()
        sequence = result.grad_fn._sequence_nr()
        result.grad_fn.register_prehook(lambda _: results.append(library.check_autograd(sequence)))
        # This is the engine itself, without the wrappers that would take the pass for one of the program's.
        torch._C._ImperativeEngine().run_backward((result,), (value.detach(),), False, False, (), True, True)
        if results != [True]:
            _library.warn(_NO_BACKWARD)
    except Exception as error:
        _library.warn(_NO_BACKWARD, error)
    finally:
        done.release()
