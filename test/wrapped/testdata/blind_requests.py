"""What the Python programs of blind.py share. BLIND_DEVICE=cpu tries them without a GPU."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator

from opentelemetry.sdk.trace import TracerProvider

DEVICE = os.environ.get("BLIND_DEVICE", "cuda")
ON_GPU = DEVICE == "cuda"


class Requests:
    """Gives each request a span, and adds up how long the requests took."""

    def __init__(self) -> None:
        self.tracer = TracerProvider().get_tracer("blind")
        self.times: list[tuple[int, int]] = []

    @contextlib.contextmanager
    def timed(self) -> Iterator[None]:
        start = time.monotonic_ns()
        yield
        self.times.append((start, time.monotonic_ns()))

    @contextlib.contextmanager
    def span(self, name: str) -> Iterator[None]:
        with self.tracer.start_as_current_span(name), self.timed():
            yield

    def measured(self) -> dict[str, int]:
        """Returns the sum of the requests' lengths, and the wall time, which is less if they overlapped."""
        starts, ends = zip(*self.times)
        return {"total_ns": sum(ends) - sum(starts), "wall_ns": max(ends) - min(starts)}
