"""A service that answers several prompts in a request. Its fault is to generate for one prompt at a time."""

from __future__ import annotations

from typing import Any

import torch
from blind_requests import DEVICE, Requests
from transformers import GPT2Config, GPT2LMHeadModel


def run(order: dict[str, Any]) -> dict[str, Any]:
    config = GPT2Config(n_layer=4, n_embd=256, n_head=4, vocab_size=4096, bos_token_id=1, eos_token_id=2)
    with torch.device(DEVICE):
        model = GPT2LMHeadModel(config).eval()
    prompts = torch.randint(3, 4096, (8, 16))
    batches = prompts.split(8 if order["fault"] == "healthy" else 1)

    def generate(batch: torch.Tensor) -> list[list[int]]:
        tokens = batch.to(DEVICE)
        settings = {"min_new_tokens": 8, "max_new_tokens": 8, "do_sample": False, "pad_token_id": 0}
        return model.generate(tokens, attention_mask=torch.ones_like(tokens), **settings).tolist()

    generate(batches[0])
    requests = Requests()
    for _ in range(order["count"]):
        with requests.span("POST /complete"):
            for batch in batches:
                generate(batch)
    return requests.measured()
