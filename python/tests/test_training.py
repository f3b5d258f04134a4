"""Training loops with no OpenTelemetry get a trace for each step. PyTorch is real, and runs on the CPU."""

from __future__ import annotations

import importlib.util
import json
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import PROGRAMS, ROOT, Result, Runner, Span

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")

PLAIN = {"data": 1, "forward": 1, "backward": 1, "optimizer": 1}
GAN = {"forward": 3, "backward": 3, "optimizer": 2}
# For each loop, the number of its steps and the parts of its last one.
LOOPS = {
    "accumulation": (12, {"data": 3, "forward": 3, "backward": 3, "optimizer": 1}),
    "fetching_ahead": (12, {"data": 2, "forward": 2, "backward": 2, "optimizer": 1}),
    "evaluation_without_eval": (6, PLAIN),
    "no_loader": (8, {"forward": 2, "backward": 2, "optimizer": 1}),
    "frozen_part": (6, PLAIN),
    "slow_data": (5, PLAIN),
    "gan": (6, {"data": 1, **GAN}),
    "gan_with_no_loader": (6, GAN),
    "uneven_gan": (9, {"data": 1, **GAN}),
    "unused_optimizer": (5, PLAIN),
    "wrapped_optimizer": (5, PLAIN),
    "optimizers_in_backward": (5, {"data": 1, "forward": 1, "backward": 1}),
    "scaler": (6, PLAIN),
    "closure": (4, {"forward": 3, "backward": 3, "optimizer": 4}),
    "closure_called_plainly": (4, {"forward": 1, "backward": 1, "optimizer": 2}),
    "ranges": (4, {**PLAIN, "iteration": 1, "gradients": 1}),
    "thread": (4, PLAIN),
    "compiled": (5, PLAIN),
    "graph": (8, {"graph": 1}),
    "ddp": (5, {"data": 2, "forward": 2, "backward": 2, "optimizer": 1}),
}
UNTRACED = "never_trains", "own_spans", "own_ranges"
# Work may be under no step, or under a step and no part, until the loop has shown its pattern in this step.
SETTLED_IN = {"fetching_ahead": 5, "unused_optimizer": 3, "uneven_gan": 10, "frozen_part": 3}


class Process:
    """What was exported of one process."""

    def __init__(self, result: Result, pid: int, steps: int) -> None:
        self.result = result
        self.pid = pid
        self.own_count = steps
        self.spans = [span for span in result.spans.values() if span.resource["process.pid"] == pid]
        steps_found = (span for span in self.spans if span.attributes["gpu.span.type"] == "step")
        self.steps = sorted(steps_found, key=lambda span: span.attributes["gpu.step.number"])

    def parts(self, step: Span) -> Counter[str]:
        return Counter(span.name for span in self.spans if span.parent == step.id and span.name != "gpu")

    def kernels(self) -> Iterator[tuple[str, int, list[Span]]]:
        """Yields the part and the step that each kernel is named after, and the spans above its summary."""
        for kernel in self.spans:
            if "gpu.kernel.name" in kernel.attributes:
                above = [self.result.spans[kernel.parent]]
                while above[-1].parent in self.result.spans:
                    above.append(self.result.spans[above[-1].parent])
                part, step = kernel.attributes["gpu.kernel.name"].split("_")
                yield part, int(step), above[1:]

    def histogram(self, metric: str, *values: str) -> tuple[int, float]:
        return self.result.histograms.get((metric, self.pid, *values), (0, 0.0))


Processes = dict[str, list[Process]]


@pytest.fixture(scope="module", params=["always", "light"])
def processes(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory, cupti: Path, driver_folder: Path
) -> Processes:
    """Runs all loops at once, since importing PyTorch takes longer than they do."""
    mode = request.param
    result = Runner(tmp_path_factory.mktemp(mode), cupti).command(
        *(sys.executable, PROGRAMS / "training.py", mode, *LOOPS, *UNTRACED),
        options=["--mode", mode, "--job-id", "test"],
        path=str(ROOT / "test/wrapped/testdata"),
        **({"LD_LIBRARY_PATH": str(driver_folder)} if mode == "light" else {}),
    )
    assert "Python hook" not in result.stderr
    assert "Traceback" not in result.stderr
    found: Processes = {}
    for line in map(json.loads, re.findall(r"{.*}", result.stdout)):
        found.setdefault(line["loop"], []).append(Process(result, line["pid"], line["steps"]))
    return found


@pytest.mark.parametrize("loop", LOOPS)
def test_each_step_is_a_trace(processes: Processes, loop: str) -> None:
    count, parts = LOOPS[loop]
    assert len(processes[loop]) == (2 if loop == "ddp" else 1)
    for process in processes[loop]:
        assert process.own_count == count
        assert [step.attributes["gpu.step.number"] for step in process.steps] == list(range(1, count + 1))
        assert len({step.trace for step in process.steps}) == count
        assert all(step.attributes["gpu.parent.inferred"] for step in process.steps)
        assert all(bool(step.parent) == (loop == "ddp") for step in process.steps)
        assert process.parts(process.steps[-1]) == parts


def ranks_by_step(result: Result) -> list[tuple[int, list[str]]]:
    """Returns the number of each step that ranks share, and the names of the spans under its root."""
    found = []
    for root in result.of_type("job_step"):
        trace = [span for span in result.spans.values() if span.trace == root.trace]
        assert [span for span in trace if span.parent not in result.spans] == [root]
        if root.name == "step":
            names = sorted(span.name for span in trace if span.parent == root.id)
            found.append((root.attributes["gpu.step.number"], names))
    return sorted(found)


def test_the_ranks_of_a_job_share_the_trace_of_each_step(processes: Processes) -> None:
    assert ranks_by_step(processes["ddp"][0].result) == [(number, ["rank 0", "rank 1"]) for number in range(1, 6)]


def test_ranks_that_torchrun_starts_again_get_new_traces(tmp_path: Path, cupti: Path) -> None:
    torchrun = "-m", "torch.distributed.run", "--nproc-per-node=2", "--max-restarts=1"
    rendezvous = "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"
    result = Runner(tmp_path, cupti).command(sys.executable, *torchrun, *rendezvous, PROGRAMS / "restarted.py")
    assert ranks_by_step(result) == [(number, ["rank 0", "rank 1"]) for number in (1, 1, 2, 2)]
    alone = [step for step in result.of_type("step") if not step.parent]
    assert len(alone) == 8, "the steps of each process's second loop"


@pytest.mark.parametrize("loop", LOOPS)
def test_work_is_under_its_part_of_its_step(processes: Processes, loop: str) -> None:
    for process in processes[loop]:
        for part, number, above in process.kernels():
            found = above[-1].attributes.get("gpu.step.number") if above else None
            if part in ("setup", "evaluation"):
                assert not above, f"{part} before step {number}"
            elif number >= SETTLED_IN.get(loop, 2):
                assert (above[0].name if above else None, found) == (part, number)


@pytest.mark.parametrize("loop", LOOPS)
def test_each_step_is_measured(processes: Processes, loop: str) -> None:
    count, parts = LOOPS[loop]
    for process in processes[loop]:
        steps, seconds = process.histogram("gpu.step.duration")
        assert steps == count
        names = *PLAIN, "graph", "other"
        measured = {name: process.histogram("gpu.step.part.duration", name)[1] for name in names}
        assert sum(measured.values()) == pytest.approx(seconds)
        assert all(measured[name] > 0 for name in names if name in parts)


def test_the_wait_for_data_is_measured(processes: Processes) -> None:
    (process,) = processes["slow_data"]
    count, seconds = process.histogram("gpu.step.part.duration", "data")
    assert count == 5
    assert seconds >= 5 * 0.02


def test_the_first_step_of_each_epoch_has_its_parts(processes: Processes) -> None:
    """Its wait for data includes the start of the loader."""
    for loop in "accumulation", "fetching_ahead":
        (process,) = processes[loop]
        for step in process.steps[::4]:
            assert process.parts(step) == {**LOOPS[loop][1], "data": 4}


def test_skipped_updates_are_marked(processes: Processes) -> None:
    for loop, skipped in ("scaler", [1, 4]), ("accumulation", []):
        steps = processes[loop][0].steps
        assert [
            step.attributes["gpu.step.number"] for step in steps if "gpu.step.skipped" in step.attributes
        ] == skipped


def test_a_range_lies_in_its_part(processes: Processes) -> None:
    (process,) = processes["ranges"]
    paths = [[span.name for span in above] for part, step, above in process.kernels() if part == "penalty" and step > 1]
    assert paths == [["penalty", "forward", "step"]] * 3


@pytest.mark.parametrize("loop", UNTRACED)
def test_other_programs_get_no_spans_of_steps(processes: Processes, loop: str) -> None:
    (process,) = processes[loop]
    ours = Counter(span.name for span in process.spans if span.attributes["gpu.span.type"] in ("step", "range"))
    assert ours == ({"own": 4} if loop == "own_ranges" else {})
    assert process.histogram("gpu.step.duration")[0] == process.own_count
    if loop != "never_trains":
        summaries = [span for span in process.spans if span.name == "gpu" and span.parent]
        assert len({summary.parent for summary in summaries}) == 4
