"""Lets the library read this Python's frames, so that each launch gets its stack. docs/dev/stacks.md has the design."""

from __future__ import annotations

import atexit
import ctypes
import os
import sys

from . import _layouts, _library

# The library takes this many bytes of folders.
_MAX_FOLDERS = 8 << 10

# It is None until the first try.
_is_started: bool | None = None
_script_folders: list[str] = []


def start(_module: object = None) -> bool:
    """Starts stacks, once, and reports whether there are any. The argument is a module that hints at a GPU's use."""
    global _is_started
    library = _library.load()
    if library is None:
        return False
    if _is_started is None:
        layout = _layouts.find(library)
        _is_started = layout is not None and bool(library.start_stacks(layout))
        if _is_started:
            # Later, the interpreter frees the frames of daemon threads that may still be launching.
            atexit.register(library.stop_stacks)
            _script_folders.extend(_find_script_folders())
        elif not _is_in_subinterpreter():
            version = sys.version.partition(" ")[0] + sys.abiflags
            _library.warn(f"launches have no stacks in Python {version}: that needs CPython 3.9 to 3.14, with the GIL")
    if _is_started:
        _send_folders(library)
    return _is_started


def _is_in_subinterpreter() -> bool:
    """Reports whether this is a further interpreter of the process. The first may well have stacks."""
    if sys.implementation.name != "cpython":
        return False
    get_address = ctypes.PYFUNCTYPE(ctypes.c_void_p)
    own = get_address(("PyInterpreterState_Get", ctypes.pythonapi))
    main = get_address(("PyInterpreterState_Main", ctypes.pythonapi))
    return bool(own() != main())


def _find_script_folders() -> list[str]:
    """Returns the folder of the script by both of its names, or the current one if the program is not a file."""
    script = next(iter(getattr(sys, "argv", ())), "")
    try:
        if not os.path.isfile(script):
            return [os.getcwd()]
        return [os.path.dirname(os.path.abspath(script)), os.path.dirname(os.path.realpath(script))]
    except OSError:
        return []


def _send_folders(library: _library.Library) -> None:
    """Tells the library the folders that modules are imported from, to which the program may have added."""
    text = b""
    for folder in dict.fromkeys(entry for entry in _script_folders + sys.path if isinstance(entry, str)):
        path = _library.text(os.path.normpath(folder)) + b"\0"
        if os.path.isabs(folder) and len(text) + len(path) <= _MAX_FOLDERS:
            text += path
    library.set_folders(text, len(text))
