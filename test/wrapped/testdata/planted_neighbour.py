"""Another user's process, which is not traced. It multiplies matrices on the GPU from when it is invited.

The processes signal to each other by making files in the order's folder.
"""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any

import torch
from planted_model import DEVICE, ON_GPU, wait_for_device

SIZE = 8192 if ON_GPU else 64


def await_signal(order: dict[str, Any], *names: str) -> None:
    while not any(Path(order["signals"], name).exists() for name in names):
        time.sleep(0.002)


def await_readiness(order: dict[str, Any]) -> None:
    """Waits until the neighbour has started CUDA and is idle, if the order has a neighbour."""
    if order["fault"] == "neighbour":
        await_signal(order, "ready")


def invite(order: dict[str, Any]) -> None:
    """Makes the neighbour start its work, if the order has a neighbour."""
    if order["fault"] == "neighbour":
        Path(order["signals"], "start").touch()


def run(order: dict[str, Any]) -> dict[str, Any]:
    # Zeros draw little power, so the clocks stay up.
    matrix = torch.zeros(SIZE, SIZE, dtype=torch.bfloat16, device=DEVICE)
    product = matrix @ matrix
    wait_for_device()
    Path(order["signals"], "ready").touch()
    await_signal(order, "start", "stop")

    start = time.time_ns()
    while not Path(order["signals"], "stop").exists():
        for _ in range(16):
            torch.mm(matrix, matrix, out=product)
        wait_for_device()
    return {"start_unix_ns": start, "end_unix_ns": time.time_ns()}
