"""Answers the harness's commands, one JSON line each; protocol.go describes them.

Every arm runs this same program, with a span around each request.
"""

from __future__ import annotations

import ctypes
import gc
import json
import os
import sys
import threading
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any, Callable

import untuned
from opentelemetry.sdk.trace import TracerProvider, sampling

Message = dict[str, Any]
Step = Callable[[], None]

# Of each hundred requests, the one that is sampled. It finds a full queue before it.
SAMPLED = 80
# The frames that the workload deep adds to the worker's own.
DEPTH = 60

if os.environ.get("BENCH_TORCH"):
    import models  # before CUDA starts, so that every tracer finds PyTorch's CUPTI


def call(function: Any, *arguments: object) -> None:
    code = function(*arguments)
    if code:
        raise RuntimeError(f"{function.__name__} gave {code}")


def descend(step: Step, depth: int) -> None:
    """Runs a step under at least this many frames."""
    if depth > 1:
        descend(step, depth - 1)
    else:
        step()


class Queue:
    """A server's threads: many hold a request open, and one runs the model for each in turn."""

    def __init__(self, in_flight: int) -> None:
        self.handlers = ThreadPoolExecutor(in_flight)
        self._engine = ThreadPoolExecutor(1)
        self.thread = self._engine.submit(threading.get_native_id).result()
        # The pool starts a thread only when all others are busy, so the barrier makes it start them all.
        barrier = threading.Barrier(in_flight)
        list(self.handlers.map(lambda _: barrier.wait(), range(in_flight)))

    def run(self, step: Step) -> None:
        self._engine.submit(step).result()


class Watcher:
    """A thread that does a short step again and again, and so notices when the process is held."""

    def __init__(self, step: Step) -> None:
        self.longest = 0.0  # seconds
        self._stopping = threading.Event()
        self._done = ThreadPoolExecutor(1).submit(self._watch, step)

    def _watch(self, step: Step) -> None:
        while not self._stopping.wait(0.0002):
            start = time.perf_counter()
            step()
            self.longest = max(self.longest, time.perf_counter() - start)

    def stop(self) -> None:
        """Raises the step's error, if it had one."""
        self._stopping.set()
        self._done.result()


class Worker:
    """Each public method is a command, and returns its reply."""

    def __init__(self) -> None:
        self._tracer = os.environ["BENCH_TRACER"]
        self._kernels = ctypes.CDLL(os.environ["BENCH_KERNELS"])
        call(self._kernels.bench_open)
        self._floor = ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"]) if self._tracer == "floor" else None
        self._sampled = TracerProvider(sampling.ALWAYS_ON).get_tracer("bench")
        self._unsampled = TracerProvider(sampling.ALWAYS_OFF).get_tracer("bench")
        self._queue: Queue | None = None
        self._watcher: Watcher | None = None
        self._traced = 0

    @cached_property
    def _model(self) -> models.Model:
        return models.Model()

    def _step(self, command: Message) -> Step:
        if command["Step"] in untuned.WORKLOADS:
            return untuned.step(command["Step"])
        if command["Step"] == "deep":
            return partial(descend, partial(call, self._kernels.bench_tiny), DEPTH)
        if not command["Torch"]:
            return partial(call, self._kernels["bench_" + command["Step"]])
        step: Step = getattr(self._model, command["Step"])
        if command["InFlight"] <= 1:
            return step
        self._queue = self._queue or Queue(command["InFlight"])
        return partial(self._queue.run, step)

    def _request(self, name: str, step: Step, sampled: bool) -> None:
        if sampled:
            self._traced += 1
        tracer = self._sampled if sampled else self._unsampled
        with tracer.start_as_current_span(name):
            if self._floor:
                call(self._floor.floor_push, ctypes.c_uint64(self._traced))
            step()
            if self._floor:
                call(self._floor.floor_pop)

    def _requests(self, command: Message, count: int) -> None:
        request = partial(self._request, command["Name"], self._step(command))
        choices = [not command["Sampled"] or i % 100 == SAMPLED for i in range(count)]
        if self._queue and command["InFlight"] > 1:
            list(self._queue.handlers.map(request, choices))
        else:
            list(map(request, choices))

    def prepare(self, command: Message) -> Message:
        step = self._step(command)
        self._request("warm-up", step, not command["Sampled"])
        if command["Region"]:
            call(self._kernels.bench_region, 1)
        self.begin(command)
        self._request("warm-up", step, True)
        self.end(command)
        if command["Region"]:
            call(self._kernels.bench_region, 0)
        gc.freeze()  # or a full collection of PyTorch's objects would fall in some block
        threads = [os.getpid()]
        if self._queue:
            threads.append(self._queue.thread)
        return {"PID": os.getpid(), "Threads": threads}

    def begin(self, _: Message) -> Message:
        self._traced = 0
        if self._floor:
            self._floor.floor_take()
        if self._tracer == "profiler":
            self._profiler = models.Profiler(stacks="BENCH_STACKS" in os.environ)
        return {}

    def block(self, command: Message) -> Message:
        self._requests(command, command["Lead"])
        start = time.perf_counter()
        self._requests(command, command["Requests"])
        return {"Seconds": time.perf_counter() - start}

    def end(self, _: Message) -> Message:
        records = self._floor.floor_take() if self._floor else 0
        if self._tracer == "profiler":
            records = self._profiler.stop()
        return {"Traced": self._traced, "Records": records}

    def memory(self, _: Message) -> Message:
        used = ctypes.c_uint64()
        call(self._kernels.bench_device_memory, ctypes.byref(used))
        return {"DeviceBytes": used.value}

    def watch(self, _: Message) -> Message:
        watcher = self._watcher
        self._watcher = None if watcher else Watcher(partial(call, self._kernels.bench_ping))
        if watcher:
            watcher.stop()
        return {}

    def pause(self, _: Message) -> Message:
        assert self._watcher
        longest = self._watcher.longest
        self._watcher.longest = 0.0
        return {"Seconds": longest}

    def profile(self, command: Message) -> Message:
        call(self._kernels.bench_profile_start)
        try:
            reply = self.block({**command, "Lead": 0})
        finally:
            count = self._kernels.bench_profile_stop()
        self._kernels.bench_profile_place.restype = ctypes.c_char_p
        return {**reply, "Places": Counter(self._kernels.bench_profile_place(i).decode() for i in range(count))}


def main() -> None:
    worker = Worker()
    for line in sys.stdin:
        command = json.loads(line)
        try:
            reply = getattr(worker, command["Do"])(command)
        except Exception:
            reply = {"Error": traceback.format_exc()}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
