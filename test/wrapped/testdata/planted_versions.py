"""A model that is served and then trained, in the versions that compared.py records for otelgpu diff.

The host limits the requests that decode, and the GPU limits those that prefill, and the training steps.
"""

from __future__ import annotations

import time
from typing import Any

import planted_model as model
import planted_trainer
import torch
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from torch import nn
from torch.utils.data import DataLoader

LAYERS = 10
CHANGED_LAYER = 5
PROMPT_ROWS = model.ROWS // 8
DECODED_TOKENS = 8


class UnfusedNorm(nn.LayerNorm):
    """Does with several kernels what its base class does with one."""

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        centred = hidden - hidden.mean(-1, keepdim=True)
        return centred * torch.rsqrt(centred.square().mean(-1, keepdim=True) + self.eps) * self.weight + self.bias


class Layer(nn.Module):
    def __init__(self, is_wide: bool, is_fused: bool) -> None:
        super().__init__()
        inner = model.WIDTH * (12 if is_wide else 4)
        norm = nn.LayerNorm if is_fused else UnfusedNorm
        self.norm = norm(model.WIDTH, **model.OPTIONS)
        self.up = nn.Linear(model.WIDTH, inner, **model.OPTIONS)
        self.down = nn.Linear(inner, model.WIDTH, **model.OPTIONS)

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        return hidden + self.down(nn.functional.gelu(self.up(self.norm(hidden))))


class Network(nn.Module):
    def __init__(self, version: str) -> None:
        super().__init__()
        count = LAYERS + 1 if version == "tenth_more" else LAYERS
        self.layers = nn.ModuleList(
            Layer(is_wide=version == "wide_layer" and number == CHANGED_LAYER, is_fused=version != "unfused")
            for number in range(count)
        )

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        for layer in self.layers:
            hidden = layer(hidden)
        return hidden


@torch.no_grad()
def serve(network: Network, prompt: torch.Tensor, count: int) -> dict[str, list[int]]:
    """Serves requests of both kinds in turn, and returns the nanoseconds that each took."""
    trace.set_tracer_provider(TracerProvider())
    tracer = trace.get_tracer("versions")
    inputs = {"decode": [prompt[:1]] * DECODED_TOKENS, "prefill": [prompt]}
    times: dict[str, list[int]] = {name: [] for name in inputs}
    for number in range(count):
        # The number of requests also sets their mix.
        name = "prefill" if number % (2 + count % 2) == 0 else "decode"
        start = time.perf_counter_ns()
        with tracer.start_as_current_span(name, kind=trace.SpanKind.SERVER):
            for hidden in inputs[name]:
                network(hidden)
            model.wait_for_device()
        times[name].append(time.perf_counter_ns() - start)
    return times


def train(network: Network, prompt: torch.Tensor, steps: int, has_slow_loader: bool) -> None:
    optimizer = torch.optim.SGD(network.parameters(), lr=1e-6)
    for hidden in DataLoader(planted_trainer.Clips(prompt, steps, has_slow_loader), batch_size=None):
        network(hidden).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    model.wait_for_device()


def run(order: dict[str, Any]) -> dict[str, Any]:
    network = Network(order["fault"])
    prompt = torch.randn(PROMPT_ROWS, model.WIDTH, **model.OPTIONS)
    times = serve(network, prompt, order["count"])
    train(network, prompt, order["count"] // 5, has_slow_loader=order["fault"] == "slow_loader")
    return {"each_ns": times}
