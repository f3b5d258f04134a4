"""A JAX service that scores sequences. Its fault is not to pad them, so that each new length compiles again."""

from __future__ import annotations

import os
from typing import Any

import jax
import numpy as np
from blind_requests import Requests

LONGEST = 512
WIDTH = 256


@jax.jit
def score(weights: jax.Array, sequence: jax.Array) -> jax.Array:
    return jax.numpy.tanh(sequence * weights).sum()


def run(order: dict[str, Any]) -> dict[str, Any]:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    weights = jax.device_put(np.ones(WIDTH, np.float32))
    float(score(weights, np.ones((LONGEST, WIDTH), np.float32)))
    requests = Requests()
    for number in range(order["count"]):
        sequence = np.ones((100 + 37 * number, WIDTH), np.float32)
        with requests.span("POST /score"):
            if order["fault"] == "healthy":
                sequence = np.pad(sequence, ((0, LONGEST - len(sequence)), (0, 0)))
            float(score(weights, sequence))
    return requests.measured()
