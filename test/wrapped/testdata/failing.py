"""Serves requests that fail on the GPU, in the case that the argument names. Request n has the trace id n.

The last request's exception is not caught, so the process dies of it.
"""

import itertools
import sys
from collections.abc import Callable

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

TOO_MUCH = 2**40


class CountingIds(RandomIdGenerator):
    numbers = itertools.count(1)

    def generate_trace_id(self) -> int:
        return next(self.numbers)


request = TracerProvider(id_generator=CountingIds()).get_tracer("failing").start_as_current_span


def serve(work: Callable[[], object]) -> None:
    try:
        with request("request"):
            work()
    except RuntimeError as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr)


def die_of(work: Callable[[], object]) -> None:
    with request("request"):
        work()


def memory() -> None:
    import torch

    def allocate(size: float) -> object:
        return torch.empty(int(size), dtype=torch.uint8, device="cuda")

    def retry() -> None:
        # The first block stays in the cache, and is too small for the second.
        free, _ = torch.cuda.mem_get_info()
        with torch.cuda.stream(torch.cuda.Stream()):
            allocate(0.6 * free)
        allocate(0.7 * free)
        torch.cuda.empty_cache()
        print("retries:", torch.cuda.memory_stats()["num_alloc_retries"], file=sys.stderr)

    def exceed_the_fraction() -> None:
        torch.cuda.set_per_process_memory_fraction(0.01)
        allocate(2**32)

    serve(lambda: torch.ones(8, device="cuda").sum().item())
    serve(lambda: allocate(2 * torch.cuda.mem_get_info()[1]))
    serve(retry)
    die_of(exceed_the_fraction)


def fault() -> None:
    import torch

    values = torch.ones(8, device="cuda")
    outside = torch.tensor([99], device="cuda")
    serve(lambda: values.sum().item())
    serve(lambda: values[outside].sum().item())
    die_of(lambda: values.sum().item())


def jax() -> None:
    from jax import numpy

    serve(lambda: numpy.ones(8).sum().item())
    die_of(lambda: numpy.ones(TOO_MUCH, numpy.uint8).block_until_ready())


{"memory": memory, "fault": fault, "jax": jax}[sys.argv[1]]()
