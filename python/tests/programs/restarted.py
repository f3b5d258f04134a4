"""A rank that reports two loops of two steps with no PyTorch, and fails in torchrun's first attempt."""

import os
import sys
import time
from pathlib import Path

import gpu
from otelgpu._training_trace import StepTrace

gpu.start()
for trace in StepTrace(), StepTrace():
    for number in 1, 2:
        start = time.monotonic_ns()
        trace.open_step(number, start)
        gpu.launch(None)
        end = time.monotonic_ns()
        trace.close_step(number, end - start, [0] * 5, False, end)

# When one rank fails, torchrun ends the other, which must have made its steps by then.
if os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
    Path("done" + os.environ["RANK"]).touch()
    while not (Path("done0").exists() and Path("done1").exists()):
        time.sleep(0.01)
    sys.exit(1)
