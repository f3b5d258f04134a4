"""Lets an engine adapter keep the engine's queues and threads from being followed a second time.

Neither function raises, keeps its argument alive, or needs OpenTelemetry.
"""

from __future__ import annotations

import threading
from contextlib import suppress

from ._follow import native
from ._lines import line_of

# The attribute that marks a thread.
MARK = "_otelgpu_unfollowed"


def ignore_queue(queue: object) -> None:
    """Makes the items of a queue of `queue` or `asyncio` belong to no request. Call it before the first put."""
    with suppress(TypeError):
        line_of(queue).ignored = True


def ignore_thread(thread: threading.Thread | None = None) -> None:
    """Keeps a thread, by default the calling one, from working for the items that it takes from any queue.

    If the thread is yet to start, it does not inherit its starter's span either.
    """
    # The library looks for marks only from now on.
    native.bind({"threads": getattr(threading, "_active", {}), "thread_mark": MARK})
    with suppress(AttributeError, TypeError):
        # Asking a thread for a mark that it lacks would be slow.
        setattr(threading.Thread, MARK, False)
        setattr(thread or threading.current_thread(), MARK, True)
