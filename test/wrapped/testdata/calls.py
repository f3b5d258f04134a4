"""Does each thing in PyTorch that can leave a GPU idle, under a span that is named after it. It takes a device."""

import gc
import sys
import time

import torch
from opentelemetry.sdk.trace import TracerProvider

device = sys.argv[1]
span = TracerProvider().get_tracer("calls").start_as_current_span


def slow_collate(items: list[torch.Tensor]) -> torch.Tensor:
    time.sleep(0.02)
    return torch.stack(items)


torch.ones(1, device=device).item()
with span("collect"):
    gc.collect()
with span("load data"):
    for batch in torch.utils.data.DataLoader(torch.ones(2, 1 << 22), collate_fn=slow_collate):
        x = batch.to(device)
with span("compile"):
    y = torch.compile(lambda x: x.sin().sum(), backend="aot_eager")(x)
with span("item"):
    y.item()
