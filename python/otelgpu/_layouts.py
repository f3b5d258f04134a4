"""Says where each CPython keeps what a stack needs, and checks that against the running interpreter.

The offsets are those of 64-bit builds with the GIL, from the interpreter's headers.
"""

from __future__ import annotations

import ctypes
import sys
from collections import namedtuple
from types import CodeType

from . import _library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# This is struct otelgpu_hook_layout. Each field but the first is an offset in bytes, or -1.
Layout = namedtuple(
    "Layout",
    [
        "version",  # the minor version of Python
        "thread_frame",  # in PyThreadState: frame, cframe or current_frame
        "c_frame_frame",  # in _PyCFrame: current_frame
        "frame_previous",  # in a frame: f_back or previous
        "frame_code",  # f_code or f_executable
        "frame_instruction",  # f_lasti, prev_instr or instr_ptr
        "frame_owner",  # owner
        "frame_locals",  # f_localsplus or localsplus
        "code_name",  # in PyCodeObject: co_name or co_qualname
        "code_file",  # co_filename
        "code_first_line",  # co_firstlineno
        "code_line_table",  # co_lnotab or co_linetable
        "code_instructions",  # co_code_adaptive
        "ascii_data",  # the size of PyASCIIObject
        "text_data",  # the size of PyCompactUnicodeObject
    ],
)

LAYOUTS = {
    (3, 9): Layout(9, 24, -1, 24, 32, 104, -1, 360, 112, 104, 40, 120, -1, 48, 72),
    (3, 10): Layout(10, 24, -1, 24, 32, 96, -1, 352, 112, 104, 40, 120, -1, 48, 72),
    (3, 11): Layout(11, 56, 8, 48, 32, 56, -1, 72, 128, 112, 72, 136, 184, 48, 72),
    (3, 12): Layout(12, 56, 0, 8, 0, 56, 70, 72, 128, 112, 68, 136, 192, 40, 56),
    (3, 13): Layout(13, 72, -1, 8, 0, 56, 70, 72, 128, 112, 68, 136, 200, 40, 56),
    (3, 14): Layout(14, 72, -1, 8, 0, 56, 74, 80, 128, 112, 68, 136, 208, 40, 56),
}

# These offsets are the same in all those versions, and inject/src/python_frames.c has them too.
_OBJECT_TYPE = 8
_OBJECT_LENGTH = 16
_BYTES_DATA = 32
_TEXT_STATE = 32
# The bits of a str's state that give its width, and say whether it is compact and whether it is ASCII.
_STATE_MASK = 0b111_1100

# The fields of struct otelgpu_hook_frame.
_FRAME_FIELDS = 3


def find(library: _library.Library) -> Any:
    """Returns the layout of this Python as the library takes it, or None if there is none that fits."""
    layout = LAYOUTS.get(sys.version_info[:2])
    is_usual = sys.implementation.name == "cpython" and "t" not in sys.abiflags and sys.maxsize > 2**32
    if layout is None or not is_usual:
        return None
    packed = (ctypes.c_int32 * len(layout))(*layout)
    fits = _fits_code(layout) and _fits_texts(layout) and _call_from_c(packed, library)
    return packed if fits else None


def _has(holder: object, offset: int, wanted: bytes) -> bool:
    """Reports whether an object has some bytes at an offset. It never reads beyond the object."""
    is_inside = 0 <= offset <= holder.__sizeof__() - len(wanted)
    return is_inside and ctypes.string_at(id(holder) + offset, len(wanted)) == wanted


def _word(number: int, size: int = 8) -> bytes:
    return number.to_bytes(size, sys.byteorder)


def _fits_code(layout: Layout) -> bool:
    # The name of a lambda differs from its qualified name.
    code: Any = (lambda: None).__code__
    name = code.co_qualname if layout.version >= 11 else code.co_name
    table = code.co_linetable if layout.version >= 10 else code.co_lnotab
    return (
        _has(code, _OBJECT_TYPE, _word(id(CodeType)))
        and _has(code, layout.code_name, _word(id(name)))
        and _has(code, layout.code_file, _word(id(code.co_filename)))
        and _has(code, layout.code_first_line, _word(code.co_firstlineno, 4))
        and _has(code, layout.code_line_table, _word(id(table)))
        and _has(table, _OBJECT_LENGTH, _word(len(table)))
        and _has(table, _BYTES_DATA, table)
    )


def _fits_texts(layout: Layout) -> bool:
    samples = (
        ("plain", 0b110_0100, layout.ascii_data, b"plain"),
        ("\u5c64\u5c64", 0b010_1000, layout.text_data, _word(0x5C64, 2) * 2),
    )
    return all(
        _has(text, _OBJECT_LENGTH, _word(len(text)))
        and _has(text, offset, data)
        and ctypes.string_at(id(text) + _TEXT_STATE, 1)[0] & _STATE_MASK == state
        for text, state, offset, data in samples
    )


def _call_from_c(packed: Any, library: _library.Library) -> bool:
    """Tries the frames' layout under a call from C, for which some versions add a frame of their own."""
    return all(map(_fits_frames, [packed], [library]))


def _fits_frames(packed: Any, library: _library.Library) -> bool:
    """Reports whether the library finds this frame and its caller's, each with packed as its first variable."""
    found = (ctypes.c_uint64 * (2 * _FRAME_FIELDS))()
    library.try_layout(packed, found, 2)
    caller = sys._getframe(1)
    own_code, own_variable, _, *of_caller = found
    is_own_right = (own_code, own_variable) == (id(_fits_frames.__code__), id(packed))
    return is_own_right and of_caller == [id(caller.f_code), id(packed), caller.f_lasti]
