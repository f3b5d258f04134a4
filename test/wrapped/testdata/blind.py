"""Records programs of many shapes, each with a common fault: blind.py OTELGPU FOLDER [PATTERN...].

The programs, and the finding that each should get, were chosen without sight of the rules of diagnosis. Only
feature_store has been changed since: its finding, and the size of its model. The output is that of planted.py.
To spare the GPU, each cured twin runs once, in always mode, and is the measure for both modes.
No case starts after BLIND_SECONDS, if that is set.
"""

from __future__ import annotations

import fnmatch
import json
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from planted import MODES, Case, Recorder, name_of

CASES = [
    Case("feature_store", "blocking_client", "queued_behind", 48, module="blind_torch"),
    Case("video_pool", "pageable_frames", "pageable_copy", 48, module="blind_torch"),
    Case("script", "print_loss", "sync_stall", 400, module="blind_torch"),
    Case("batcher", "tensor_from_lists", "host_bound", 96, module="blind_torch"),
    Case("search", "shared_stream", "queued_behind", 16, module="blind_torch"),
    Case("filter", "malloc_per_call", "allocation_stall", 100, module="blind_native"),
    Case("solver", "residual_each_sweep", "sync_stall", 30, module="blind_native"),
    Case("chat", "one_prompt_at_a_time", "launch_bound", 3, module="blind_generate"),
    Case("images", "no_loader_workers", "host_bound", 20, module="blind_torch"),
    Case("validation", "keeps_graphs", "memory_growth", 120, saves_time=False, module="blind_torch"),
    Case("experts", "nonzero", "sync_stall", 80, module="blind_torch"),
    Case("averaging", "loop_over_tensors", "launch_bound", 40, module="blind_torch"),
    Case("scoring", "new_shapes", "compilation", 6, module="blind_jax"),
]

# Once cured, these programs keep the GPU busy, and should get no other finding. The first runs so in both modes.
HEALTHY = ["filter", "solver", "averaging"]


def runs_of(case: Case) -> list[tuple[str, Case]]:
    """Returns a case in each mode, after its cured twin."""
    runs = [(mode, case) for mode in MODES]
    if not case.saves_time:
        return runs
    finding = "gpu_bound" if case.program in HEALTHY else ""
    twin = case._replace(fault="healthy", finding=finding, saves_time=False)
    twin_modes = MODES if case.program in HEALTHY[:1] else MODES[:1]
    return [(mode, twin) for mode in twin_modes] + runs


def choose(patterns: list[str]) -> list[tuple[str, Case]]:
    """Returns the runs that match a pattern, with the twin that they need."""
    chosen = []
    for case in CASES:
        runs = runs_of(case)
        matching = [run for run in runs if any(fnmatch.fnmatch(name_of(*run), p) for p in patterns)]
        if matching and case.saves_time and runs[0] not in matching:
            chosen.append(runs[0])
        chosen += matching
    return chosen


def start_recorder(otelgpu: str, folder: Path, scratch: str, module: str) -> Recorder:
    return Recorder(otelgpu, folder, Path(tempfile.mkdtemp(dir=scratch)), [module])


def main(otelgpu: str, folder: str, *patterns: str) -> None:
    deadline = time.monotonic() + float(os.environ.get("BLIND_SECONDS", "inf"))
    os.makedirs(folder, exist_ok=True)
    runs = choose(list(patterns) or ["*"])
    modules = {case.module for _, case in runs}
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:
        # Each module has workers of its own, so that an import that fails spoils no other module's cases.
        arguments = os.path.abspath(otelgpu), Path(folder).resolve(), scratch
        recorders = {module: pool.submit(start_recorder, *arguments, module) for module in modules}
        for mode, case in runs:
            result = {"name": name_of(mode, case), "mode": mode, **case._asdict()}
            failure = recorders[case.module].exception()
            if failure:
                result["error"] = f"the workers did not start: {failure!r}"
            elif time.monotonic() > deadline:
                result["error"] = "not run, for lack of time"
            else:
                recorder = recorders[case.module].result()
                twins = recorder.healthy_ns
                if ("always", case.program) in twins:
                    twins.setdefault((mode, case.program), twins["always", case.program])
                result = recorder.run(mode, case)
            print(json.dumps(result), flush=True)
        for started in recorders.values():
            if not started.exception():
                for worker in started.result().workers.values():
                    worker.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
