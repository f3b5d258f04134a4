"""The exceptions of PyTorch that say that a request has failed on a GPU. A CPU build has their classes too."""

import importlib.util
import signal

import pytest

from harness import Runner

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")

PROGRAM = """
import os, pickle, signal, gpu, torch
from opentelemetry import trace

REFUSAL = (
    "CUDA out of memory. Tried to allocate 20.00 GiB. GPU 0 has a total capacity of 79.11 GiB of which "
    "512 bytes is free. Including non-PyTorch memory, this process has 78.00 GiB memory in use."
)

def fail(name, make):
    with gpu.span() as request:
        print(name, trace.format_span_id(request.get_span_context().span_id), flush=True)
        return make()

gpu.start()
error = fail("refused", lambda: torch.OutOfMemoryError(REFUSAL))
assert error.args == (REFUSAL,) and isinstance(error, RuntimeError)
fail("copied", lambda: pickle._loads(pickle.dumps(error)))
fail("other", lambda: torch.OutOfMemoryError("DefaultCPUAllocator: not enough memory"))
fail("bare", torch.OutOfMemoryError)
fail("harmless", lambda: torch.AcceleratorError("CUDA error: invalid argument"))
for name in "faulted", "later":
    fail(name, lambda: torch.AcceleratorError("CUDA error: device-side assert triggered\\nFor debugging, ..."))
os.kill(os.getpid(), signal.SIGKILL)
"""


def test_exceptions_fail_their_requests_even_if_the_process_is_killed(run: Runner) -> None:
    result = run.code(PROGRAM, status=-signal.SIGKILL)
    names = {span: name for name, span in map(str.split, result.stdout.splitlines())}
    failed = {names[span.parent]: span.attributes for span in result.of_type("failure")}
    types = {name: attributes["error.type"] for name, attributes in failed.items()}
    assert types == {"refused": "out_of_memory", "faulted": "device_fault", "later": "context_lost"}
    assert failed["refused"]["gpu.finding.message"] == (
        "Out of memory: an allocation of 21 GB failed with torch.OutOfMemoryError while 512 B of 85 GB were free."
    )
    assert failed["faulted"]["gpu.finding.message"] == "A kernel faulted: cudaErrorAssert."
    assert "Python hook" not in result.stderr
