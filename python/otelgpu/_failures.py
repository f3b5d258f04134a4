"""Reports the exceptions with which PyTorch and JAX say that memory has run out, or that a kernel has faulted.

Their allocators can refuse memory without asking the driver, and they catch many refusals themselves. An exception
that reaches Python is final. It is seen when it is made, on the thread and under the span whose work has failed.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, cast

from . import _library

library = cast(_library.Library, _library.load())

# The values of activity.FailureKind.
_OUT_OF_MEMORY = 1
_DEVICE_FAULT = 2

_UNKNOWN_DEVICE = -1
_LARGEST_SIZE = 2**63 - 1

# A size, such as "512 bytes" or "20.00 GiB".
_SIZE = r"(\d{1,20}(?:\.\d{1,20})?) ?(bytes|B|KiB|MiB|GiB|TiB|PiB)"
_UNITS = {"bytes": 1, "B": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40, "PiB": 2**50}

# These are compiled only when an exception comes.
_TORCH_REFUSAL = r"(?:CUDA|HIP) out of memory\.|Allocation on device \d"
_TORCH_REQUESTED = r"(?:Tried to allocate|Requested +:) " + _SIZE
_TORCH_DEVICE = r"(?:GPU|on device) (\d{1,4}) "
_TORCH_TOTAL = r"(?:total capacity of|Device limit +:) " + _SIZE
_TORCH_FREE = r"(?:of which|Free \(according to CUDA\):) " + _SIZE
_JAX_REQUESTED = r"Out of memory while trying to allocate " + _SIZE

# PyTorch gives an error of CUDA's runtime by its description.
_TORCH_ERRORS = {
    "CUDA error: out of memory": (_OUT_OF_MEMORY, "cudaErrorMemoryAllocation"),
    "CUDA error: device-side assert triggered": (_DEVICE_FAULT, "cudaErrorAssert"),
    "CUDA error: an illegal memory access was encountered": (_DEVICE_FAULT, "cudaErrorIllegalAddress"),
    "CUDA error: an illegal instruction was encountered": (_DEVICE_FAULT, "cudaErrorIllegalInstruction"),
    "CUDA error: misaligned address": (_DEVICE_FAULT, "cudaErrorMisalignedAddress"),
    "CUDA error: unspecified launch failure": (_DEVICE_FAULT, "cudaErrorLaunchFailure"),
    "CUDA error: uncorrectable ECC error encountered": (_DEVICE_FAULT, "cudaErrorECCUncorrectable"),
}


class Failure(NamedTuple):
    """What an exception tells. A size is zero if it is not known."""

    kind: int
    error: str
    device: int = _UNKNOWN_DEVICE
    requested: int = 0
    free: int = 0
    total: int = 0


def patch_torch(_memory: Any) -> None:
    """Watches PyTorch's exceptions. The second has a class of its own from PyTorch 2.8 on."""
    core = sys.modules["torch._C"]
    _watch(getattr(core, "OutOfMemoryError", None) or getattr(core, "_OutOfMemoryError", None), read_torch_refusal)
    _watch(getattr(core, "AcceleratorError", None), read_torch_error)


def patch_jax(errors: Any) -> None:
    """Watches the exception of JAX's runtime."""
    _watch(getattr(errors, "JaxRuntimeError", None), read_jax_error)


def read_torch_refusal(message: str) -> Failure | None:
    """Reads the message of an OutOfMemoryError, unless it is not of a GPU's allocator."""
    if not re.match(_TORCH_REFUSAL, message):
        return None
    device = re.search(_TORCH_DEVICE, message)
    return Failure(
        _OUT_OF_MEMORY,
        "torch.OutOfMemoryError",
        device=int(device[1]) if device else _UNKNOWN_DEVICE,
        requested=_size(_TORCH_REQUESTED, message),
        free=_size(_TORCH_FREE, message),
        total=_size(_TORCH_TOTAL, message),
    )


def read_torch_error(message: str) -> Failure | None:
    """Reads the message of an AcceleratorError, unless that error fails no more than a call."""
    known = _TORCH_ERRORS.get(message.partition("\n")[0])
    return Failure(*known) if known else None


def read_jax_error(message: str) -> Failure | None:
    """Reads the message of a JaxRuntimeError, if it is about the memory of a GPU."""
    requested = _size(_JAX_REQUESTED, message)
    return Failure(_OUT_OF_MEMORY, "RESOURCE_EXHAUSTED", requested=requested) if requested else None


def _size(pattern: str, message: str) -> int:
    found = re.search(pattern, message)
    return min(round(float(found[1]) * _UNITS[found[2]]), _LARGEST_SIZE) if found else 0


def _watch(exception_class: Any, read: Callable[[str], Failure | None]) -> None:
    """Reports what read finds in the message of each exception of a class, which may be None."""
    if exception_class is None:
        return
    original = exception_class.__init__

    def initialize(self: BaseException, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        try:
            if args and type(args[0]) is str and not _is_copy():
                _report(read(args[0]))
        except Exception as error:
            _library.warn_or_raise("the Python hook cannot read an exception, so a failure may be missing", error)

    exception_class.__init__ = initialize


def _is_copy() -> bool:
    """Reports whether the exception that is being made only repeats one of another process, or an earlier one."""
    maker = sys._getframe(1).f_back
    module = maker.f_globals.get("__name__", "") if maker else ""
    return "pickle" in module or module.partition(".")[0] in ("copy", "multiprocessing", "ray")


def _report(failure: Failure | None) -> None:
    if failure:
        error = _library.text(failure.error)
        library.failure(failure.kind, error, failure.device, failure.requested, failure.free, failure.total)
