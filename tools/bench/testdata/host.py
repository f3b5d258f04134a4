"""The worker of the benchmarks that need no GPU. It speaks as protocol.go says, over requests.c."""

import asyncio
import contextvars
import ctypes
import json
import os
import queue
import sys
import threading
import time
from concurrent.futures import Future

from opentelemetry import context, trace
from opentelemetry.sdk.trace import TracerProvider, sampling

fake = ctypes.CDLL(os.environ["OTELGPU_CUPTI_PATH"])
fake.fake_request.argtypes = ctypes.c_uint64, ctypes.c_uint64
fake.cuInit(0)
sampled = TracerProvider(sampling.ALWAYS_ON).get_tracer("bench")
unsampled = TracerProvider(sampling.ALWAYS_OFF).get_tracer("bench")


def current(count, tracer=sampled):
    for _ in range(count):
        with tracer.start_as_current_span("request"):
            pass


def bare(count):
    for _ in range(count):
        sampled.start_span("request").end()


def attach(count):
    with_span = trace.set_span_in_context(sampled.start_span("request"))
    for _ in range(count):
        context.detach(context.attach(with_span))


def soak(_):
    with sampled.start_as_current_span("soak"):
        for graph in range(1, 5):
            fake.fake_request(0, graph)


def engine(count, schedules):
    # Only a traced process can import this.
    import vllm_steps

    vllm_steps.run(count, schedules)


def other_engine(count, name):
    import other_steps

    step = getattr(other_steps, name)
    for _ in range(count):
        step()


def hand_over(count, put, get, batch_size=1):
    """Returns the seconds of count puts, each under a span of its own, and of as many takes by one worker."""
    seconds = 0
    for _ in range(count // batch_size):
        futures = [Future() for _ in range(batch_size)]
        spans = [sampled.start_span("request") for _ in futures]
        for span, future in zip(spans, futures):
            with trace.use_span(span):
                start = time.thread_time()
                put(("input", future))
                seconds += time.thread_time() - start
        seconds += worker.run(take_and_answer, get, batch_size)
        for span in spans:
            span.end()
    return seconds


def in_a_loop(count):
    """Returns the seconds of count puts under one span, and then of as many takes by one worker."""
    with sampled.start_as_current_span("request"):
        start = time.thread_time()
        for number in range(count):
            plain_jobs.put(number)
        plain_worker.run(lambda: [plain_jobs.get() for _ in range(count)])
        return time.thread_time() - start


def take_and_answer(get, count):
    start = time.thread_time()
    items = [get() for _ in range(count)]
    seconds = time.thread_time() - start
    for _, future in items:
        future.set_result(None)
    return seconds


worker = contextvars.Context()
plain_worker = contextvars.Context()
plain_jobs = queue.Queue()
jobs = queue.Queue()
simple_jobs = queue.SimpleQueue()
async_jobs = asyncio.Queue()
steps = {
    "plain items in a loop": in_a_loop,
    "queue": lambda count: hand_over(count, jobs.put, jobs.get),
    "simple queue": lambda count: hand_over(count, simple_jobs.put, simple_jobs.get),
    "asyncio queue": lambda count: hand_over(count, async_jobs.put_nowait, async_jobs.get_nowait),
    "queue in batches": lambda count: hand_over(count, jobs.put, jobs.get, batch_size=32),
    "current": current,
    "unsampled": lambda count: current(count, unsampled),
    "bare": bare,
    "attach": attach,
    "soak": soak,
    "worker": lambda count: engine(count, schedules=False),
    "scheduler and worker": lambda count: engine(count, schedules=True),
    "SGLang": lambda count: other_engine(count, "sglang"),
    "transformers": lambda count: other_engine(count, "transformers"),
    "Ray Serve": lambda count: other_engine(count, "ray"),
}
for line in sys.stdin:
    command = json.loads(line)
    start = time.thread_time()
    # A step that times only a part of itself returns the seconds.
    seconds = steps[command["Step"]](command["Requests"]) if command["Do"] == "block" else None
    reply = {
        "Seconds": seconds or time.thread_time() - start,
        "PID": os.getpid(),
        "Threads": [threading.get_native_id()],
    }
    print(json.dumps(reply), flush=True)
