"""Takes the span that it was started under from a thread or a task that receives what may be any request's job."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from ._follow import Inheritance, current_context, current_span, inheritance, sync, task_origin, thread_origin
from ._imports import patch_on_import

# The methods through which a socket receives.
_SOCKET_METHODS = "accept", "recv", "recv_into", "recvfrom", "recvfrom_into", "recvmsg", "recvmsg_into"
# The methods through which a task receives from a socket.
_LOOP_METHODS = "sock_accept", "sock_recv", "sock_recv_into"

# For each socket or stream that a task has sent on, the id of the span under which that was last done.
_askers: WeakKeyDictionary[object, int] = WeakKeyDictionary()


def patch() -> None:
    """Patches each kind of socket once the program has imported it."""
    patch_on_import("socket", "_receivers", "patch_socket")
    patch_on_import("ssl", "_receivers", "patch_ssl")
    patch_on_import("zmq.sugar.socket", "_receivers", "patch_zmq")
    patch_on_import("asyncio.streams", "_receivers", "patch_streams")
    patch_on_import("asyncio.selector_events", "_receivers", "patch_selector_loop")


def patch_socket(module: Any) -> None:
    """Covers plain sockets."""
    for name in _SOCKET_METHODS:
        _call_before(module.socket, name, _socket_receives)


def patch_ssl(module: Any) -> None:
    """Covers TLS sockets, which all receive through one method."""
    _call_before(module.SSLSocket, "read", _socket_receives)


def patch_zmq(module: Any) -> None:
    """Covers the sockets of pyzmq, which all receive through one method."""
    _call_before(module.Socket, "recv", _socket_receives)


def patch_connection(module: Any) -> None:
    """Covers multiprocessing's pipes and queues, which all receive through one method."""
    _call_before(module.Connection, "_recv_bytes", lambda _: _drop_threads_span())


def patch_streams(module: Any) -> None:
    """Covers asyncio's streams. Each way of reading ends with the method that is wrapped."""
    _call_before(module.StreamReader, "_maybe_resume_transport", _task_receives)
    for name in "write", "writelines":
        _call_before(module.StreamWriter, name, lambda writer: _task_sends(getattr(writer, "_reader", None)))


def patch_selector_loop(module: Any) -> None:
    """Covers the sockets of asyncio's own loops."""
    patch_loop_class(module.BaseSelectorEventLoop)


def patch_loop_class(loop_class: Any) -> None:
    """Covers the methods with which a task uses a socket."""

    def wrap(name: str, note: Callable[[object], None]) -> None:
        original = getattr(loop_class, name)

        @functools.wraps(original)
        async def method(self: Any, sock: object, *args: Any, **kwargs: Any) -> Any:
            note(sock)
            return await original(self, sock, *args, **kwargs)

        setattr(loop_class, name, method)

    wrap("sock_sendall", _task_sends)
    for name in _LOOP_METHODS:
        wrap(name, _task_receives)


def _call_before(owner: Any, name: str, note: Callable[[Any], None]) -> None:
    """Wraps a method, so that note is called with the instance first."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        note(self)
        try:
            return original(self, *args, **kwargs)
        finally:
            # A traceback keeps this frame, which must not keep the caller's buffer.
            del self, args, kwargs

    # pickle finds a function through these two.
    method.__module__ = owner.__module__
    method.__qualname__ = f"{owner.__qualname__}.{name}"
    setattr(owner, name, method)


def _socket_receives(_socket: object) -> None:
    """Handles a receive on a thread. A pool's work item keeps its span, since a request has asked for that work."""
    if not thread_origin.start_time:
        return
    caller = sys._getframe(1).f_back
    # An event loop wakes itself through a socket.
    if caller is None or caller.f_code.co_name != "_read_from_self":
        _drop_threads_span()


def _drop_threads_span() -> None:
    """Hides the span that the thread was started under."""
    inherited = inheritance.get()
    if inherited and (inherited.holds_items or (inherited.span is not None and not inherited.lease)):
        return
    if inherited and inherited.lease and not inherited.lease.ended:
        inherited.lease.end()
    if thread_origin.span is not None and thread_origin.span is current_span():
        inheritance.set(Inheritance(None, current_context()))
    sync()


def _task_sends(source: object) -> None:
    """Notes that what comes from a socket or a stream next is an answer for the current span."""
    with suppress(TypeError):
        _askers[source] = id(current_span())


def _task_receives(source: object) -> None:
    """Hides the span that the task was started under, unless the task only gets the answer to its own question."""
    if thread_origin.start_time:
        _drop_threads_span()
    span = task_origin.get()
    if span is None or span is not current_span() or inheritance.get() is not None:
        return
    with suppress(TypeError):
        if _askers.get(source) == id(span):
            return
    inheritance.set(Inheritance(None, current_context()))
    sync()
