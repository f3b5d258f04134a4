"""The PyTorch workloads, on one transformer of 12 layers. Each public method is one request."""

from __future__ import annotations

from typing import Any

import torch

WIDTH = 2048  # of a token's embedding
LAYERS = 12
REPLAYS = 10  # of the graph in a request


class Model:
    def __init__(self) -> None:
        torch.manual_seed(0)
        place: dict[str, Any] = {"device": "cuda", "dtype": torch.bfloat16}
        layer = torch.nn.TransformerEncoderLayer(WIDTH, WIDTH // 64, 4 * WIDTH, dropout=0.0, batch_first=True, **place)
        self._net = torch.nn.TransformerEncoder(layer, LAYERS, enable_nested_tensor=False)
        self._weights = list(self._net.parameters())
        self._prompt = torch.randn(1, 8, WIDTH, **place)
        self._batch = torch.randn(16, 512, WIDTH, **place)
        self._graph: Any = None

    def _infer(self) -> None:
        with torch.no_grad():
            self._net(self._prompt)

    def eager(self) -> None:
        self._infer()
        torch.cuda.synchronize()

    def graph(self) -> None:
        if self._graph is None:
            self.eager()
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph):
                self._infer()
        for _ in range(REPLAYS):
            self._graph.replay()
            torch.cuda.synchronize()

    def train(self) -> None:
        self._net(self._batch).float().square().mean().backward()
        # What torch.optim.SGD launches; making one takes seconds of imports.
        with torch.no_grad():
            torch._foreach_add_(self._weights, [weight.grad for weight in self._weights], alpha=-1e-6)
        self._net.zero_grad()
        torch.cuda.synchronize()


class Profiler:
    """torch.profiler at its cheapest: CUDA activity alone, from now until stop. Stacks need the CPU's too."""

    def __init__(self, stacks: bool) -> None:
        activities = [torch.profiler.ProfilerActivity.CUDA]
        if stacks:
            activities.append(torch.profiler.ProfilerActivity.CPU)
        self._profile = torch.profiler.profile(activities=activities, with_stack=stacks)
        self._profile.start()

    def stop(self) -> int:
        """Returns the records of device work."""
        self._profile.stop()
        events = self._profile.profiler.kineto_results.events()
        return sum(event.device_type() == torch.autograd.DeviceType.CUDA for event in events)
