"""What Python itself does that may leave a GPU idle: collecting garbage, waiting for data and compiling."""

import importlib.util
import json
import subprocess
from pathlib import Path
from typing import Any

import pytest

from harness import OTELGPU, Runner, clean_environment

needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")

SLOW_GARBAGE = """
import gc, time, gpu

class Slow:
    def __del__(self):
        time.sleep(0.05)

def collect(generation):
    cycle = Slow()
    cycle.itself = cycle
    del cycle
    gc.collect(generation)

gc.disable()
gpu.start()
"""


def calls_of(run: Runner, code: str, *options: str, **environment: str) -> list[dict[str, Any]]:
    """Runs code, and returns its calls as Perfetto gets them."""
    recording = run.folder / "run.otelgpu"
    path = run.folder / "trace.json"
    result = run.code(code, options=["--record", str(recording), *options], **environment)
    subprocess.run([OTELGPU, "replay", recording, "--perfetto", path], env=clean_environment(), check=True)
    assert "Python hook" not in result.stderr
    assert "Traceback" not in result.stderr
    return [event for event in json.loads(path.read_text())["traceEvents"] if event.get("cat") == "host_call"]


def test_collections_are_reported_unless_short(run: Runner) -> None:
    code = """
with gpu.span() as span:
    gpu.launch(span)
    collect(1)
    for _ in range(1000):
        gc.collect(0)
"""
    calls = calls_of(run, SLOW_GARBAGE + code)
    (slow,) = (call for call in calls if call["name"] == "generation 1")
    assert slow["args"]["otelgpu call"] == "collect"
    assert slow["dur"] >= 50_000
    assert len(calls) < 500


def test_collections_outside_a_region_are_not_reported(run: Runner) -> None:
    code = """
with gpu.span() as span:
    collect(0)
    gpu.start().fake_profiler(1)
    gpu.launch(span)
    collect(1)
    gpu.start().fake_profiler(0)
"""
    assert [call["name"] for call in calls_of(run, SLOW_GARBAGE + code, "--mode", "region")] == ["generation 1"]


def test_collections_are_reported_in_light_mode(run: Runner, driver_folder: Path) -> None:
    code = """
import ctypes, gc, opentelemetry.context
assert ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
gc.collect()
"""
    calls = calls_of(run, code, "--mode", "light", LD_LIBRARY_PATH=str(driver_folder))
    assert "generation 2" in [call["name"] for call in calls]


def test_an_interrupt_is_not_lost_in_a_collection(run: Runner) -> None:
    run.code("""
import gc, signal, opentelemetry.context
assert gc.callbacks
signal.signal(signal.SIGALRM, signal.default_int_handler)
for _ in range(200):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.001)
        for _ in range(10_000_000):
            gc.collect(0)
    except KeyboardInterrupt:
        continue
    raise AssertionError("the interrupt was lost")
""")


def test_an_old_pytorch_still_loads_data_and_makes_optimizers(run: Runner) -> None:
    """PyTorch 2.2 lets its functions be hidden from torch.compile, but cannot say whether that is tracing."""
    files = {
        "__init__.py": """
from types import SimpleNamespace as Namespace
from . import version
_C = Namespace(_dynamo=Namespace(eval_frame=Namespace(skip_code=id)))
compiler = Namespace()
""",
        "version.py": "__version__ = '2.2.2+cu121'",
        "utils/data/dataloader.py": """
class _BaseDataLoaderIter:
    def __next__(self):
        return 7

class DataLoader:
    def __iter__(self):
        return _BaseDataLoaderIter()
""",
        "optim/optimizer.py": """
import torch

class Optimizer:
    def _patch_step_function(self):
        pass
""",
    }
    for name, text in files.items():
        path = run.folder / "old/torch" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    run.code(f"""
import sys
sys.path.insert(0, {str(run.folder / "old")!r})
from torch.optim.optimizer import Optimizer
from torch.utils.data.dataloader import DataLoader
assert next(iter(DataLoader())) == 7
Optimizer()._patch_step_function()
""")


@needs_torch
def test_data_loaders_and_compilations_are_reported(run: Runner) -> None:
    code = """
import time, torch, gpu

def slow_collate(items):
    time.sleep(0.05)
    return torch.stack(items)

gpu.start()
compiled = torch.compile(lambda x: x.sin(), backend="eager")
torch.compiler.reset()
with gpu.span() as span:
    gpu.launch(span)
    for batch in torch.utils.data.DataLoader(torch.ones(3, 4), collate_fn=slow_collate):
        compiled(batch)
"""
    calls = [(call["args"]["otelgpu call"], call["name"], call["dur"]) for call in calls_of(run, code)]
    assert sum(call[:2] == ("load_data", "DataLoader.__next__") and call[2] >= 50_000 for call in calls) == 3
    assert sum(call[:2] == ("compile", "torch.compile") for call in calls) == 1


@pytest.mark.skipif(not importlib.util.find_spec("jax"), reason="JAX is not installed")
def test_jax_compiles_once_for_each_shape(run: Runner) -> None:
    code = """
import time, gpu, jax, numpy

@jax.jit
def double(x):
    time.sleep(0.05)
    return 2 * x

gpu.start()
with gpu.span() as span:
    gpu.launch(span)
    for length in 1, 2, 2, 1:
        assert double(numpy.ones(length)).tolist() == [2] * length
"""
    calls = calls_of(run, code, JAX_PLATFORMS="cpu")
    names = [call["name"] for call in calls]
    assert sum(call["name"] == "JAX tracing" and call["dur"] >= 50_000 for call in calls) == 2
    assert names.count("JAX lowering") == 2
    assert names.count("XLA compilation") == 2


def test_tritons_compilations_are_reported_even_if_they_fail(run: Runner) -> None:
    # This package is laid out as Triton is, whose compiler needs a GPU.
    package = run.folder / "triton"
    (package / "compiler").mkdir(parents=True)
    (package / "__init__.py").write_text("from .compiler import compile")
    (package / "compiler/__init__.py").write_text("from .compiler import compile")
    (package / "compiler/compiler.py").write_text("import time\ndef compile(src): time.sleep(0.05); return 1 / src")
    code = f"""
import contextlib, sys, gpu
sys.path.insert(0, {str(run.folder)!r})
import triton

gpu.start()
with gpu.span() as span:
    gpu.launch(span)
    assert triton.compile(src=2) == 0.5
    with contextlib.suppress(ZeroDivisionError):
        sys.exit(triton.compile(0) or 1)
"""
    calls = [call for call in calls_of(run, code) if call["name"] == "triton.compile"]
    assert [(call["args"]["otelgpu call"], call["dur"] >= 50_000) for call in calls] == [("compile", True)] * 2
