"""Installs the hook at start-up. It does next to nothing until the program imports a module of interest."""

import os
import time

from . import _library, _process_exit
from ._imports import patch_on_import

# Each module of an engine, with the adapter and its function that patch it.
_ENGINE_PATCHES = (
    ("transformers.generation.utils", "_transformers_generate", "patch"),
    ("transformers.generation.continuous_batching.continuous_api", "_transformers_batching", "patch"),
    ("vllm.tracing", "_vllm", "patch_tracing"),
    ("vllm.v1.engine.output_processor", "_vllm", "patch_front_end"),
    ("vllm.v1.core.sched.scheduler", "_vllm", "patch_scheduler"),
    ("vllm.v1.worker.gpu_worker", "_vllm", "patch_worker"),
    ("sglang.srt.managers.tokenizer_manager", "_sglang", "patch_tokenizer"),
    ("sglang.srt.observability.req_time_stats", "_sglang", "patch_statistics"),
    ("sglang.srt.managers.scheduler", "_sglang", "patch_scheduler"),
    ("ray.serve.batching", "_ray_serve", "patch"),
)

# Garbage collections are timed once the program has imported one of these modules.
_SIGNS_OF_GPU_WORK = "opentelemetry.context", "torch.cuda", "jax", "cupy"

_installed = False


def install() -> None:
    """Installs the hook, once, if this process runs under otelgpu."""
    global _installed
    if _installed or not _library.PATH:
        return
    _installed = True
    # The variable tells the library that this process has the hook. A child process inherits it, so each
    # Python gives it a value of its own.
    os.putenv("OTELGPU_HOOKED", f"{os.getpid()}-{time.monotonic_ns()}")
    _process_exit.install()
    patch_on_import("opentelemetry.trace", "_otel", "patch_api")
    patch_on_import("opentelemetry.sdk.trace", "_otel", "patch_sdk")
    if os.environ.get("OTELGPU_METRIC_ATTRIBUTES"):
        patch_on_import("opentelemetry.baggage", "_metric_attributes", "find_baggage")
    patch_on_import("torch.autograd", "_backward", "patch")
    patch_on_import("torch.autograd.profiler", "_profiler", "patch")
    patch_on_import("torch.optim.optimizer", "_optimizers", "patch")
    patch_on_import("torch.cuda.memory", "_failures", "patch_torch")
    patch_on_import("jax.errors", "_failures", "patch_jax")
    patch_on_import("torch.utils.data.dataloader", "_torch_stalls", "patch_loader")
    patch_on_import("torch._dynamo.callback", "_torch_stalls", "patch_compiler")
    patch_on_import("jax.monitoring", "_stalls", "patch_jax")
    patch_on_import("triton.compiler.compiler", "_stalls", "patch_triton")
    for target in _SIGNS_OF_GPU_WORK:
        patch_on_import(target, "_garbage", "watch")
    for target, adapter, function in _ENGINE_PATCHES:
        patch_on_import(target, "engines." + adapter, function)
    _install_stacks()


def _install_stacks() -> None:
    """Prepares for stacks if they are asked for, and by default in light mode, whose profile windows have them."""
    choice = os.environ.get("OTELGPU_STACKS", "").lower()
    if choice in ("true", "t", "1"):
        # Any program may start CUDA, and the library has to know by then. The module os is always there.
        patch_on_import("os", "_stacks", "start")
    elif choice in ("false", "f", "0") or os.environ.get("OTELGPU_MODE", "").lower() != "light":
        return
    for target in _SIGNS_OF_GPU_WORK:
        patch_on_import(target, "_stacks", "start")
    patch_on_import("torch", "_layers", "patch")
