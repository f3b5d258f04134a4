"""Opens the scopes that make a training step a trace: the step, its parts, and the ranges of `record_function`."""

from __future__ import annotations

import struct
from typing import cast

from . import _library

library = cast(_library.Library, _library.load())

# The values of enum otelgpu_training_role.
_STEP = 0
_PART = 1
_SPAN = 2

# The flags of a struct otelgpu_hook_training_step.
_SKIPPED = 1
_MISTAKEN = 2

# The most ranges that are open at once. Further ones are not shown.
_MAX_RANGES = 64
# The most names of ranges that are remembered to enclose a part.
_MAX_ENCLOSING = 1024

_pack_step = struct.Struct("=QQq5q").pack
_MISTAKE = _pack_step(0, _MISTAKEN, 0, 0, 0, 0, 0, 0)

# The ranks of a job match their steps by number, and each loop counts from one. So only the process's first loop to
# open a step gives its numbers. This is a dict so that a thread can claim that place in one operation.
_first_loop: dict[str, object] = {}


class _Range:
    """An open range of `record_function`."""

    def __init__(self, owner: int, name: bytes, start: int) -> None:
        self.owner = owner
        self.name = name
        # Ranges such as "batch 7" and "batch 8" are alike.
        self.sort = name.translate(None, b"0123456789")
        self.start = start
        self.scope = 0
        # Whether a part has begun inside it.
        self.encloses = False


class StepTrace:
    """The open scopes of one thread's training loop. While no step is open, it opens no others.

    A part always lies directly under its step. So a range around a part holds no work, and is only a span beside it.
    All times are those of time.monotonic_ns, and may be in the past.
    """

    def __init__(self) -> None:
        self._identity = object()
        self._step = 0
        self._step_start = 0
        self._part = 0
        self._ranges: list[_Range] = []
        # The sorts of range that have been seen to enclose a part.
        self._enclosing: set[bytes] = set()

    def is_annotated(self) -> bool:
        """Reports whether the thread is inside a span, a batch or an NVTX range of the program's."""
        scope = library.current()
        if scope in (0, self._step, self._part):
            return False
        return all(scope != opened.scope for opened in self._ranges)

    def open_step(self, number: int, start: int) -> None:
        """Opens the scope of what is expected to be the step with this number."""
        is_first_loop = _first_loop.setdefault("identity", self._identity) is self._identity
        name = b"step %d" % number if is_first_loop else b"step"
        self._step = library.training_open(_STEP, name, 0, start)
        self._step_start = start

    def close_step(self, number: int, duration: int, parts: list[int], skipped: bool, end: int) -> None:
        """Reports a step, whether or not it has a scope, and ends that."""
        library.training_step(self._step, _pack_step(number, _SKIPPED if skipped else 0, duration, *parts))
        self._close_all(end)

    def withdraw_step(self, end: int) -> None:
        """Ends the open step's scope, and says that it was no step."""
        if self._step:
            library.training_step(self._step, _MISTAKE)
            self._close_all(end)

    def open_part(self, name: bytes, start: int) -> None:
        if self._step:
            self._part = library.training_open(_PART, name, self._step, start)

    def close_part(self, end: int) -> None:
        if self._part:
            library.training_close(self._part, end)
            self._part = 0

    def withdraw_part(self, end: int) -> None:
        """Ends the open part's scope, and says that it was not what its name says."""
        if self._part:
            library.training_step(self._part, _MISTAKE)
            self.close_part(end)

    def add_past(self, name: bytes, start: int, end: int) -> None:
        """Gives the step a span for something that is already over."""
        if self._step:
            scope = library.training_open(_SPAN, name, self._step, max(start, self._step_start))
            library.training_close(scope, end)

    def enter_range(self, owner: int, name: bytes, now: int) -> None:
        if len(self._ranges) == _MAX_RANGES:
            return
        opened = _Range(owner, name, now)
        self._ranges.append(opened)
        # A range that will enclose a part waits for it, since that part may begin the next step.
        if self._step and opened.sort not in self._enclosing:
            opened.scope = library.training_open(_PART, name, library.current(), now)

    def exit_range(self, owner: int, now: int) -> None:
        for opened in reversed(self._ranges):
            if opened.owner == owner:
                self._ranges.remove(opened)
                if opened.scope:
                    library.training_close(opened.scope, now)
                elif not opened.encloses:
                    self.add_past(opened.name, opened.start, now)
                return

    def enclose(self, now: int) -> None:
        """Notes that a part begins inside the open ranges."""
        for opened in self._ranges:
            if opened.encloses:
                continue
            opened.encloses = True
            if len(self._enclosing) < _MAX_ENCLOSING:
                self._enclosing.add(opened.sort)
            if opened.scope:
                library.training_close(opened.scope, now)
                opened.start = now
            if self._step:
                start = max(opened.start, self._step_start)
                opened.scope = library.training_open(_SPAN, opened.name, self._step, start)

    def _close_all(self, end: int) -> None:
        for opened in self._ranges:
            if opened.scope:
                library.training_close(opened.scope, end)
                opened.scope = 0
                opened.start = end
        self.close_part(end)
        if self._step:
            library.training_close(self._step, end)
            self._step = 0
