"""The PyTorch programs of blind.py. Each warms up outside any span, and has one fault unless it is cured."""

from __future__ import annotations

import asyncio
import queue
import threading
import time
import zlib
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
import torch._dynamo  # An optimizer imports it, which takes seconds.
from blind_requests import DEVICE, ON_GPU, Requests
from opentelemetry import trace
from torch import nn

WIDTH = 4096 if ON_GPU else 64
HALF = {"device": DEVICE, "dtype": torch.bfloat16 if ON_GPU else torch.float32}
gpu = torch.get_device_module(DEVICE)


class Model:
    """Stands for a network. On an H100, a layer takes about 0.2 ms for 4,096 rows."""

    def __init__(self) -> None:
        self.weights = torch.randn(WIDTH, WIDTH, **HALF) / WIDTH**0.5
        self.inputs = torch.randn(WIDTH, WIDTH, **HALF)
        gpu.synchronize()

    def __call__(self, layers: int, rows: torch.Tensor | None = None) -> torch.Tensor:
        rows = self.inputs if rows is None else rows
        for _ in range(layers):
            rows = torch.tanh(rows @ self.weights)
        return rows.mean()


def feature_store(requests: Requests, cured: bool, count: int) -> dict[str, Any]:
    """An asyncio server with four requests in flight, whose slow client of a database blocks the event loop.

    The model is small. With a large one, the cured requests would wait for the GPU in place of the loop.
    """
    model = Model()
    streams = [gpu.Stream() for _ in range(4)]
    traces = []

    def infer(stream: Any) -> float:
        with gpu.stream(stream):
            return model(3).item()

    async def client(stream: Any) -> None:
        for _ in range(count // len(streams)):
            with requests.span("GET /recommend"):
                traces.append(f"{trace.get_current_span().get_span_context().trace_id:032x}")
                if cured:
                    await asyncio.sleep(0.01)
                else:
                    time.sleep(0.01)
                await asyncio.to_thread(infer, stream)

    async def serve() -> None:
        await asyncio.gather(*(asyncio.to_thread(infer, stream) for stream in streams))
        await asyncio.gather(*(client(stream) for stream in streams))

    asyncio.run(serve())
    return {"operation": "GET /recommend", "bulk_traces": traces}


def video_pool(requests: Requests, cured: bool, count: int) -> None:
    """Three threads with a stream each, which upload decoded frames from memory that is not pinned."""
    model = Model()
    warm = threading.Barrier(3, timeout=10)

    def serve() -> None:
        frames = torch.ones(3, WIDTH, WIDTH, dtype=torch.uint8, pin_memory=cured and ON_GPU)

        def classify() -> float:
            pixels = frames.to(DEVICE, non_blocking=True)
            return model(6, pixels[0].to(HALF["dtype"])).item()

        with gpu.stream(gpu.Stream()):
            classify()
            warm.wait()
            for _ in range(count // 3):
                with requests.span("POST /classify"):
                    classify()

    with ThreadPoolExecutor(3) as pool:
        for served in [pool.submit(serve) for _ in range(3)]:
            served.result()


def script(requests: Requests, cured: bool, count: int) -> None:
    """A script with no spans, which prints each loss, and so cannot prepare a batch while the GPU works."""
    model = Model()
    random = np.random.default_rng(0)
    model(1).item()
    losses = []
    with requests.timed():
        for step in range(count):
            random.permutation(50_000)
            losses.append(model(5))
            if not cured:
                print(f"step {step}: loss {losses[-1]:.4f}")
        print(losses[-1].item())


def batcher(requests: Requests, cured: bool, count: int) -> None:
    """A worker that batches the jobs of a queue, and builds its tensor from lists of Python numbers."""
    model = Model()
    features = np.ones((8, WIDTH), np.float32)
    payload = features if cured else features.tolist()
    jobs: queue.Queue = queue.Queue()

    def infer(payloads: list[Any]) -> float:
        batch = torch.from_numpy(np.stack(payloads)) if cured else torch.tensor(payloads)
        rows = batch.to(DEVICE).to(HALF["dtype"]).reshape(-1, WIDTH)
        return model(16, rows.repeat(128, 1)).item()

    def work() -> None:
        while True:
            batch = [jobs.get() for _ in range(4)]
            result = infer([job[0] for job in batch])
            for _, answer in batch:
                answer.set_result(result)

    def ask() -> None:
        answer: Future = Future()
        jobs.put((payload, answer))
        answer.result(timeout=10)

    def handle(_: int) -> None:
        with requests.span("POST /embed"):
            ask()

    threading.Thread(target=work, name="batcher", daemon=True).start()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: ask(), range(4)))
        list(pool.map(handle, range(count)))


def search(requests: Requests, cured: bool, count: int) -> dict[str, Any]:
    """Small queries that share the default stream with long indexing jobs. The cure is a stream of high priority."""
    model = Model()
    query = model.inputs[:16]
    stream = gpu.Stream(priority=-1) if cured else None
    model(2).item()
    with gpu.stream(stream):
        model(2, query).item()
    indexing_traces = []

    def index(launched: threading.Event) -> None:
        with requests.tracer.start_as_current_span("POST /index") as span:
            indexing_traces.append(f"{span.get_span_context().trace_id:032x}")
            result = model(80)
            launched.set()
            result.item()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: model(2).item()).result()
        for _ in range(count):
            launched = threading.Event()
            indexed = pool.submit(index, launched)
            launched.wait(5)
            with requests.span("GET /search"), gpu.stream(stream):
                model(2, query).item()
            indexed.result()
    return {"operation": "GET /search", "bulk_traces": indexing_traces}


class Photos(torch.utils.data.Dataset):
    """Decompresses and crops an image for each sample."""

    def __init__(self) -> None:
        pixels = np.random.default_rng(0).integers(0, 32, (3, 160, 160), np.uint8)
        self.file = zlib.compress(pixels.tobytes())

    def __len__(self) -> int:
        return 100_000

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        pixels = np.frombuffer(zlib.decompress(self.file), np.uint8).reshape(3, 160, 160)
        corner = index % 32
        crop = pixels[:, corner : corner + 128, corner : corner + 128]
        return torch.from_numpy(crop[:, :, ::-1].copy()), index % 10


def images(requests: Requests, cured: bool, count: int) -> None:
    """Trains a convolutional network from a DataLoader that has no workers."""
    workers = 8 if cured else 0
    batches = iter(torch.utils.data.DataLoader(Photos(), 64, num_workers=workers, pin_memory=ON_GPU))
    channels = WIDTH // 32
    layers = [nn.Conv2d(3, channels, 3, stride=2, padding=1)]
    for _ in range(4):
        layers += [nn.Conv2d(channels, channels, 3, padding=1), nn.BatchNorm2d(channels), nn.ReLU()]
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 10)).to(DEVICE)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    def step() -> None:
        pixels, labels = (tensor.to(DEVICE, non_blocking=True) for tensor in next(batches))
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(pixels / 255), labels).backward()
        optimizer.step()

    step()
    step()
    gpu.synchronize()
    with requests.timed():
        for _ in range(count):
            with requests.tracer.start_as_current_span("train step"):
                step()
        gpu.synchronize()


def validation(requests: Requests, cured: bool, count: int) -> None:
    """Adds up losses without no_grad, so that the sum keeps every batch's activations."""
    model = Model()
    model.weights.requires_grad_(not cured)
    total = model(1) + model(1)
    for _ in range(count):
        with requests.span("validate"):
            loss = model(3)
            total = total + loss
            loss.item()


def experts(requests: Requests, cured: bool, count: int) -> None:
    """A mixture of experts that finds each expert's tokens with nonzero. The cure sorts the tokens once."""
    model = Model()
    tokens = model.inputs.repeat(8, 1)
    routes = torch.randint(16, (len(tokens),), device=DEVICE)
    output = torch.zeros_like(tokens)

    def forward() -> float:
        if cured:
            chosen = routes.argsort().split(routes.bincount().tolist())
        else:
            chosen = ((routes == expert).nonzero().squeeze(1) for expert in range(16))
        for rows in chosen:
            output.index_copy_(0, rows, torch.tanh(tokens.index_select(0, rows) @ model.weights))
        return output[0, 0].item()

    forward()
    for _ in range(count):
        with requests.span("POST /translate"):
            forward()


def averaging(requests: Requests, cured: bool, count: int) -> None:
    """Updates a moving average of 800 small parameters, one by one."""
    model = Model()
    parameters = list(torch.ones(800, 1024, device=DEVICE))
    averages = list(torch.zeros(800, 1024, device=DEVICE))

    def step() -> float:
        loss = model(12)
        if cured:
            torch._foreach_lerp_(averages, parameters, 0.01)
        else:
            for average, parameter in zip(averages, parameters):
                average.mul_(0.99).add_(parameter, alpha=0.01)
        return loss.item()

    step()
    for _ in range(count):
        with requests.span("step"):
            step()


def run(order: dict[str, Any]) -> dict[str, Any]:
    requests = Requests()
    details = globals()[order["program"]](requests, order["fault"] == "healthy", order["count"])
    return {**requests.measured(), **(details or {})}
