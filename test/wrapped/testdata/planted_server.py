"""A server with OpenTelemetry spans and a thread for each tenant. The GPU limits it, unless a fault is planted.

Requests come in pairs from two tenants, the second shortly before the first is answered.
"""

from __future__ import annotations

import gc
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import planted_model as model
import planted_neighbour
import torch
from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider

OPERATION = "POST /caption"
BULK_OPERATION = "POST /index"
TENANTS = "acme", "globex"
BULK_TENANT = "initech"

STAGES = 6
# The host formats a stage's progress while the GPU runs that stage, which takes longer.
PROGRESS_SECONDS = 0.0007
SLOW_TOKENIZER_SECONDS = 0.006
# The second request of a pair comes when this much of the first one's usual time has passed.
SECOND_ARRIVAL = 0.95
# The number of the request that has a bad input, where that is the fault.
BAD_REQUEST = 8

# A server is never freed, because PyTorch aborts if it frees pinned memory after a kernel has faulted.
_servers: list[Server] = []


class Server:
    def __init__(self, fault: str) -> None:
        provider = TracerProvider(resource=Resource.create({"service.name": "captions"}))
        trace.set_tracer_provider(provider)
        self.tracer = provider.get_tracer("captions")
        self.frames = model.make_frames(fault)
        self.reader = model.PromptReader(use_graph=fault != "no_graph")
        self.labels = model.Labels()
        self.stages = [model.make_blocks(fault, 2) for _ in range(STAGES)]
        self.answer = torch.empty(model.WIDTH, dtype=torch.bfloat16, pin_memory=model.ON_GPU)
        self.sessions = [{"history": [number]} for number in range(60_000 if fault == "garbage" else 0)]
        self.cache: list[torch.Tensor] = []
        self.threads = {tenant: ThreadPoolExecutor(1, tenant) for tenant in (*TENANTS, BULK_TENANT)}
        self.failed_traces: dict[int, str] = {}  # by the number of the request
        self.bulk_traces: list[str] = []

    @torch.no_grad()
    def caption(self, fault: str, number: int) -> None:
        if fault == "slow_tokenizer":
            model.work_on_host(SLOW_TOKENIZER_SECONDS)
        if fault == "garbage":
            gc.collect()
        if fault == "recapture" and number % 2 == 0:
            # The cache of graphs holds one shape, and each pair of requests has another.
            self.reader.capture()

        hidden = model.upload(self.frames)
        self.reader.read()
        hidden += self.labels.look_up(is_bad=fault == "bad_index" and number == BAD_REQUEST)
        if fault == "huge_input" and number == BAD_REQUEST:
            model.attend_to_all_pairs(hidden)
        for stage in self.stages:
            if fault == "empty_cache":
                torch.cuda.empty_cache()
            hidden = stage(hidden)
            if fault == "item":
                hidden[0, 0].item()
            model.work_on_host(PROGRESS_SECONDS)
        if fault == "leak":
            self.cache.append(hidden[: model.ROWS // 4].clone())
        self.answer.copy_(hidden[0], non_blocking=True)
        model.wait_for_device()

    @torch.no_grad()
    def index(self) -> None:
        """Serves the bulk tenant, whose request queues 25 ms of work at once."""
        with self.tracer.start_as_current_span(BULK_OPERATION, kind=trace.SpanKind.SERVER) as span:
            span.set_attribute("tenant", BULK_TENANT)
            self.bulk_traces.append(trace_id_of(span))
            hidden = model.upload(self.frames)
            for stage in self.stages * 3:
                hidden = stage(hidden)
            model.wait_for_device()

    def serve(self, tenant: str, fault: str, number: int) -> int:
        """Answers one request, and returns how many nanoseconds that took."""
        start = time.perf_counter_ns()
        attributes = {"tenant": tenant}
        with self.tracer.start_as_current_span(OPERATION, kind=trace.SpanKind.SERVER, attributes=attributes) as span:
            try:
                self.caption(fault, number)
            except (RuntimeError, IndexError) as error:
                print(f"request {number} failed: {error}", flush=True)
                self.failed_traces[number] = trace_id_of(span)
        return time.perf_counter_ns() - start

    def warm_up(self, tenants: tuple[str, ...]) -> None:
        """Runs the model on the tenants' threads, since each thread has its own cuBLAS handle."""
        for tenant in tenants:
            self.threads[tenant].submit(self.caption, "healthy", 0).result()

    def serve_pairs(self, order: dict[str, Any]) -> list[int]:
        first_tenant, second_tenant = TENANTS
        times: list[int] = []
        for number in range(0, order["count"], 2):
            if number == order["count"] // 4:
                planted_neighbour.invite(order)
            first = self.threads[first_tenant].submit(self.serve, first_tenant, order["fault"], number)
            if times:
                time.sleep(SECOND_ARRIVAL * times[-2] / 1e9)
            else:
                first.result()
            second = self.threads[second_tenant].submit(self.serve, second_tenant, order["fault"], number + 1)
            times += [first.result(), second.result()]
        return times

    def serve_beside_bulk(self, count: int) -> list[int]:
        """Lets a bulk request come just before every second request."""
        times = []
        for number in range(count):
            tenant = TENANTS[number % 2]
            if number % 2 == 1:
                self.threads[BULK_TENANT].submit(self.index)
                time.sleep(0.004)
            times.append(self.threads[tenant].submit(self.serve, tenant, "healthy", number).result())
        return times


def trace_id_of(span: trace.Span) -> str:
    return trace.format_trace_id(span.get_span_context().trace_id)


def run(order: dict[str, Any]) -> dict[str, Any]:
    start = time.perf_counter_ns()
    server = Server(order["fault"])
    _servers.append(server)
    planted_neighbour.await_readiness(order)
    has_bulk = order["fault"] == "bulk_tenant"
    server.warm_up((*TENANTS, BULK_TENANT) if has_bulk else TENANTS)
    warm_up_ns = time.perf_counter_ns() - start

    times = server.serve_beside_bulk(order["count"]) if has_bulk else server.serve_pairs(order)
    for thread in server.threads.values():
        thread.shutdown()
    return {
        "operation": OPERATION,
        "total_ns": sum(times),
        "each_ns": times,
        "warm_up_ns": warm_up_ns,
        "failed_traces": [server.failed_traces[number] for number in sorted(server.failed_traces)],
        "bulk_traces": server.bulk_traces,
    }
