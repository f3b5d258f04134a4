"""Records a server and a trainer with one planted fault at a time: planted.py OTELGPU FOLDER [PATTERN...].

Each case leaves MODE-PROGRAM-FAULT.otelgpu and .log in the folder, and prints a line of JSON with what the program
measured. The patterns, such as 'light-server-*', choose cases. A fault undoes one thing that the healthy program does
well, so the healthy program is the cured twin of each: saved_ns is how much longer the same requests took than there.

The cases take turns, so that none is another's neighbour. Each is forked from a process that has imported PyTorch
and has not started CUDA (planted_worker.py), and each has an agent of its own, which writes its recording.
"""

from __future__ import annotations

import contextlib
import fnmatch
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

MODES = "always", "light"
AGENT_LIMIT_SECONDS = 15
# An optimizer imports torch._dynamo, which takes seconds.
MODULES = ["planted_neighbour", "planted_server", "planted_trainer", "torch._dynamo"]


class Case(NamedTuple):
    program: str
    fault: str
    finding: str  # what must come first
    count: int = 32  # requests or steps
    saves_time: bool = True  # whether the cure is measured in time
    needs_counters: bool = False
    module: str = ""  # where the program is, if not in planted_PROGRAM.py


CASES = [
    Case("server", "healthy", "gpu_bound", 48, saves_time=False),
    Case("server", "no_graph", "launch_bound", 24),
    Case("server", "slow_tokenizer", "host_bound"),
    Case("server", "garbage", "host_bound", 24),
    Case("server", "item", "sync_stall"),
    Case("server", "pageable", "pageable_copy"),
    Case("server", "empty_cache", "allocation_stall", 24),
    Case("server", "recapture", "compilation", 24),
    Case("server", "bulk_tenant", "queued_behind", 16),
    Case("server", "neighbour", "noisy_neighbour", 64),
    Case("server", "leak", "memory_growth", 120, saves_time=False),
    Case("server", "huge_input", "out_of_memory", 12, saves_time=False),
    Case("server", "bad_index", "device_fault", 12, saves_time=False),
    Case("server", "wide_layers", "compute_bound", 16, saves_time=False, needs_counters=True),
    Case("server", "unfused_layers", "memory_bound", 16, saves_time=False, needs_counters=True),
    Case("trainer", "healthy", "gpu_bound", 48, saves_time=False),
    Case("trainer", "no_graph", "launch_bound", 24),
    Case("trainer", "slow_loader", "host_bound", 24),
    Case("trainer", "item", "sync_stall"),
    Case("trainer", "pageable", "pageable_copy"),
    Case("trainer", "empty_cache", "allocation_stall", 24),
    Case("trainer", "recompile", "compilation", 14),
    Case("trainer", "neighbour", "noisy_neighbour", 40),
    Case("trainer", "leak", "memory_growth", 120, saves_time=False),
    Case("trainer", "huge_input", "out_of_memory", 12, saves_time=False),
    Case("trainer", "bad_index", "device_fault", 12, saves_time=False),
]


class Worker:
    """A process that has imported PyTorch, and forks for each case."""

    def __init__(self, variables: dict[str, str], modules: list[str]) -> None:
        # PyTorch's usual check for a GPU starts CUDA, which no forked child could then use.
        environment = {**os.environ, **variables, "PYTORCH_NVML_BASED_CUDA_CHECK": "1", "OMP_NUM_THREADS": "1"}
        command = [sys.executable, str(Path(__file__).with_name("planted_worker.py")), *modules]
        self.process = subprocess.Popen(
            command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def send(self, order: dict[str, Any]) -> None:
        print(json.dumps(order), file=self.process.stdin, flush=True)

    def receive(self) -> dict[str, Any]:
        return json.loads(self.process.stdout.readline())

    def close(self) -> None:
        self.process.stdin.close()
        self.process.wait()


class Recorder:
    """Runs cases, and keeps the healthy programs' times to compare the others with."""

    def __init__(self, otelgpu: str, folder: Path, scratch: Path, modules: list[str]) -> None:
        self.otelgpu = otelgpu
        self.folder = folder
        self.scratch = scratch
        self.socket = scratch / "socket"
        self.healthy_ns: dict[tuple[str, str], float] = {}
        self.workers = {mode: Worker(self.variables(mode), modules) for mode in MODES}
        if "planted_neighbour" in modules:
            self.workers["untraced"] = Worker({}, modules)
        for worker in self.workers.values():
            worker.receive()

    def variables(self, mode: str) -> dict[str, str]:
        command = [self.otelgpu, "env", f"--mode={mode}", f"--socket={self.socket}", "--metric-attributes=tenant"]
        lines = subprocess.check_output(command, text=True).splitlines()
        return dict(line.split("=", 1) for line in lines)

    @contextlib.contextmanager
    def agent(self, name: str, case: Case, log: Path) -> Iterator[None]:
        recording = self.folder / f"{name}.otelgpu"
        recording.unlink(missing_ok=True)
        self.socket.unlink(missing_ok=True)
        command = [self.otelgpu, "agent", "--report", f"--socket={self.socket}", f"--record={recording}"]
        command.append(f"--output={self.scratch / name}.jsonl")
        if case.needs_counters:
            command.append("--counters=compute,memory")
        with log.open("a") as output:
            agent = subprocess.Popen(command, stdout=output, stderr=output)
        try:
            deadline = time.monotonic() + AGENT_LIMIT_SECONDS
            while not self.socket.exists():
                if agent.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"the agent did not start; see {log}")
                time.sleep(0.005)
            yield
        finally:
            agent.terminate()
            try:
                agent.wait(AGENT_LIMIT_SECONDS)
            finally:
                agent.kill()

    def measure(self, name: str, mode: str, case: Case) -> dict[str, Any]:
        log = self.folder / f"{name}.log"
        log.write_text("")
        signals = tempfile.mkdtemp(dir=self.scratch)
        order = {**case._asdict(), "log": str(log), "signals": signals}
        order["module"] = case.module or f"planted_{case.program}"
        with self.agent(name, case, log):
            if case.fault == "neighbour":
                self.workers["untraced"].send({**order, "program": "neighbour", "module": "planted_neighbour"})
            self.workers[mode].send(order)
            measured = self.workers[mode].receive()
            if case.fault == "neighbour":
                Path(signals, "stop").touch()
                measured["neighbour"] = self.workers["untraced"].receive()
        return measured

    def run(self, mode: str, case: Case) -> dict[str, Any]:
        name = name_of(mode, case)
        result = {"name": name, "mode": mode, **case._asdict()}
        start = time.monotonic()
        try:
            result.update(self.measure(name, mode, case))
        except Exception as error:
            result["error"] = repr(error)
        result["case_seconds"] = round(time.monotonic() - start, 2)
        if "total_ns" not in result:
            return result

        twin = mode, case.program
        if case.fault == "healthy":
            self.healthy_ns[twin] = result["total_ns"] / case.count
        if case.saves_time and twin in self.healthy_ns:
            result["cured_ns"] = round(self.healthy_ns[twin] * case.count)
            result["saved_ns"] = result["total_ns"] - result["cured_ns"]
        return result


def name_of(mode: str, case: Case) -> str:
    return f"{mode}-{case.program}-{case.fault}"


def choose(mode: str, patterns: list[str]) -> list[Case]:
    """Returns the cases that match a pattern, each after its cured twin."""
    matching = [case for case in CASES if any(fnmatch.fnmatch(name_of(mode, case), p) for p in patterns)]
    need_twins = {case.program for case in matching if case.saves_time}
    return [case for case in CASES if case in matching or (case.fault == "healthy" and case.program in need_twins)]


def main(otelgpu: str, folder: str, *patterns: str) -> None:
    os.makedirs(folder, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        recorder = Recorder(os.path.abspath(otelgpu), Path(folder).resolve(), Path(scratch), MODULES)
        for mode in MODES:
            for case in choose(mode, list(patterns) or ["*"]):
                print(json.dumps(recorder.run(mode, case)), flush=True)
        for worker in recorder.workers.values():
            worker.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
