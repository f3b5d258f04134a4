"""Loads the injected library and declares its functions, which inject/src/hook.h describes."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_OFF = os.environ.get("OTELGPU_PYTHON", "").lower() in ("false", "f", "0")
# The path of the library. It is empty outside otelgpu, or if the hook is switched off.
PATH = "" if _OFF else os.environ.get("OTELGPU_LIBRARY", "")

# The flag of a span whose trace is sampled.
SAMPLED = 1
# The flag of a span that is only inferred to be the one that a thread works for.
INFERRED = 2


class Library:
    """The functions of hook.h, each named without the prefix otelgpu_hook_."""

    def __init__(self, mode: int) -> None:
        import ctypes
        from types import SimpleNamespace

        # Giving up the GIL for a short call would cost a wait for it afterwards.
        with_gil = ctypes.PyDLL(PATH, mode)
        without_gil = ctypes.CDLL(PATH, mode)
        data = ctypes.c_char_p
        scope = ctypes.c_uint64
        size = ctypes.c_size_t
        time = ctypes.c_int64

        def declare(library: ctypes.CDLL, name: str, result: Any, *arguments: Any) -> Any:
            function = library["otelgpu_hook_" + name]
            function.restype = result
            function.argtypes = arguments
            return function

        if not declare(with_gil, "finds_python", ctypes.c_int)():
            raise OSError("this Python does not export the functions of CPython's C API")
        builtins = declare(with_gil, "builtins", ctypes.py_object, ctypes.py_object, ctypes.c_int)
        # An object has a larger header in a build without the GIL, and in one that traces references.
        is_plain = object.__basicsize__ == 2 * ctypes.sizeof(ctypes.c_void_p)
        # The built-in functions of inject/src/python*.c, which are much quicker to call than those below.
        self.native: Any = SimpleNamespace(**builtins(None, is_plain))
        self.end: Callable[[int], None] = self.native.end
        self.current: Callable[[], int] = declare(with_gil, "current", scope)
        self.batch: Callable[..., int] = declare(with_gil, "batch", scope, data, data, size, data, size)
        self.name_thread: Callable[[bytes], None] = declare(with_gil, "name_thread", None, data)
        self.training_open: Callable[[int, bytes, int, int], int] = declare(
            with_gil, "training_open", scope, ctypes.c_int, data, scope, time
        )
        self.training_close: Callable[[int, int], None] = declare(with_gil, "training_close", None, scope, time)
        self.training_step: Callable[[int, bytes], None] = declare(with_gil, "training_step", None, scope, data)
        self.call: Callable[[int, bytes, int], None] = declare(with_gil, "call", None, ctypes.c_int, data, time)
        self.prepare_collections: Callable[[], int] = declare(with_gil, "prepare_collections", ctypes.c_int)
        self.collection: Callable[..., None] = declare(with_gil, "collection", None, ctypes.py_object, ctypes.py_object)
        failure_arguments = ctypes.c_int, data, ctypes.c_int, ctypes.c_uint64, ctypes.c_uint64, ctypes.c_uint64
        self.failure: Callable[[int, bytes, int, int, int, int], None] = declare(
            with_gil, "failure", None, *failure_arguments
        )
        pointer = ctypes.c_void_p
        python = ctypes.py_object
        self.try_layout: Callable[[Any, Any, int], int] = declare(with_gil, "try_layout", size, pointer, pointer, size)
        self.start_stacks: Callable[[Any], int] = declare(with_gil, "start_stacks", ctypes.c_int, pointer)
        self.stop_stacks: Callable[[], None] = declare(with_gil, "stop_stacks", None)
        self.set_folders: Callable[[bytes, int], None] = declare(with_gil, "set_folders", None, data, size)
        self.watch_modules: Callable[..., int] = declare(with_gil, "watch_modules", ctypes.c_int, *[python] * 3)
        self.forget_module: Callable[[int, object], None] = declare(with_gil, "forget_module", None, pointer, python)
        self.start_autograd: Callable[[Any], None] = declare(with_gil, "start_autograd", None, pointer)
        self.check_autograd: Callable[[int], int] = declare(with_gil, "check_autograd", ctypes.c_int, ctypes.c_uint64)
        self.resource: Callable[[bytes, bytes], None] = declare(with_gil, "resource", None, data, data)
        self.runs_beside_profilers: Callable[[], int] = declare(with_gil, "runs_beside_profilers", ctypes.c_int)
        # These three are slow, and keep the GIL to hold other threads out of CUDA.
        self.lend: Callable[[bool], None] = declare(with_gil, "lend", None, ctypes.c_int)
        self.pause: Callable[[], None] = declare(with_gil, "pause", None)
        self.reclaim: Callable[[], None] = declare(with_gil, "reclaim", None)
        self.exit: Callable[[], None] = declare(without_gil, "exit", None)
        self.flush: Callable[[], None] = declare(without_gil, "flush", None)
        self.watch_termination: Callable[[], None] = declare(with_gil, "watch_termination", None)
        self.warn: Callable[[bytes], None] = declare(without_gil, "warn", None, data)


_library: Library | None = None
_unusable = not PATH
_warned: set[str] = set()


def load() -> Library | None:
    """Returns the library, or None outside otelgpu or if it does not load."""
    global _library, _unusable
    if _library is None and not _unusable:
        try:
            _library = Library(os.RTLD_LOCAL)
        except Exception as error:
            _unusable = True
            message = f"otelgpu: GPU work will not be put under Python's spans: {error}\n"
            try:
                sys.stderr.write(message)
            except Exception:
                pass
    return _library


def load_if_in_use() -> Library | None:
    """Returns the library if anyone has loaded it, which CUDA does without Python."""
    try:
        return _library or Library(os.RTLD_NOLOAD)
    except Exception:
        return None


def text(value: object) -> bytes:
    """Returns value as the contents of a C string."""
    # A subclass could override encode to return an int, which ctypes would take for an address.
    return str.encode(str(value), errors="replace").replace(b"\0", b" ")


def retry(function: Callable[[], object], message: str) -> bool:
    """Calls a function that has just raised, and warns if it raises again.

    If it succeeds, the exception was not its own but that of a signal handler of
    the program's, and the caller must raise it.
    """
    try:
        function()
    except Exception as error:
        warn(message, error)
        return False
    return True


def warn_or_raise(message: str, error: Exception) -> None:
    """Warns of an exception of the hook's own, and raises one that a signal handler of the program's has raised."""
    traceback = error.__traceback__
    while traceback and traceback.tb_next:
        traceback = traceback.tb_next
    if traceback and traceback.tb_frame.f_globals.get("__package__") != __package__:
        raise error
    warn(message, error)


def warn(message: str, error: Exception | None = None) -> None:
    """Logs message, the first time only."""
    if message in _warned:
        return
    _warned.add(message)
    library = load()
    if library:
        library.warn(text(message if error is None else f"{message}: {error!r}"))
