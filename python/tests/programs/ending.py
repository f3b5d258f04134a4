"""Processes that end with no exit handlers. Each launches just before, so that the records are still in CUPTI."""

import ctypes
import faulthandler
import multiprocessing
import os
import resource
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

from gpu import launch, span

FORKS = True


def _work(_item: object = None) -> None:
    with span() as request:
        launch(request)


def _exit_code(ending: Callable[[], object], method: str = "fork") -> "int | None":
    child = multiprocessing.get_context(method).Process(target=ending)
    child.start()
    child.join()
    return child.exitcode


def _terminate_self() -> None:
    _work()
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    os.kill(os.getpid(), signal.SIGTERM)
    os._exit(1)


def pools() -> None:
    """A worker may be in the middle of its own exit when the signal comes, so this takes several rounds."""
    for method in ["fork", "spawn", "forkserver"] + ["fork"] * 30:
        with multiprocessing.get_context(method).Pool(2) as pool:
            pool.map(_work, range(10))


def broken_executor() -> None:
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as executor:
        list(executor.map(_work, range(30)))
        assert executor.submit(os._exit, 1).exception()  # The executor terminates the other worker.


def default_action() -> None:
    assert _exit_code(_terminate_self) == -signal.SIGTERM


def _work_without_core_dumps() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _work()


def abort_on_another_thread() -> None:
    def child() -> None:
        _work_without_core_dumps()
        assert signal.getsignal(signal.SIGABRT) is signal.SIG_DFL
        threading.Thread(target=os.abort).start()
        time.sleep(60)

    assert _exit_code(child) == -signal.SIGABRT


def abort_under_a_later_fault_handler() -> None:
    def child() -> None:
        _work_without_core_dumps()
        with open(os.devnull, "w") as nowhere:
            faulthandler.enable(nowhere)
            os.abort()

    assert _exit_code(child) == -signal.SIGABRT


def terminated_while_another_thread_exits() -> None:
    def kill_and_exit() -> None:
        _work()
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(0.05)
        os._exit(0)

    def child() -> None:
        _work()
        threading.Thread(target=kill_and_exit).start()
        time.sleep(60)

    assert _exit_code(child) == -signal.SIGTERM


def own_handler_and_then_the_default() -> None:
    def child() -> None:
        _work()
        caught = []
        previous = signal.signal(signal.SIGTERM, lambda *_: caught.append(True))
        assert previous is signal.SIG_DFL
        signal.raise_signal(signal.SIGTERM)
        assert caught == [True]
        signal.signal(signal.SIGTERM, previous)
        _terminate_self()

    assert _exit_code(child) == -signal.SIGTERM


def ignored_signal_stays_ignored() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    _work()
    signal.raise_signal(signal.SIGTERM)
    _work()


def forked_child_has_the_default() -> None:
    def child() -> None:
        set_handler = ctypes.CDLL(None).signal
        set_handler.restype = ctypes.c_void_p
        assert set_handler(signal.SIGTERM, None) is None
        assert set_handler(signal.SIGABRT, None) is None

    _work()
    assert _exit_code(child) == 0


def exec_and_failed_exec() -> None:
    _work()
    try:
        os.execv("/nowhere", ["nothing"])
    except FileNotFoundError:
        _work()
    assert os.execve in os.supports_fd
    os.execlpe("true", "true", os.environ)


def native_handlers(library: str, function: str) -> None:
    """Ends as a DataLoader's worker does, or goes on under a handler that calls the one before it."""
    if function == "chain":
        _work()
    getattr(ctypes.CDLL(library), function)()
    _work()
    signal.raise_signal(signal.SIGTERM)
    _work()
    sys.exit(4)
