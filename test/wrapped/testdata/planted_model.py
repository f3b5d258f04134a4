"""The model of the planted server and trainer: it reads a prompt with small kernels, and video frames with large ones.

With PLANTED_DEVICE=cpu it is tiny and uses no CUDA, which serves to try the programs.
"""

from __future__ import annotations

import hashlib
import os
import time

import torch
from torch import nn

DEVICE = os.environ.get("PLANTED_DEVICE", "cuda")
ON_GPU = DEVICE == "cuda"
OPTIONS = {"device": DEVICE, "dtype": torch.bfloat16}

# The frames are 64 MB, and a block takes an H100 about 0.6 ms for them.
ROWS = 65536 if ON_GPU else 16
WIDTH = 1024 if ON_GPU else 16
PROMPT_TOKENS = 400 if ON_GPU else 4
PROMPT_WIDTH = 256
LABELS = 100


def wait_for_device() -> None:
    """Waits for what has been launched so far, and not for what other threads launch meanwhile."""
    if ON_GPU:
        done = torch.cuda.Event()
        done.record()
        done.synchronize()


def work_on_host(seconds: float) -> None:
    """Keeps a core busy in native code that releases the GIL, as a tokenizer does."""
    end = time.perf_counter() + seconds
    text = bytes(4096)
    while time.perf_counter() < end:
        hashlib.sha256(text)


def make_frames(fault: str) -> torch.Tensor:
    frames = torch.empty(ROWS, WIDTH, dtype=torch.uint8, pin_memory=ON_GPU and fault != "pageable")
    return frames.copy_(torch.randint(256, (WIDTH,), dtype=torch.uint8))


def upload(frames: torch.Tensor) -> torch.Tensor:
    return frames.to(DEVICE, non_blocking=True).to(torch.bfloat16)


def attend_to_all_pairs(hidden: torch.Tensor) -> torch.Tensor:
    """Treats an input that is 16 times too long with a matrix of all pairs, which needs 2 TiB."""
    length = 16 * 65536
    return hidden.new_empty(length, length)


class Labels(nn.Embedding):
    """Looks labels up, and trusts them to be in range."""

    def __init__(self) -> None:
        super().__init__(LABELS, WIDTH, **OPTIONS)
        self.good = torch.full((1,), LABELS - 1, device=DEVICE)
        self.bad = torch.full((1,), LABELS, device=DEVICE)
        self.requires_grad_(False)

    def look_up(self, is_bad: bool) -> torch.Tensor:
        return self(self.bad if is_bad else self.good)


class PromptReader:
    """A frozen recurrent network. Its kernels take a few microseconds each, so it runs as a CUDA graph."""

    def __init__(self, use_graph: bool) -> None:
        self.weight = torch.randn(PROMPT_WIDTH, PROMPT_WIDTH, **OPTIONS)
        self.prompt = torch.randn(8, PROMPT_WIDTH, **OPTIONS)
        self.graph = None
        if ON_GPU and use_graph:
            self.stream = torch.cuda.Stream()
            wait_for_device()
            # cuBLAS cannot set itself up during a capture.
            with torch.cuda.stream(self.stream):
                self.launch(1)
            self.stream.synchronize()
            self.capture()

    def launch(self, tokens: int) -> torch.Tensor:
        state = self.prompt
        for _ in range(tokens):
            state = torch.tanh(state @ self.weight + self.prompt)
        return state

    def capture(self) -> None:
        if not ON_GPU:
            return
        graph = torch.cuda.CUDAGraph()
        pool = self.graph.pool() if self.graph else None
        with torch.cuda.stream(self.stream):
            graph.capture_begin(pool=pool, capture_error_mode="thread_local")
            self.state = self.launch(PROMPT_TOKENS)
            graph.capture_end()
        self.graph = graph

    def read(self) -> torch.Tensor:
        if self.graph is None:
            return self.launch(PROMPT_TOKENS)
        self.graph.replay()
        return self.state


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH, **OPTIONS)
        self.linear = nn.Linear(WIDTH, WIDTH, **OPTIONS)

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        return hidden + nn.functional.gelu(self.linear(self.norm(hidden)))


class WideBlock(nn.Linear):
    """One large product of matrices, which the tensor cores limit."""

    def __init__(self) -> None:
        super().__init__(8 * WIDTH, 8 * WIDTH, bias=False, **OPTIONS)

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        return super().forward(hidden.view(-1, self.in_features)).view_as(hidden)


class UnfusedBlock(nn.Module):
    """Cheap operations that each read and write the whole tensor, so that memory limits them."""

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        for _ in range(6):
            hidden = hidden * 0.5 + hidden
        return hidden


def make_blocks(fault: str, count: int) -> nn.Sequential:
    kind = {"wide_layers": WideBlock, "unfused_layers": UnfusedBlock}.get(fault, Block)
    return nn.Sequential(*(kind() for _ in range(count)))
