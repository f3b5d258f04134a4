"""A trainer that knows nothing of OpenTelemetry. The GPU limits it, unless a fault is planted.

The host runs ahead of the GPU, and waits for it only to log the loss now and then.
"""

from __future__ import annotations

import time
from typing import Any

import planted_model as model
import planted_neighbour
import torch
from torch.utils.data import DataLoader, Dataset

BLOCKS = 4
WARM_UP_STEPS = 3
LOG_EVERY = 24
# The host's bookkeeping after each step. It costs nothing while the GPU still has that step to run.
BOOKKEEPING_SECONDS = 0.004
SLOW_STORAGE_SECONDS = 0.016
# The number of the step that has a bad input, where that is the fault.
BAD_STEP = 8


class Clips(Dataset):
    """Batches of frames, which come from a cache unless the storage is slow."""

    def __init__(self, frames: torch.Tensor, count: int, is_slow: bool) -> None:
        self.frames = frames
        self.count = count
        self.is_slow = is_slow

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, _index: int) -> torch.Tensor:
        if self.is_slow:
            time.sleep(SLOW_STORAGE_SECONDS)
        return self.frames


def loss_of(hidden: torch.Tensor, rows: int) -> torch.Tensor:
    return hidden[:rows].square().mean()


class Trainer:
    def __init__(self, fault: str) -> None:
        self.frames = model.make_frames(fault)
        self.reader = model.PromptReader(use_graph=fault != "no_graph")
        self.labels = model.Labels()
        self.blocks = model.make_blocks(fault, BLOCKS)
        self.optimizer = torch.optim.SGD(self.blocks.parameters(), lr=1e-6, momentum=0.9)
        self.history: list[torch.Tensor] = []
        if fault == "recompile":
            # The first compilation belongs to the warm-up. Most of its second goes to importing the compiler.
            self.compiled_loss = torch.compile(loss_of, backend="eager", dynamic=False)
            self.compiled_loss(torch.ones(2, 2, requires_grad=True, **model.OPTIONS), 1)

    def step(self, frames: torch.Tensor, fault: str, number: int) -> None:
        if fault == "empty_cache":
            torch.cuda.empty_cache()
        hidden = model.upload(frames)
        self.reader.read()
        hidden += self.labels.look_up(is_bad=fault == "bad_index" and number == BAD_STEP)
        if fault == "huge_input" and number == BAD_STEP:
            model.attend_to_all_pairs(hidden)
        hidden = self.blocks(hidden)
        if fault == "recompile":
            # Every second batch has a new length, for which the loss is compiled again.
            loss = self.compiled_loss(hidden, model.ROWS - number // 2)
        else:
            loss = loss_of(hidden, model.ROWS - 1)
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()

        if fault == "leak":
            self.history.append(hidden.detach()[: model.ROWS // 4].clone())
        if fault == "item" or number % LOG_EVERY == LOG_EVERY - 1:
            loss.item()
        model.work_on_host(BOOKKEEPING_SECONDS)

    def train(self, fault: str, steps: int) -> int:
        """Trains for one epoch, and returns how many nanoseconds that took."""
        loader = DataLoader(Clips(self.frames, steps, is_slow=fault == "slow_loader"), batch_size=None)
        start = time.perf_counter_ns()
        for number, frames in enumerate(loader):
            self.step(frames, fault, number)
        model.wait_for_device()
        return time.perf_counter_ns() - start


def run(order: dict[str, Any]) -> dict[str, Any]:
    start = time.perf_counter_ns()
    trainer = Trainer(order["fault"])
    planted_neighbour.await_readiness(order)
    trainer.train("healthy", WARM_UP_STEPS)
    warm_up_ns = time.perf_counter_ns() - start

    planted_neighbour.invite(order)
    return {"total_ns": trainer.train(order["fault"], order["count"]), "warm_up_ns": warm_up_ns}
